"""Nearest neighbours as users call for them."""

import logging
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import config_context

from distsparse.errors import InputError
from distsparse.estimators.validation import as_samples, check_count
from distsparse.neighbors import cells
from distsparse.neighbors.exact import OVERFLOW, TREE_DIMENSIONS, in_order, ranked
from distsparse.neighbors.index import LARGEST, NeighborIndex
from distsparse.samples.blocks import dense, read_flat
from distsparse.samples.partition import Partition
from distsparse.samples.types import Samples
from distsparse.settings import Seed, seed_of

logger = logging.getLogger("distsparse")

_EXACT_UP_TO = 30_000
_MOST_SWELLING = 32  # Sparse samples are made dense if that takes at most so many times the values.
_AIMED_RECALL = 0.994  # So that the true recall, which a sample only estimates, is 0.99 or more.


def nearest_neighbors(
    X: ArrayLike | Samples,
    k: int,
    *,
    exact: bool | None = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's `k` nearest others by Euclidean distance, nearest first.

    Parameters
    ----------
    X : array of shape (samples, features)
        Dense or sparse.
    k
        The number of neighbours.
    exact
        By default the search is exact up to 30,000 samples, and for any number of samples with at
        most 7 features or very few non-zeros. Otherwise it finds 99% of the true neighbours, and
        logs the share that it measured.
    n_jobs
        Threads. None uses all cores.
    random_state
        The seed, or generator, of an approximate search.

    Returns
    -------
    indices, distances :
        Each (samples, k). Distances are exact in either case.

    Examples
    --------
    >>> from distsparse import nearest_neighbors
    >>> indices, distances = nearest_neighbors([[0, 0], [3, 4], [3, 5]], 1)
    >>> indices.tolist(), distances.tolist()
    ([[1], [2], [1]], [[5.0], [1.0], [1.0]])
    """
    samples = read_flat(as_samples(X), slice(None))
    n_samples = samples.shape[0]
    check_count("k", k)
    if k >= n_samples:
        raise InputError(f"k is {k}, but each of {n_samples} samples has {n_samples - 1} others.")
    if max(float(samples.max()), -float(samples.min())) > LARGEST:
        raise InputError(OVERFLOW)
    # The size of a sparse array counts only what it stores.
    if math.prod(samples.shape) > _MOST_SWELLING * samples.size:
        return _among_sparse(samples.astype(np.float64), k)
    points = np.ascontiguousarray(dense(samples), np.result_type(samples.dtype, np.float32))
    if exact is None:
        exact = len(points) <= _EXACT_UP_TO
    index = NeighborIndex(points)
    if exact or points.shape[1] <= TREE_DIMENSIONS:
        ids, squared = index.nearest_others(k, n_jobs)
    else:
        whole = Partition.whole(len(points), n_jobs)
        found = cells.search(whole, index.rough, k, _AIMED_RECALL, seed_of(random_state))
        if found.recall < 1:
            logger.info("Approximate neighbours, with a recall of %.3f on a sample.", found.recall)
        ids, squared = ranked(points, points, found.ids, n_jobs)
    return ids.astype(np.intp), np.sqrt(squared)


def _among_sparse(samples: sparse.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """An exact search by sparse products, whose memory follows the non-zeros."""
    from sklearn.neighbors import NearestNeighbors  # Seldom needed, and slow to import.

    used, columns = np.unique(samples.indices, return_inverse=True)
    entries = (samples.data, columns.astype(samples.indptr.dtype), samples.indptr)
    samples = sparse.csr_array(entries, (samples.shape[0], max(len(used), 1)))
    with config_context(working_memory=64):
        ids = NearestNeighbors(algorithm="brute").fit(samples).kneighbors(None, k, False)
    squared = np.array([((samples - samples[each]) ** 2).sum(axis=1) for each in ids.T]).T
    ids, squared = in_order(ids, squared)
    return ids, np.sqrt(squared)
