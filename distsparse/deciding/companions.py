"""The simple models that vote beside the main one, fitted on as many labels as they are worth."""

from collections.abc import Callable, Iterator

import numpy as np

from distsparse.deciding.ridge import Ridge
from distsparse.deciding.trees import Trees
from distsparse.samples.labels import Labels, per_class

type Companion = Ridge | Trees

LINEAR = "ridge"
COMPANIONS: dict[str, Companion] = {
    LINEAR: Ridge(),
    "gaussian kernel": Ridge("sqeuclidean"),
    "laplacian kernel": Ridge("cityblock"),
    "trees": Trees(),
}
ROTATABLE = list(COMPANIONS)[:2]  # The others need columns that mean something one by one.

_FIRST_STAGE, _FIRST_PER_CLASS, _GROWTH, MOST_LABELS = 100, 10, 5, 15_000
_LEARNING_RATE = 1 / 3  # More labels lower a loss by at most this power of their number.


def fit_companion(
    companion: Companion,
    points_of: Callable[[np.ndarray], np.ndarray],
    labels: Labels,
    wanted: np.ndarray,
    lag_of: Callable[[np.ndarray, np.ndarray], float],
    seed: int,
) -> tuple[Companion, np.ndarray] | None:
    """The fitted companion, and its scores for the `wanted` labels, each fitted without itself.

    It sees ever more labels, and is given up if even all of them would not let it catch up.
    Labels are named by position. `lag_of(scores, positions)` is the loss of held-out scores over
    the main model's.
    """
    order = np.random.default_rng(seed).permutation(len(labels))[:MOST_LABELS]
    for size in _stages(len(order), labels.n_classes):
        rows = order[:size]
        indicators = per_class(labels[rows].indicators())
        companion, held_out = companion.fit(points_of(rows), indicators.astype(float), seed)
        # The first stages are judged leniently, since a loss falls fastest at the start.
        hope = (1 + _first_stage(labels.n_classes) / size) * (len(order) / size) ** _LEARNING_RATE
        if size < len(order) and lag_of(held_out, rows) > hope:
            return None
    place = np.full(len(labels), -1)
    place[order] = np.arange(len(order))
    scores, unseen = held_out[place[wanted]], place[wanted] < 0
    if unseen.any():
        scores[unseen] = companion.scores(points_of(wanted[unseen]))
    return companion, scores


def _first_stage(n_classes: int) -> int:
    return max(_FIRST_STAGE, _FIRST_PER_CLASS * n_classes)


def _stages(n_labels: int, n_classes: int) -> Iterator[int]:
    size = _first_stage(n_classes)
    while _GROWTH * size <= n_labels:
        yield size
        size *= _GROWTH
    yield n_labels
