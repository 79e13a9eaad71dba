"""Extremely randomised trees: grown by scikit-learn, and kept as plain arrays."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from sklearn import config_context

from distsparse.errors import InputError
from distsparse.kernels.compiled import kernel

_TREES = 150
_MOST_DRAWS = 6000  # The rows that one tree sees, which bound its time and size.
_MOST_TRIED = 24  # The columns that one split is chosen among.
_FLOOR = 0.02  # Added to each share of the votes, so that no class is impossible.


@dataclass(frozen=True, eq=False)
class Trees:
    """A row of `nodes` has a split's column and two children, or -1 and a leaf's class.

    `levels` has a split's threshold, or the share of a leaf that its class has.
    """

    n_classes: int = 0
    roots: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    nodes: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    levels: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def scores(self, points: np.ndarray) -> np.ndarray:
        return self._scores(points, np.zeros((len(self.roots), 0), bool))

    def fit(self, points: np.ndarray, indicators: np.ndarray, seed: int) -> tuple[Self, np.ndarray]:
        """The fitted model, and each point's scores from the trees that did not see it."""
        from sklearn.tree import ExtraTreeClassifier

        points, classes = np.ascontiguousarray(points, np.float32), indicators.argmax(axis=1)
        random, (n_rows, width) = np.random.RandomState(seed), points.shape
        learner = ExtraTreeClassifier(
            criterion="entropy", max_features=min(width, _MOST_TRIED), random_state=random
        )
        seen, nodes, levels, roots = np.zeros((_TREES, n_rows), bool), [], [], [0]
        for in_bag in seen:
            draws = random.randint(n_rows, size=min(n_rows, _MOST_DRAWS))
            rows, counts = np.unique(draws, return_counts=True)
            in_bag[rows] = True
            if 2 * indicators.shape[1] > len(rows):  # It would be warned of as regression.
                rows, counts = np.tile(rows, 2), np.tile(counts, 2)
            with config_context(assume_finite=True, skip_parameter_validation=True):
                tree = learner.fit(points[rows], classes[rows], counts, check_input=False).tree_
            is_leaf, shares = tree.children_left < 0, tree.value[:, 0]
            splits = [tree.feature, tree.children_left + roots[-1], tree.children_right + roots[-1]]
            winners = learner.classes_[shares.argmax(axis=1)]
            nodes.append(np.where(is_leaf, np.broadcast_arrays(-1, winners, 0), splits).T)
            levels.append(np.where(is_leaf, shares.max(axis=1), tree.threshold))
            roots.append(roots[-1] + tree.node_count)
        fitted = replace(
            self,
            n_classes=indicators.shape[1],
            roots=np.array(roots[:-1]),
            nodes=np.ascontiguousarray(np.vstack(nodes), np.int32),
            levels=np.concatenate(levels),
        )
        return fitted, fitted._scores(points, seen)

    def _scores(self, points: np.ndarray, seen: np.ndarray) -> np.ndarray:
        points = np.require(points, np.float32, ["C", "W"])
        votes = np.zeros((len(points), self.n_classes + 1))
        if not _vote(self.roots, self.nodes, self.levels, points, seen, votes):
            raise InputError("The model's trees are damaged. Fit it again.")
        shares = votes[:, :-1] + votes[:, -1:]
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
        return np.log(shares + _FLOOR + 0.1 / self.n_classes)


@kernel
def _vote(
    roots: np.ndarray,
    nodes: np.ndarray,
    levels: np.ndarray,
    points: np.ndarray,
    seen: np.ndarray,
    votes: np.ndarray,
) -> bool:
    """Add the votes of each tree that has not `seen` a point. The last column counts for all.

    Stored trees may be damaged, so every step is checked. Return whether all were sound.
    """
    n_classes, n_nodes = votes.shape[1] - 1, min(len(nodes), len(levels))
    for tree, root in enumerate(roots):
        for row in range(len(points)):
            if row < seen.shape[1] and seen[tree, row]:
                continue
            parent, node = -1, root
            while parent < node < n_nodes and 0 <= nodes[node, 0] < points.shape[1]:
                parent = node
                node = nodes[node, 1 + (points[row, nodes[node, 0]] > levels[node])]
            if not (parent < node < n_nodes and 0 <= nodes[node, 1] < n_classes):
                return False
            rest = (1 - levels[node]) / (n_classes - 1)
            votes[row, nodes[node, 1]] += levels[node] - rest
            votes[row, n_classes] += rest
    return True
