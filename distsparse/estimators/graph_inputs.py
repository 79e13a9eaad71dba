"""Checking what users bring to the graph functions: adjacencies, edges and partial labels."""

import copy
import warnings
from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from distsparse.errors import InputError
from distsparse.graph.weights import symmetrize, with_transpose
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition

type Matrix = ArrayLike | sparse.sparray | sparse.spmatrix

_WEIGHTS_RULE = "Weights must be finite, below 3e38 and not negative."
_LARGEST_WEIGHT = 3e38  # Of float32.


def adjacency_from_edges(
    edges: ArrayLike, weights: ArrayLike | None = None, n_vertices: int | None = None
) -> sparse.csr_array:
    """The symmetric adjacency of an undirected edge list.

    Parameters
    ----------
    edges : array of shape (n_edges, 2)
        Vertex numbers from 0. An edge may be listed once or in both directions; one that is listed
        several times takes its largest weight.
    weights : array of shape (n_edges,)
        Default 1 for every edge.
    n_vertices
        Default one more than the largest vertex number.

    Returns
    -------
    adjacency : array of shape (n_vertices, n_vertices)
        A CSR array without self-loops.

    Examples
    --------
    >>> from distsparse import adjacency_from_edges
    >>> adjacency_from_edges([(0, 1), (1, 2)], weights=[2, 5]).toarray().tolist()
    [[0.0, 2.0, 0.0], [2.0, 0.0, 5.0], [0.0, 5.0, 0.0]]
    """
    ends = np.asarray(edges)
    if ends.ndim != 2 or ends.shape[1] != 2 or ends.dtype.kind not in "iuf":
        raise InputError(f"edges must be numbers of shape (n_edges, 2); got shape {ends.shape}.")
    values = np.ones(len(ends)) if weights is None else np.asarray(weights, float)
    if values.shape != (len(ends),):
        raise InputError(f"There are {len(ends)} edges, but weights has shape {values.shape}.")
    limit = np.iinfo(np.int32).max if n_vertices is None else n_vertices
    if len(
        bad := np.flatnonzero(~((ends >= 0) & (ends < limit) & (ends == ends // 1)).all(axis=1))
    ):
        raise InputError(
            f"Edge {bad[0]} joins {ends[bad[0]].tolist()}, but vertices are whole numbers from 0 "
            f"to {limit - 1}."
        )
    if len(bad := np.flatnonzero(~((values >= 0) & (values < _LARGEST_WEIGHT)))):
        raise InputError(f"Edge {bad[0]} has weight {values[bad[0]]}. {_WEIGHTS_RULE}")
    n_vertices = int(ends.max(initial=-1)) + 1 if n_vertices is None else n_vertices
    rows, columns = ends.T.astype(np.int32)
    return symmetrize(Partition.whole(n_vertices), rows, columns, values)


def check_weights(given: Matrix) -> sparse.csr_array:
    """A CSR of finite, non-negative weights. It may share memory with the `given` matrix."""
    matrix = given if isinstance(given, sparse.sparray | sparse.spmatrix) else np.asarray(given)
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"An adjacency is a matrix of real weights; got {matrix.dtype} of shape {matrix.shape}."
        )
    if matrix.dtype == np.float16:  # SciPy has no such sparse type.
        matrix = matrix.astype(np.float32)
    try:  # SciPy's conversions, like our kernels, follow the indices unchecked.
        if hasattr(matrix, "check_format"):
            copy.copy(matrix).check_format(full_check=True)
        elif sparse.issparse(matrix):
            matrix = sparse.coo_array(matrix)
    except ValueError as error:
        raise InputError(f"The adjacency is no valid sparse matrix: {error}.") from None
    weights = sparse.csr_array(matrix)
    if weights.nnz and not 0 <= weights.data.min() <= float(weights.data.max()) < _LARGEST_WEIGHT:
        entry = np.argmax(~((weights.data >= 0) & (weights.data.astype(float) < _LARGEST_WEIGHT)))
        row = np.searchsorted(weights.indptr, entry, side="right") - 1
        raise InputError(
            f"The adjacency holds {weights.data[entry]} in row {row}, column "
            f"{weights.indices[entry]}. {_WEIGHTS_RULE}"
        )
    return weights.astype(np.float32, copy=False)


def check_adjacency(matrix: Matrix) -> tuple[sparse.csr_array, bool]:
    """A symmetric adjacency without self-loops, and whether `matrix` was directed."""
    adjacency = check_weights(matrix)
    n_vertices = adjacency.shape[0]
    if adjacency.shape[1] != n_vertices:
        raise InputError(
            f"An adjacency must be square; got shape {adjacency.shape}. For an edge list, call "
            "adjacency_from_edges first."
        )
    if (loops := adjacency.diagonal()).any() or not adjacency.data.all():
        adjacency = adjacency - sparse.diags_array(loops)  # The difference stores no zeros.
    # A matrix that acts on a random vector as its transpose does is symmetric.
    probe = np.random.default_rng(0).random(n_vertices)
    directed = not np.allclose(adjacency @ probe, probe @ adjacency, rtol=1e-6, atol=0)
    if directed:
        warnings.warn(
            "The adjacency is directed. It was made symmetric, each edge taking the larger of "
            "its two weights.",
            stacklevel=3,
        )
        adjacency = with_transpose(Partition.whole(n_vertices), adjacency, "max")
    return adjacency, directed


def encode_labels(y: np.ndarray, unlabeled: Hashable) -> tuple[np.ndarray, Labels]:
    """The sorted classes, and the labels by row number. There must be two classes or more."""
    rows = np.flatnonzero(is_labelled(y, unlabeled))
    if len(rows) == 0:
        raise InputError("No sample has a label. Label at least one sample of each class.")
    given = y[rows]
    if given.dtype == object:
        given = pd.Series(given).infer_objects().to_numpy()
        if given.dtype == object and not all(isinstance(label, str) for label in given):
            raise InputError("Unknown label type: labels must be all numbers or all text.")
    if given.dtype.kind == "f" and not (np.isfinite(given) & (given == given.round())).all():
        raise InputError("Unknown label type: continuous. Labels name classes, not quantities.")
    classes, class_index = np.unique(given, return_inverse=True)
    if len(classes) == 1:
        hint = (
            f" If {unlabeled!r} is a class too, pass unlabeled=None." if len(rows) < len(y) else ""
        )
        raise InputError(
            f"All labels are of one class, {classes.tolist()[0]!r}. Label at least one sample of "
            f"each class.{hint}"
        )
    return classes, Labels(rows, class_index, len(classes))


def is_labelled(y: np.ndarray, unlabeled: Hashable) -> np.ndarray:
    """Whether each entry is a label, rather than the `unlabeled` mark, NaN, None or empty text."""
    marks = [] if unlabeled is None else [unlabeled]
    if y.dtype.kind in "OUT":
        # NumPy turns a mark that stands in a list of strings into text.
        marks += ["", *map(str, marks)]
    entries = pd.Series(y)
    return ~(entries.isna() | entries.isin(marks)).to_numpy()
