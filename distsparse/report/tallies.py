"""What a report says about a cube's samples, gathered in one pass and in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from distsparse.errors import InputError
from distsparse.io.labels import as_text
from distsparse.kernels.threads import spans
from distsparse.status import Status
from distsparse.stores import cubes, grids, groups, locations

CubeLike = xr.Dataset | locations.Location

CONFIDENCE_EDGES = np.linspace(0, 1, 41)
N_LISTED = 25
LEAST_SUSPICION = 0.02
_SLAB = 250_000
_LABELS = ("label", "true_label", "given_label", "runner_up")
_PER_SAMPLE = (*_LABELS, "confidence", "suspicion", "suspect", "status")
_RELIABILITY_EDGES = np.linspace(0, 1, 11)


def as_cube(cube: CubeLike, *kinds: groups.Kind) -> xr.Dataset:
    """An open cube of one of `kinds`, from itself or its location."""
    dataset = cube if isinstance(cube, xr.Dataset) else cubes.open_cube(cube)
    if kinds and (kind := dataset.attrs.get(groups.KIND)) not in kinds:
        raise InputError(f"This needs a {' or '.join(kinds)} cube, not {kind or 'other data'}.")
    return grids.as_samples(dataset)


@dataclass(frozen=True)
class Tally:
    """Counts over all samples, and the few worth showing. Labels are text, and "" is none."""

    classes: list[str]
    # The number of samples with each label, true label, given label and status.
    counts: pd.DataFrame
    # Per bin of confidence: answers that are right or cannot be checked, and wrong ones.
    confidence: np.ndarray
    # Per tenth of confidence, of the answers that can be checked: all, confidence, right ones.
    reliability: np.ndarray
    least_certain: pd.DataFrame
    most_certain: pd.DataFrame
    surest_mistakes: pd.DataFrame
    suspects: pd.DataFrame  # With the next most doubtful labels, where the suspects are few.
    n_suspects: int

    def by(self, column: str) -> pd.Series:
        return self.counts.groupby(column)["count"].sum()

    @property
    def scored(self) -> pd.DataFrame:
        """The counts for samples whose true label is one of the classes."""
        return self.counts[self.counts["true_label"].isin(self.classes)]

    def class_errors(self) -> pd.DataFrame:
        """Per true class: its `samples`, how many are `wrong`, and the `error` in percent."""
        scored = self.scored
        wrong = scored["count"] * (scored["label"] != scored["true_label"])
        table = pd.DataFrame({"samples": scored["count"], "wrong": wrong})
        table = table.groupby(scored["true_label"]).sum()
        table = table.loc[[name for name in self.classes if name in table.index]]
        return table.assign(error=100 * table["wrong"] / table["samples"])

    def mistakes(self) -> pd.DataFrame:
        """Each `true_label` and wrong `answer`, with their number of `samples`, commonest first."""
        pairs = self.scored.rename(columns={"label": "answer", "count": "samples"})
        pairs = pairs[pairs["answer"] != pairs["true_label"]]
        counts = pairs.groupby(["true_label", "answer"])["samples"].sum()
        return counts.sort_values(ascending=False, kind="stable").reset_index()


def as_tally(cube: CubeLike | Tally) -> Tally:
    if isinstance(cube, Tally):
        return cube
    cube = as_cube(cube, "classification", "clustering")
    classes = [as_text(name) for name in cube["class"].to_numpy().tolist()]
    keys = ["label", "true_label", "given_label", "status"]
    counts, picks, n_suspects = [], [], 0
    confidence = np.zeros((2, len(CONFIDENCE_EDGES) - 1), int)
    reliability = np.zeros((3, len(_RELIABILITY_EDGES) - 1))
    for slab in slabs(cube):
        sizes = slab.groupby(keys, observed=True).size().reset_index(name="count")
        counts.append(sizes.astype(dict.fromkeys(keys[:3], str)))
        n_suspects += int(slab["suspect"].sum())
        slab = slab[slab["status"] != Status.INVALID_INPUT].fillna({"confidence": 0})
        is_wrong = slab["true_label"].isin(classes) & ~_same(slab["label"], slab["true_label"])
        for side, part in enumerate((slab[~is_wrong], slab[is_wrong])):
            confidence[side] += np.histogram(part["confidence"].clip(0, 1), CONFIDENCE_EDGES)[0]
        is_checked = slab["true_label"].isin(classes) & (slab["label"] != "")
        sure = slab["confidence"][is_checked].clip(0, 1)
        for sums, weights in zip(reliability, (None, sure, 1 - is_wrong[is_checked]), strict=True):
            sums += np.histogram(sure, _RELIABILITY_EDGES, weights=weights)[0]
        picks += _picks(slab.assign(wrong=is_wrong))
    picked = pd.concat([pick.astype(dict.fromkeys(_LABELS, str)) for pick in picks])
    picked = picked[~picked.index.duplicated()].sort_index()
    ids = cube["sample"][picked.index.to_numpy()].to_numpy().tolist()
    least, most, mistakes, suspects = _picks(picked.assign(sample=list(map(as_text, ids))))
    totals = pd.concat(counts).groupby(keys, as_index=False)["count"].sum()
    return Tally(
        classes, totals, confidence, reliability, least, most, mistakes, suspects, n_suspects
    )


def _picks(samples: pd.DataFrame) -> list[pd.DataFrame]:
    return [
        samples.nsmallest(N_LISTED, "confidence"),
        samples[~samples["wrong"]].nlargest(N_LISTED, "confidence"),
        samples[samples["wrong"]].nlargest(N_LISTED, "confidence"),
        samples[samples["suspect"] | (samples["suspicion"] > LEAST_SUSPICION)].nlargest(
            N_LISTED, "suspicion"
        ),
    ]


def _same(first: pd.Series, second: pd.Series) -> np.ndarray:
    return first.cat.codes.to_numpy() == second.cat.set_categories(first.cat.categories).cat.codes


def slabs(cube: xr.Dataset) -> Iterator[pd.DataFrame]:
    """All samples' values, as `read_samples` gives them, in parts of bounded size."""
    return (read_samples(cube, rows) for rows in spans(cube.sizes["sample"], _SLAB))


def read_samples(cube: xr.Dataset, rows: Any) -> pd.DataFrame:
    """Some samples' values, indexed by row. A variable that the cube lacks is filled in."""
    index = pd.RangeIndex(cube.sizes["sample"])[rows]
    columns: dict[str, Any] = {}
    for name in _PER_SAMPLE:
        if name in _LABELS:
            values = cube[name][rows].to_numpy() if name in cube else np.full(len(index), np.nan)
            columns[name] = _as_categories(
                values, cube[name].attrs.get("mark") if name in cube else None
            )
        else:
            absent = False if name == "suspect" else np.nan
            columns[name] = cube[name][rows].to_numpy() if name in cube else absent
    return pd.DataFrame(columns, index)


def _as_categories(labels: np.ndarray, mark: Any) -> pd.Categorical:
    codes, values = pd.factorize(labels.astype(object) if labels.dtype.kind == "T" else labels)
    # The code -1, for NaN, picks the last entry.
    texts = [*("" if value == mark else as_text(value) for value in values.tolist()), ""]
    return pd.Categorical(texts)[codes]
