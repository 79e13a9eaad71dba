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


def summarise_samples(cube: Cube) -> dict[str, Any]:
    """Counts by status and class and, where the truth is known, of right answers."""
    statuses: Counter[int] = Counter()
    labels: Counter[Any] = Counter()
    truth: Counter[str] = Counter()
    step = cube.chunks["sample"] * math.ceil(_SLAB / cube.chunks["sample"])
    for rows in spans(cube.sizes["sample"], step):
        region = {"sample": rows}
        label = cube.read("label", region)
        statuses.update(cube.read("status", region).tolist())
        labels.update(label[label == label].tolist())
        if "true_label" in cube.fills:
            truth.update(_score(cube, label, cube.read("true_label", region)))
    summary = {
        "samples": cube.sizes["sample"],
        "status": {Status(code).name.lower(): statuses[code] for code in sorted(statuses)},
        "classes": {str(label): labels[label] for label in cube.classes.tolist()},
        **truth,
    }
    if truth["scored"]:
        summary["accuracy"] = truth["correct"] / truth["scored"]
    return summary


def _score(cube: Cube, label: NDArray[Any], truth: NDArray[Any]) -> dict[str, int]:
    given = (truth != cube.fills["true_label"]) & (truth == truth)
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
