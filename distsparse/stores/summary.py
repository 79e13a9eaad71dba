"""The closing summary of a classification or clustering."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distsparse.kernels.threads import spans
from distsparse.status import Status
from distsparse.stores.cubes import Cube

_SLAB = 100_000


def summarise_samples(cube: Cube, label_counts: np.ndarray, n_held_out: int) -> dict[str, Any]:
    """Counts by status and class, the expected error and, with true labels, the actual one.

    The model learnt from `label_counts` labels of each class, and was judged on `n_held_out`.
    """
    doubts = np.zeros((2, 2))  # Their sum and number, without a given label and with one.
    n_unfamiliar = 0
    statuses: Counter[int] = Counter()
    labels: Counter[Any] = Counter()
    truth: Counter[str] = Counter()
    step = cube.chunks["sample"] * math.ceil(_SLAB / cube.chunks["sample"])
    for rows in spans(cube.sizes["sample"], step):
        region = {"sample": rows}
        label = cube.read("label", region)
        statuses.update(cube.read("status", region).tolist())
        labels.update(label[label == label].tolist())
        is_answered, doubt = _is_label(cube, "label", label), 1 - cube.read("confidence", region)
        is_given = np.zeros(len(label), bool)
        if "given_label" in cube.fills:
            is_given = _is_label(cube, "given_label", cube.read("given_label", region))
        for sums, side in zip(doubts, (~is_given, is_given), strict=True):
            sums += doubt[side & is_answered].sum(dtype=float), np.sum(side & is_answered)
        if "unfamiliar" in cube.fills:
            n_unfamiliar += int(cube.read("unfamiliar", region).sum())
        if "true_label" in cube.fills:
            truth.update(_score(cube, label, cube.read("true_label", region)))
    summary = {
        "samples": cube.sizes["sample"],
        "status": {Status(code).name.lower(): statuses[code] for code in sorted(statuses)},
        "classes": {str(label): labels[label] for label in cube.classes.tolist()},
        "expected_error": next((total / count for total, count in doubts.tolist() if count), None),
        "guessing_error": 1 - float(label_counts.max() / label_counts.sum()),
        "held_out_labels": n_held_out,
        **({"unfamiliar": n_unfamiliar} if n_unfamiliar else {}),
        **truth,
    }
    if truth["scored"]:
        summary["accuracy"] = truth["correct"] / truth["scored"]
    return summary


def _is_label(cube: Cube, name: str, values: NDArray[Any]) -> NDArray[Any]:
    return (values != cube.fills[name]) & (values == values)


def _score(cube: Cube, label: NDArray[Any], truth: NDArray[Any]) -> dict[str, int]:
    given = _is_label(cube, "true_label", truth)
    classes, label, truth = cube.classes, label[given], truth[given]
    if (truth.dtype.kind == "U") != (classes.dtype.kind == "U"):
        # One file's labels were read as numbers, and the other's as text.
        classes, label, truth = classes.astype(str), label.astype(str), truth.astype(str)
    known = np.isin(truth, classes)
    return {
        "scored": int(known.sum()),
        "correct": int((label == truth)[known].sum()),
        "unknown_class": int((~known).sum()),
    }
