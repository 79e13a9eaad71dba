"""Constrained subspaces: classifying by the nearest affine hull of a few samples."""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy import linalg, sparse

from distsparse.coding.dictionaries.base import ArrayDictionary
from distsparse.coding.hulls.search import best_subsets, project, pursue
from distsparse.coding.l1.solver import Codes
from distsparse.coding.verdicts import Verdict, decide, explain_codes
from distsparse.kernels.threads import map_in_threads, shared_property, spans, thread_count
from distsparse.neighbors.exact import squared_norms
from distsparse.neighbors.index import NeighborIndex
from distsparse.status import Status

type Form = Literal["class-wise", "collaborative", "subspace"]

MOST_SUBSETS = 50_000  # Of one class. Beyond, and from κ = 3, a neighbourhood is searched.

_NULL = 1e-10  # Of the largest singular value.
_ROUNDING = 1e-20  # Of a squared norm. A query that is nearer than this lies on the hull.
_BATCH, _BATCH_VALUES = 768, 2**19
_MOST_TIES = 16  # With more, it is quicker to search class by class.
_WORTH_A_THREAD = 10**8  # Multiplications.


class Fit(NamedTuple):
    """Each query's nearest point, as `weights` on `samples`, and its squared distance."""

    samples: np.ndarray
    weights: np.ndarray
    squared: np.ndarray


