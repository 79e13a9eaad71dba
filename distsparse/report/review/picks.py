"""The samples most worth labelling, and the labels most worth checking."""

import logging

import numpy as np
import pandas as pd
import xarray as xr

from distsparse.io.labels import as_texts
from distsparse.report.inputs import stored_clustering
from distsparse.report.tallies import LEAST_SUSPICION, read_samples, slabs
from distsparse.status import Status
from distsparse.stores import grids, groups

logger = logging.getLogger(__name__)

_SHARE_FOR_CHECKS = 1 / 3  # The most that suspect labels take, while there are samples to label.


def worklist(cube: xr.Dataset, n: int) -> pd.DataFrame:
    """Up to `n` samples as `described`: suspect labels first, then the best to label."""
    doubted = _doubted(cube, n)
    n_checks = min(int((doubted > 0.5).sum()), int(np.ceil(n * _SHARE_FOR_CHECKS)))
    to_label = suggested(cube, n - n_checks)
    return described(cube, np.append(doubted.index[: n - len(to_label)], to_label))


def suggested(cube: xr.Dataset, n: int, may_solve: bool = True) -> np.ndarray:
    """The rows of up to `n` unlabelled samples, best first.

    They are those that the job named, if they are enough, or else are chosen on its stored graph.
    Without either, and for a classification, they are the least certain.
    """
    named = cube.attrs.get("suggestions", [])[:n]
    if len(named) < n and may_solve and cube.attrs[groups.KIND] == "clustering":
        if kept := stored_clustering(cube.encoding.get("source")):
            return kept.suggest(n)
        logger.info("The cube has not kept its graph, so its least certain samples are listed.")
    rows = _rows_of(cube, named)
    if len(rows) < n:
        open_rows = (slab[_is_open(slab)] for slab in slabs(cube))
        least = pd.concat(slab["confidence"].fillna(0).nsmallest(n) for slab in open_rows)
        rows = pd.unique(np.append(rows, least.nsmallest(n).index))[:n]
    return rows


def described(cube: xr.Dataset, rows: np.ndarray) -> pd.DataFrame:
    """By row: `sample`, `reason`, `proposed`, `runner_up`, `given` and `doubt`.

    The last is the chance that the given label or, without one, the proposal is wrong. A pixel has
    its `y` and `x` too.
    """
    rows = np.asarray(rows, int)
    samples = read_samples(cube, rows)
    answer, second, given = (
        samples[name].to_numpy(object) for name in ("label", "runner_up", "given_label")
    )
    is_given = given != ""
    # Where a doubtful label was kept as the answer, the class to propose is the next one.
    is_kept = is_given & (answer == given) & (second != "")
    doubt = np.where(is_given, samples["suspicion"], 1 - samples["confidence"].fillna(0))

    def level(name: str) -> np.ndarray:
        return cube[name][rows].to_numpy() if name in cube else np.zeros(len(rows))

    reasons = {
        "the given label is probably wrong": is_given & (doubt > 0.5),
        "the given label may be wrong": is_given,
        "it has no answer": answer == "",
        "unlike any labelled sample": (level("novelty") > 0.9) | (level("unfamiliar") > 0),
        "the answer is uncertain": (doubt > 0.25) | (cube.attrs[groups.KIND] != "clustering"),
    }
    columns = {
        "sample": as_texts(cube["sample"][rows].to_numpy()),
        "reason": np.select(list(reasons.values()), list(reasons), "it stands for many others"),
        "proposed": np.where(is_kept, second, answer),
        "runner_up": np.where(is_kept, answer, second),
        "given": given,
        "doubt": np.nan_to_num(doubt).astype(float).round(2),
    }
    if grids.is_raster(cube):
        columns |= {axis: cube[axis][rows].to_numpy() for axis in grids.AXES}
    return pd.DataFrame(columns, rows)


def _is_open(samples: pd.DataFrame) -> pd.Series:
    return (samples["given_label"] == "") & (samples["status"] != Status.INVALID_INPUT)


def _doubted(cube: xr.Dataset, n: int) -> pd.Series:
    """The `n` highest suspicions by row, of labels that no earlier review has settled."""
    if "suspicion" not in cube:
        return pd.Series([], pd.Index([], int), float)
    checked = [row for each in cube.attrs.get("rounds", ()) for row in each.get("checked", ())]
    suspicions = (slab["suspicion"].drop(checked, errors="ignore") for slab in slabs(cube))
    return pd.concat(each[each > LEAST_SUSPICION].nlargest(n) for each in suspicions).nlargest(n)


def _rows_of(cube: xr.Dataset, ids: list[object]) -> np.ndarray:
    if not ids:
        return np.zeros(0, int)
    rows = pd.Series(range(cube.sizes["sample"]), cube["sample"].to_numpy().tolist())
    return rows[~rows.index.duplicated()].loc[ids].to_numpy()
