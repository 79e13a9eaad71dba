"""Nearest neighbours as users call for them."""

import logging

import numpy as np
from numpy.typing import ArrayLike

from distsparse.errors import InputError
from distsparse.estimators.validation import as_samples, check_count
from distsparse.neighbors import cells
from distsparse.neighbors.exact import TREE_DIMENSIONS, ranked
from distsparse.neighbors.index import NeighborIndex
from distsparse.samples.blocks import dense, read_flat
from distsparse.samples.partition import Partition
from distsparse.samples.types import Samples
from distsparse.settings import Seed, seed_of

logger = logging.getLogger("distsparse")

_EXACT_UP_TO = 30_000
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
    X : (samples, features)
    exact : by default the search is exact up to 30,000 samples, and for any number of samples
        with at most 7 features. Otherwise it finds 99% of the true neighbours, and logs the
        share that it measured.
    n_jobs : threads. None uses all cores.
    random_state : the seed, or generator, of an approximate search.

    Returns
    -------
    indices, distances : each (samples, k). Distances are exact in either case.

    Examples
    --------
    >>> from distsparse import nearest_neighbors
    >>> indices, distances = nearest_neighbors([[0, 0], [3, 4], [3, 5]], 1)
    >>> indices.tolist(), distances.tolist()
    ([[1], [2], [1]], [[5.0], [1.0], [1.0]])
    """
    samples = dense(read_flat(as_samples(X), slice(None)))
    points = np.ascontiguousarray(samples, np.result_type(samples.dtype, np.float32))
    check_count("k", k)
    if k >= len(points):
        raise InputError(
            f"k is {k}, but each of {len(points)} samples has {len(points) - 1} others."
        )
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