class Flat:
    """The smallest affine or linear subspace that holds some points, and their places in it."""

    def __init__(self, points: np.ndarray, affine: bool) -> None:
        self.origin = points.mean(axis=0) if affine else np.zeros(points.shape[1])
        moved = points - self.origin
        _, values, axes = linalg.svd(moved, full_matrices=False, check_finite=False)
        # An offset leaves rounding of its own size in the points.
        rounding = 1e-15 * np.linalg.norm(points)
        self.rank = int(np.count_nonzero(values > max(_NULL * values[0], rounding)))
        self.axes = axes[: self.rank]
        self.points = moved @ self.axes.T
        self.reach = squared_norms(moved).max()

    def locate(self, queries: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates on the leading `rank` axes, and the squared distance from those."""
        moved = queries - self.origin
        inside = moved @ self.axes[:rank].T
        return inside, squared_norms(moved - inside @ self.axes[:rank])


class Hulls:
    """The affine hulls of one class's subsets (equation 1), or its linear subspace."""

    def __init__(self, points: np.ndarray, affine: bool) -> None:
        self.points, self.affine = points, affine

    def nearest(self, queries: np.ndarray, kappa: int) -> Fit:
        if kappa == 1 and self.affine:
            samples, squared = self._index.nearest(queries, 1)
            return Fit(samples, np.ones(samples.shape), squared[:, 0])
        flat = self._flat
        inside, outside = flat.locate(queries, flat.rank if self.affine else kappa)
        if not self.affine:
            fit = self._in_subspace(inside)
        elif kappa > flat.rank:
            fit = self._in_whole_hull(inside)
        elif is_enumerable(len(self.points), kappa):
            samples = best_subsets(inside, flat.points, kappa)
            fit = Fit(samples, *project(inside, flat.points, samples))
        else:
            fit = self._in_neighborhood(inside, kappa)
        squared = fit.squared + outside
        squared[squared < _ROUNDING * (squared_norms(inside) + flat.reach)] = 0
        return fit._replace(squared=squared)

    def _in_subspace(self, inside: np.ndarray) -> Fit:
        points = self._flat.points[:, : inside.shape[1]]
        weights = (inside / squared_norms(points.T)) @ points.T
        return Fit(np.broadcast_to(np.arange(len(points)), weights.shape), weights, np.zeros(1))

    def _in_whole_hull(self, inside: np.ndarray) -> Fit:
        corners, inverse = self._simplex
        weights = inside @ inverse[:-1] + inverse[-1]
        return Fit(np.broadcast_to(corners, weights.shape), weights, np.zeros(1))

    def _in_neighborhood(self, inside: np.ndarray, kappa: int) -> Fit:
        points = self._flat.points
        near, _ = self._flat_index.nearest(inside, min(neighborhood(kappa), len(points)))
        fits = []
        for rows in spans(len(inside), max(1, _BATCH_VALUES // (near.shape[1] * points.shape[1]))):
            offsets = points[near[rows]] - inside[rows, None]
            chosen = pursue(np.zeros_like(inside[rows]), offsets, kappa)
            samples = np.take_along_axis(near[rows], chosen, axis=1)
            fits.append((samples, *project(inside[rows], points, samples)))
        return Fit(*map(np.concatenate, zip(*fits, strict=True)))

    @shared_property
    def _index(self) -> NeighborIndex:
        return NeighborIndex(self.points)

    @shared_property
    def _flat(self) -> Flat:
        return Flat(self.points, self.affine)

    @shared_property
    def _flat_index(self) -> NeighborIndex:
        return NeighborIndex(self._flat.points)

    @shared_property
    def _simplex(self) -> tuple[np.ndarray, np.ndarray]:
        """The fewest samples that span the whole hull, and the map from (point, 1) to weights."""
        lifted = np.column_stack([self._flat.points, np.ones(len(self.points))])
        balanced = lifted / np.linalg.norm(lifted, axis=0)
        corners = linalg.qr(balanced.T, mode="r", pivoting=True)[1][: lifted.shape[1]]
        return corners, np.linalg.inv(lifted[corners])


class ConstrainedSubspaces:
    """Training features in one `form`, whose `classes` are numbered from 0 with none missing.

    Whatever is derived from the features waits for the first query that needs it.
    """

    def __init__(self, features: np.ndarray, classes: np.ndarray, form: str) -> None:
        self.features, self.classes, self.form = features, classes, form

    def __reduce__(self) -> tuple[object, ...]:
        return ConstrainedSubspaces, (self.features, self.classes, self.form)

    def explain(self, queries: np.ndarray, kappa: int, n_jobs: int | None) -> Verdict:
        """Classify by equation 2, or by equation 7 in the collaborative form."""
        if self.form == "collaborative":
            batches = spans(len(queries), max(16, _BATCH_VALUES // len(self.features)))
            parts = map_in_threads(lambda rows: self._pursue(queries[rows], kappa), batches, n_jobs)
            atoms = ArrayDictionary(self.features)
            return explain_codes(atoms, self.classes, queries, _codes(parts))
        batches = spans(len(queries), min(_BATCH, max(64, len(queries) // thread_count(n_jobs))))
        fits = map_in_threads(lambda rows: self._fit(queries[rows], kappa), batches, n_jobs)
        residual = np.sqrt(np.vstack([squared for squared, _ in fits]))
        least, runner_up = np.partition(residual, 1, axis=1)[:, :2].T
        concentration = 1 - least / np.maximum(runner_up, 1e-300)
        return decide(residual, concentration, _codes([coef for _, coef in fits]))

    def nearest_classes(self, queries: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """The first class of least residual at κ = 1, by one search over all the samples."""

        def search(batch: np.ndarray, k: int = 2) -> np.ndarray:
            if k > min(_MOST_TIES, len(self.features)):
                return self.explain(batch, 1, 1).residual.argmin(axis=1)
            samples, squared = self._index.nearest(batch, k)
            tied = squared == squared[:, :1]
            found = np.where(tied, self.classes[samples], len(self.classes)).min(axis=1)
            if tied[:, -1].any():
                found[tied[:, -1]] = search(batch[tied[:, -1]], 8 * k)
            return found

        share = math.ceil(len(queries) / thread_count(n_jobs))
        share = max(share, 256, _WORTH_A_THREAD // self.features.size)
        batches = [queries[rows] for rows in spans(len(queries), share)]
        return np.concatenate(map_in_threads(search, batches, n_jobs))

    def _fit(self, queries: np.ndarray, kappa: int) -> tuple[np.ndarray, sparse.csr_array]:
        """Each class's squared residual, and the code of the nearest class."""
        squared = np.empty((len(queries), len(self._hulls)))
        width = min(max(map(len, self._members)), kappa if self.form != "subspace" else math.inf)
        atoms, weights = (np.zeros((len(queries), int(width)), kind) for kind in (int, float))
        least = np.full(len(queries), np.inf)
        for index, (hulls, members) in enumerate(zip(self._hulls, self._members, strict=True)):
            fit = hulls.nearest(queries, kappa)
            squared[:, index], won = fit.squared, np.flatnonzero(fit.squared < least)
            least[won], weights[won], used = fit.squared[won], 0, fit.weights.shape[1]
            atoms[won, :used], weights[won, :used] = members[fit.samples[won]], fit.weights[won]
        return squared, self._sparse(atoms, weights)

    def _pursue(self, queries: np.ndarray, kappa: int) -> sparse.csr_array:
        centre, centred = self._centred
        moved = queries - centre
        samples = pursue(moved, centred, min(kappa, len(centred), centred.shape[1] + 1))
        return self._sparse(samples, project(moved, centred, samples)[0])

    def _sparse(self, atoms: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
        rows, places = np.nonzero(weights)
        entries = (weights[rows, places], (rows, atoms[rows, places]))
        return sparse.csr_array(entries, shape=(len(atoms), len(self.features)))

    @shared_property
    def _members(self) -> list[np.ndarray]:
        ends = np.cumsum(np.bincount(self.classes))
        return np.split(np.argsort(self.classes, kind="stable"), ends[:-1])

    @shared_property
    def _hulls(self) -> list[Hulls]:
        return [Hulls(self.features[rows], self.form != "subspace") for rows in self._members]

    @shared_property
    def _index(self) -> NeighborIndex:
        return NeighborIndex(self.features)

    @shared_property
    def _centred(self) -> tuple[np.ndarray, np.ndarray]:
        centre = self.features.mean(axis=0)
        return centre, self.features - centre


def is_enumerable(n_samples: int, kappa: int) -> bool:
    """Whether the distance to a class of this size is exact."""
    return kappa <= 2 or math.comb(n_samples, kappa) <= MOST_SUBSETS


def neighborhood(kappa: int) -> int:
    """The number of a class's nearest samples among which the pursuit chooses."""
    return max(16, 2 * kappa)


def _codes(parts: list[sparse.csr_array]) -> Codes:
    coef = sparse.vstack(parts, format="csr")
    n_queries = coef.shape[0]
    return Codes(coef, np.full(n_queries, np.nan), np.full(n_queries, Status.DONE, np.uint8))
