"""`sparse_code`: the ℓ1 solver on arrays as they are given."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from distsparse.coding.dictionaries.base import ArrayDictionary
from distsparse.coding.l1.solver import Coder, Codes
from distsparse.errors import InputError
from distsparse.estimators.validation import as_samples
from distsparse.samples.blocks import dense, read_flat
from distsparse.samples.types import Samples
from distsparse.settings import Range, checked

Sums = ArrayLike | Mapping[int, float] | None


def sparse_code(
    atoms: Samples | ArrayLike,
    queries: Samples | ArrayLike,
    penalty: float = 0.0,
    groups: ArrayLike | None = None,
    sums: Sums = None,
    *,
    n_jobs: int | None = None,
) -> Codes:
    """Write each query as a sparse combination x of the atoms.

    With `penalty=0`, minimise ‖x‖₁ subject to x·atoms = query. A query that no combination reaches
    gets the least ‖x‖₁ among its least-squares fits, and the status LEAST_SQUARES. With a positive
    penalty, minimise ½‖query − x·atoms‖² + penalty·‖x‖₁.

    Parameters
    ----------
    atoms : array of shape (atoms, features)
    queries : array of shape (queries, features)
    penalty : float, default 0
    groups : integers of shape (atoms,), default all 0
    sums : sequence or mapping, optional
        The coefficients of the atoms of group g sum to exactly `sums[g]`.
    n_jobs : int, default all cores

    Returns
    -------
    Codes
        `coef`, a CSR of shape (queries, atoms), and each query's `gap` and `status`.

    Examples
    --------
    >>> from distsparse import sparse_code
    >>> codes = sparse_code([[1, 0], [0, 1], [1, 1]], [[2, 2]])
    >>> codes.coef.toarray().round(6).tolist()
    [[0.0, 0.0, 2.0]]
    """
    penalty = checked("penalty", penalty, Annotated[float, Range(0)])
    atoms = _matrix(atoms, "atoms")
    queries = _matrix(queries, "queries", may_be_one=True)
    if atoms.shape[1] != queries.shape[1]:
        raise InputError(
            f"The atoms have {atoms.shape[1]} features and the queries {queries.shape[1]}. "
            "Both take one sample to a row."
        )
    groups, sums = _number_groups(groups, sums, len(atoms))
    coder = Coder(ArrayDictionary(atoms, groups), penalty, sums)
    return coder.encode(queries, n_jobs=n_jobs)


def _matrix(values: Any, name: str, may_be_one: bool = False) -> np.ndarray:
    values = np.atleast_2d(values) if may_be_one and not sparse.issparse(values) else values
    matrix = dense(read_flat(as_samples(values, name), slice(None)))
    # Writeable only so that the kernels need no second compilation; nothing writes to it.
    return np.require(
        matrix, np.float32 if matrix.dtype == np.float32 else np.float64, ["C", "A", "W"]
    )


def _number_groups(
    groups: ArrayLike | None, sums: Sums, n_atoms: int
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Number the groups that have atoms from 0, and list their sums."""
    if sums is None:
        if groups is not None:
            raise InputError("groups were given without sums. Give each group's sum.")
        return None, None
    groups = np.zeros(n_atoms, int) if groups is None else np.asarray(groups)
    if groups.shape != (n_atoms,) or groups.dtype.kind not in "iub":
        raise InputError(f"groups needs one integer for each of the {n_atoms} atoms.")
    wanted = dict(sums if isinstance(sums, Mapping) else enumerate(np.ravel(sums)))
    used, numbered = np.unique(groups, return_inverse=True)
    if missing := [group for group in used.tolist() if group not in wanted]:
        raise InputError(f"sums has no entry for group {missing[0]}.")
    totals = np.array([wanted.pop(group) for group in used.tolist()], dtype=np.float64)
    if empty := [group for group, total in wanted.items() if total != 0]:
        raise InputError(f"Group {empty[0]} has no atoms, so it cannot sum to {wanted[empty[0]]}.")
    if not np.isfinite(totals).all():
        raise InputError("sums contains NaN or infinity.")
    return numbered, totals
