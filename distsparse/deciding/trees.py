"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), kept as plain arrays."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import xlogy

from distsparse.errors import InputError
from distsparse.kernels.compiled import kernel

_TREES = 150
_MOST_DRAWS = 6000  # The rows that one tree sees, which bound its time and size.
_MOST_TRIED = 24  # The columns that one split is chosen among.
_ROWS = 512  # These go down a tree together, so that no step waits for the one before.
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
        columns, classes = np.ascontiguousarray(points.T, np.float32), indicators.argmax(axis=1)
        random, n_rows = np.random.default_rng(seed), len(points)
        n_draws = min(n_rows, _MOST_DRAWS)
        sizes = np.arange(n_draws + 1.0)
        disorders = xlogy(sizes, sizes)
        seen, nodes, levels, roots = np.zeros((_TREES, n_rows), bool), [], [], [0]
        for in_bag in seen:
            rows, counts = np.unique(random.integers(n_rows, size=n_draws), return_counts=True)
            in_bag[rows] = True
            bag = np.column_stack([rows, classes[rows], counts])
            tree_seed = int(random.integers(2**31))
            tree, cuts = _grow(columns, bag, indicators.shape[1], disorders, tree_seed)
            tree[tree[:, 0] >= 0, 1:] += roots[-1]
            nodes.append(tree)
            levels.append(cuts)
            roots.append(roots[-1] + len(tree))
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
def _grow(
    columns: np.ndarray, bag: np.ndarray, n_classes: int, disorders: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """One tree's nodes and levels. A row of `bag` has a point, its class and its count.

    `disorders[n]` is n·log(n). The bag is reordered, so that each node has one run of it.
    """
    np.random.seed(seed)  # noqa: NPY002  Numba's own state, of which each thread has one.
    nodes, levels = np.empty((2 * len(bag), 3), np.int32), np.empty(2 * len(bag))
    starts, stops = np.empty(2 * len(bag), np.int64), np.empty(2 * len(bag), np.int64)
    totals, room = np.empty(n_classes, np.int64), np.empty(n_classes, np.int64)
    order, values = np.arange(len(columns)), np.empty(len(bag), np.float32)
    starts[0], stops[0], node, n_nodes = 0, len(bag), 0, 1
    while node < n_nodes:
        run, size, winner = bag[starts[node] : stops[node]], 0, 0
        for each in range(n_classes):
            totals[each] = 0
        for at in range(len(run)):
            totals[run[at, 1]] += run[at, 2]
        for each in range(n_classes):
            size += totals[each]
            winner = each if totals[each] > totals[winner] else winner
        column, level = -1, totals[winner] / size
        if totals[winner] < size:
            column, cut = _best_split(columns, run, totals, disorders, order, values, room)
            level = level if column < 0 else cut
        nodes[node, 0], nodes[node, 1], nodes[node, 2], levels[node] = column, winner, 0, level
        if column >= 0:
            middle = starts[node] + _divide(run, columns[column], level)
            starts[n_nodes], stops[n_nodes] = starts[node], middle
            starts[n_nodes + 1], stops[n_nodes + 1] = middle, stops[node]
            nodes[node, 1], nodes[node, 2] = n_nodes, n_nodes + 1
            n_nodes += 2
        node += 1
    return nodes[:n_nodes], levels[:n_nodes]


@kernel
def _best_split(
    columns: np.ndarray,
    run: np.ndarray,
    totals: np.ndarray,
    disorders: np.ndarray,
    order: np.ndarray,
    values: np.ndarray,
    below: np.ndarray,
) -> tuple[int, float]:
    """Of random cuts in random columns, the one that leaves the least entropy, or else -1."""
    best, best_cut, least_entropy = -1, 0.0, np.inf
    for turn in range(len(order)):
        if turn >= _MOST_TRIED and best >= 0:
            break
        other = turn + int(np.random.random() * (len(order) - turn))  # noqa: NPY002
        order[turn], order[other] = order[other], order[turn]
        column = columns[order[turn]]
        low = high = column[run[0, 0]]
        for at in range(len(run)):
            value = values[at] = column[np.uint64(run[at, 0])]
            low, high = value if value < low else low, value if value > high else high
        cut = low + np.random.random() * (np.float64(high) - low)  # noqa: NPY002
        if not low <= cut < high:
            continue
        for each in range(len(totals)):
            below[each] = 0
        for at in range(len(run)):
            below[np.uint64(run[at, 1])] += run[at, 2] * (values[at] <= cut)
        n_below, n_above, entropy = 0, 0, 0.0
        for each in range(len(totals)):
            n_below, n_above = n_below + below[each], n_above + totals[each] - below[each]
            entropy -= disorders[below[each]] + disorders[totals[each] - below[each]]
        entropy += disorders[n_below] + disorders[n_above]
        if entropy < least_entropy:
            best, best_cut, least_entropy = order[turn], cut, entropy
    return best, best_cut


@kernel
def _divide(run: np.ndarray, column: np.ndarray, cut: float) -> int:
    """Move the rows that lie at or below `cut` to the front, and count them."""
    n_below = 0
    for at in range(len(run)):
        if column[run[at, 0]] <= cut:
            for part in range(3):
                run[at, part], run[n_below, part] = run[n_below, part], run[at, part]
            n_below += 1
    return n_below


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
    rows, places = np.empty(_ROWS, np.uint32), np.empty(_ROWS, np.uint32)
    for first in range(0, len(points), _ROWS):
        last = min(first + _ROWS, len(points))
        for tree, root in enumerate(roots):
            if not 0 <= root < n_nodes:
                return False
            for row in range(first, last):
                rows[row - first], places[row - first] = row - first, root
            n_going = last - first if nodes[root, 0] >= 0 else 0
            while n_going:
                n_before, n_going = n_going, 0
                for row in rows[:n_before]:
                    node = places[row]
                    column = np.uint32(nodes[node, 0])
                    if column >= points.shape[1]:
                        return False
                    is_above = points[np.uint64(first + row), column] > levels[node]
                    child = np.uint32(nodes[node, np.uint64(1 + is_above)])
                    if not node < child < n_nodes:
                        return False
                    places[row], rows[np.uint64(n_going)] = child, row
                    n_going += nodes[child, 0] >= 0
            for row in range(first, last):
                if row < seen.shape[1] and seen[tree, row]:
                    continue
                leaf = places[row - first]
                if not 0 <= nodes[leaf, 1] < n_classes:
                    return False
                rest = (1 - levels[leaf]) / (n_classes - 1)
                votes[row, nodes[leaf, 1]] += levels[leaf] - rest
                votes[row, n_classes] += rest
    return True
