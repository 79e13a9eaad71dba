"""Coding through occlusion: min ‖x‖₁ + ‖e‖₁ subject to x·atoms + e = query (Wright et al., 2009).

The error e has thousands of entries, which rules out an active set. This is over-relaxed
Douglas–Rachford splitting on a batch, two float32 matrix products a step. It gives x and e their
own step sizes, since they differ in scale, and each query stops on its own duality gap.
"""

import numpy as np
from scipy import linalg, sparse

from distsparse.coding.dictionaries.base import ArrayDictionary
from distsparse.coding.l1.solver import Codes
from distsparse.kernels.compiled import kernel
from distsparse.kernels.threads import map_in_threads, thread_count
from distsparse.status import Status

ACCEPTED_GAP = 0.02  # The bound is loose: here the objective is within about 0.1% of its minimum.

_MAX_STEPS = 1000
_RELAXATION = 1.8
_CODE_STEP = 0.025
_ERROR_STEP = 0.25  # Times the size of a unit vector's entries.
_BATCH = 128


class OcclusionCoder:
    """Codes queries of unit length over atoms of unit length."""

    def __init__(self, dictionary: ArrayDictionary) -> None:
        atoms = dictionary.atoms
        self._atoms = np.asarray(atoms, np.float32)
        self._error_step = _ERROR_STEP / np.sqrt(dictionary.n_features)
        self._ratio = np.float32(self._error_step / _CODE_STEP)
        self._few_atoms = dictionary.n_atoms <= dictionary.n_features
        gram = (atoms @ atoms.T if self._few_atoms else atoms.T @ atoms).astype(float)
        self._inverse = linalg.inv(gram + self._ratio * np.eye(len(gram))).astype(np.float32)

    def encode(
        self, queries: np.ndarray, *, excluded: np.ndarray | None = None, n_jobs: int | None = None
    ) -> Codes:
        """Code each row of `queries`, doing without the atoms in its range of `excluded`."""
        ranges = np.zeros((len(queries), 2), np.int64) if excluded is None else excluded
        n_batches = max(-(-len(queries) // _BATCH), min(thread_count(n_jobs), len(queries) // 16))
        batches = np.array_split(np.arange(len(queries)), n_batches)
        parts = map_in_threads(
            lambda rows: self._solve(queries[rows], ranges[rows]), batches, n_jobs
        )
        gap = np.concatenate([gaps for _, gaps in parts])
        status = np.where(gap <= ACCEPTED_GAP, Status.DONE, Status.NOT_CONVERGED).astype(np.uint8)
        return Codes(sparse.vstack([coef for coef, _ in parts], format="csr"), gap, status)

    def _solve(
        self, queries: np.ndarray, excluded: np.ndarray
    ) -> tuple[sparse.csr_array, np.ndarray]:
        coef, gaps = np.zeros((len(queries), len(self._atoms))), np.ones(len(queries))
        live, targets = np.arange(len(queries)), queries.astype(np.float32)
        # The splitting's variables: one for the codes, and the targets less the one for the errors.
        codes, cleaned = np.zeros(coef.shape, np.float32), targets.copy()
        lower = np.zeros(len(queries))
        for _ in range(_MAX_STEPS):
            feasible, fits = self._project(codes, cleaned)
            _reflect(
                targets,
                codes,
                cleaned,
                feasible,
                fits,
                self._error_step,
                live,
                excluded,
                coef,
                lower,
                gaps,
            )
            going = gaps[live] > ACCEPTED_GAP
            if not going.any():
                break
            if not going.all():
                live, targets = live[going], targets[going]
                codes, cleaned = codes[going], cleaned[going]
        return sparse.csr_array(coef), gaps

    def _project(self, codes: np.ndarray, cleaned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The x that minimises ratio·‖x − codes‖² + ‖x·atoms − cleaned‖², and x·atoms."""
        if self._few_atoms:
            feasible = (self._ratio * codes + cleaned @ self._atoms.T) @ self._inverse
            return feasible, feasible @ self._atoms
        multipliers = (cleaned - codes @ self._atoms) @ self._inverse
        return codes + multipliers @ self._atoms.T, cleaned - self._ratio * multipliers


@kernel
def _reflect(
    targets: np.ndarray,
    codes: np.ndarray,
    cleaned: np.ndarray,
    feasible: np.ndarray,
    fits: np.ndarray,
    error_step: float,
    live: np.ndarray,
    excluded: np.ndarray,
    coef: np.ndarray,
    lower: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Shrink the reflection through the projection, and bound each live query's optimum.

    What the projection moved is a dual point, once scaled to be feasible.
    """
    step, relaxation = np.float32(error_step), np.float32(_RELAXATION)
    for row, query in enumerate(live):
        upper = value = np.float32(0)
        for pixel in range(targets.shape[1]):
            error = targets[row, pixel] - fits[row, pixel]
            moved = cleaned[row, pixel] - fits[row, pixel]
            upper += abs(error)
            value += moved * targets[row, pixel]
            fits[row, pixel] = abs(moved)
            cleaned[row, pixel] -= relaxation * (moved - min(max(error + moved, -step), step))
        # Non-negative floats order as their bits do, and an integer maximum vectorises.
        sizes, longest = fits[row].view(np.int32), np.int32(0)
        for pixel in range(len(sizes)):
            longest = max(longest, sizes[pixel])
        largest = np.int32(longest).view(np.float32) / error_step

        for atom in range(codes.shape[1]):
            moved = feasible[row, atom] - codes[row, atom]
            reflected, shrunk = feasible[row, atom] + moved, 0.0
            if not excluded[query, 0] <= atom < excluded[query, 1]:
                shrunk = reflected - min(max(reflected, -_CODE_STEP), _CODE_STEP)
                largest = max(largest, abs(moved) / _CODE_STEP)
            upper += abs(feasible[row, atom])
            coef[query, atom] = shrunk
            codes[row, atom] += relaxation * (shrunk - feasible[row, atom])
        if largest > 0:
            lower[query] = max(lower[query], value / error_step / largest)
        gaps[query] = abs(1 - lower[query] / upper) if upper > 0 else 0.0
