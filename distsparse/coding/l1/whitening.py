"""Equality problems restated with orthonormal rows.

The feasible set stays the same, the solver needs far fewer pivots, dependent rows drop out, and a
query that no combination reaches becomes its least-squares projection.
"""

import numpy as np
from scipy import linalg

from distsparse.coding.dictionaries.base import ArrayDictionary, Dictionary, Spread, Taken
from distsparse.coding.dictionaries.shortlists import Question, Shortlist
from distsparse.samples.blocks import row_slices

_NULL = 1e-13  # Directions this much shorter than the atoms are rounding.
_REACHABLE = 1e-9  # So is a query's distance from the reachable set, at this share of its length.


class Whitened:
    """`dictionary` with atom a in group g seen as (a − means[g]) · transform.

    The means are zero unless the groups have `sums`, which fix what the means contribute.
    """

    in_memory = None
    near_rounds = 0

    def __init__(self, dictionary: Dictionary, sums: np.ndarray | None) -> None:
        counts, means, factor = dictionary.spread()
        weighted_means = np.sqrt(counts)[:, None] * means
        size = np.hypot(linalg.norm(factor), linalg.norm(weighted_means))
        if sums is None:
            factor, means = np.vstack([factor, weighted_means]), np.zeros_like(means)
        used = np.flatnonzero(np.abs(factor).max(axis=0) > 0)
        _, lengths, axes = linalg.svd(factor[:, used], full_matrices=False)
        rank = int(np.count_nonzero(lengths > _NULL * size))

        # With no direction left, one zero feature keeps every array's shape valid.
        self._axes = np.zeros((dictionary.n_features, max(rank, 1)))
        self._axes[used, :rank] = axes[:rank].T
        self._transform = self._axes / (lengths[:rank] if rank else 1)
        self._dictionary, self._means = dictionary, means
        self._centre = means[0] if sums is None else sums @ means
        self.n_atoms, self.n_groups = dictionary.n_atoms, dictionary.n_groups
        self.n_features = self._axes.shape[1]
        self.sum_weights = 1 / np.sqrt(counts)

    def restate(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The queries in these coordinates, and whether each was out of reach."""
        centred = queries - self._centre
        # Row by row, since a matrix product would round differently in another batch.
        along = (centred[:, None] @ self._axes)[:, 0]
        distances = linalg.norm(centred - along @ self._axes.T, axis=1)
        scales = linalg.norm(queries, axis=1) + linalg.norm(self._centre)
        return (centred[:, None] @ self._transform)[:, 0], distances > _REACHABLE * scales

    def quickest_form(self) -> Dictionary:
        """Atoms that are in memory are transformed once, rather than whenever they are taken."""
        if (array := self._dictionary.in_memory) is None:
            return self
        return ArrayDictionary(self._whiten(array.atoms, array.groups), array.groups)

    def price(self, question: Question) -> Shortlist:
        residuals = question.residuals @ self._transform.T
        offsets = question.offsets - residuals @ self._means.T
        return self._dictionary.price(question._replace(residuals=residuals, offsets=offsets))

    def take(self, indices: np.ndarray) -> Taken:
        pool, groups, rows = self._dictionary.take(indices)
        return Taken(self._whiten(pool, groups), groups, rows)

    def spread(self) -> Spread:
        counts, means, factor = self._dictionary.spread()
        return Spread(counts, (means - self._means) @ self._transform, factor @ self._transform)

    def _whiten(self, atoms: np.ndarray, groups: np.ndarray) -> np.ndarray:
        whitened = np.empty((len(atoms), self.n_features))
        for rows in row_slices(*atoms.shape):
            np.matmul(atoms[rows] - self._means[groups[rows]], self._transform, out=whitened[rows])
        return whitened
