"""Comparing points with all candidates, and the running lists from which every search is built."""

import numpy as np

from distsparse.errors import InputError
from distsparse.kernels.compiled import kernel
from distsparse.kernels.simd import greater_bits, load, lowest_bit, maximum, splat
from distsparse.kernels.threads import map_in_threads, spans, thread_count
from distsparse.neighbors import sieve
from distsparse.neighbors.lists import (
    empty_lists,
    farthest,
    ids_of,
    insert,
    merge_lists,
    squared_of,
)

TREE_DIMENSIONS = 7  # Up to here a k-d tree beats matrix products.
OVERFLOW = (
    "Some samples are so far from the others that their distances overflow. Look for fill values "
    "such as 1e308, and remove them."
)
_TILE = 768
_LANES = 16
_CACHED_BYTES = 2**19


class NearestLists:
    """For each of some queries, the `k` nearest candidates that it has been offered so far."""

    def __init__(self, n_queries: int, k: int) -> None:
        self._entries, self._k = empty_lists(n_queries, k), k
        self._products = np.zeros(0, np.float32)

    def offer(
        self,
        rows: np.ndarray,
        queries: np.ndarray,
        ids: np.ndarray,
        candidates: np.ndarray,
        mutual: bool = False,
    ) -> None:
        """Compare float32 `queries`, whose lists are `rows`, with `candidates` named `ids`.

        With `mutual`, lists and candidates are numbered alike and each side is offered the other.
        """
        rows, ids = (np.ascontiguousarray(each, np.int32) for each in (rows, ids))
        queries, candidates = (np.require(x, np.float32, ["C", "W"]) for x in (queries, candidates))
        if not sieve.is_worthwhile(queries):
            self._multiply(rows, queries, ids, candidates, mutual)
            return
        rounded = sieve.round_queries(queries)
        n_panels = max(min(_CACHED_BYTES // queries.shape[1], 2048) // sieve.PANEL, 1)
        for across in spans(len(ids), n_panels * sieve.PANEL):
            some = ids[across], candidates[across]
            tile = *some, sieve.round_candidates(some[1])
            n_done = sieve.sift(self._entries, self._k, rows, queries, rounded, *tile, mutual)
            if n_done < len(rows):
                self._multiply(rows[n_done:], queries[n_done:], *some, mutual)

    @property
    def entries(self) -> np.ndarray:
        """What another's `merge` takes."""
        return self._entries[:, 1 : self._k + 1]

    def merge(self, rows: np.ndarray, entries: np.ndarray) -> None:
        """Take in lists for the same queries that were made from other candidates."""
        entries = np.require(entries, None, ["C", "W"])
        merge_lists(self._entries, self._k, rows.astype(np.int32), entries)

    def in_order(self) -> tuple[np.ndarray, np.ndarray]:
        """Ids and squared distances, nearest first. A list that is not full ends in the id -1."""
        return ids_of(self.entries), squared_of(self.entries)

    def _multiply(
        self,
        rows: np.ndarray,
        queries: np.ndarray,
        ids: np.ndarray,
        candidates: np.ndarray,
        mutual: bool,
    ) -> None:
        size = min(len(rows), _TILE) * min(len(ids), _TILE) + _LANES
        if len(self._products) < size:
            self._products = np.zeros(size, np.float32)
        query_norms, candidate_norms = squared_norms(queries), squared_norms(candidates)
        for down in spans(len(rows), _TILE):
            for across in spans(len(ids), _TILE):
                left, right = queries[down], candidates[across]
                products = self._products[: len(left) * len(right)].reshape(len(left), -1)
                np.matmul(left, right.T, out=products)
                sides = (rows[down], query_norms[down], ids[across], candidate_norms[across])
                _select(self._products, *sides, mutual, self._entries, self._k)


def squared_norms(points: np.ndarray) -> np.ndarray:
    return np.vecdot(points, points)


def complete(ids: np.ndarray) -> np.ndarray:
    """Refuse lists that NaN or overflow left short. Kernels index with these `ids` unchecked."""
    if ids.min(initial=0) < 0:
        raise InputError(OVERFLOW)
    return ids


def closest(queries: np.ndarray, points: np.ndarray, k: int, n_jobs: int | None = 1) -> np.ndarray:
    """The rows of each query's `k` nearest points, nearest first, by float32 products alone."""

    def search(tile: slice) -> np.ndarray:
        lists = NearestLists(len(queries[tile]), k)
        lists.offer(
            np.arange(tile.stop - tile.start), queries[tile], np.arange(len(points)), points
        )
        return complete(lists.in_order()[0])

    found = map_in_threads(search, spans(len(queries), _TILE), n_jobs)
    return np.concatenate(found) if found else np.zeros((0, k), np.int32)


def ranked(
    queries: np.ndarray, points: np.ndarray, ids: np.ndarray, n_jobs: int | None = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's `ids` and squared distances from exact differences, nearest first."""
    squared = np.empty(ids.shape)
    map_in_threads(
        lambda tile: _measure(queries[tile], points, ids[tile], squared[tile]),
        spans(len(ids), _TILE),
        n_jobs,
    )
    return in_order(ids, squared)


def without_self(
    ids: np.ndarray, squared: np.ndarray, own_ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop each point from its sorted list, or the last entry if its copies crowded it out."""
    others = ids != own_ids[:, None]
    others[others.all(axis=1), -1] = False
    shape = (len(ids), ids.shape[1] - 1)
    return ids[others].reshape(shape), squared[others].reshape(shape)


def in_order(ids: np.ndarray, squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(squared, axis=1)
    return np.take_along_axis(ids, order, 1), np.take_along_axis(squared, order, 1)


def all_pairs(points: np.ndarray, k: int, n_jobs: int | None) -> np.ndarray:
    """The rows of each float32 point's `k` nearest, itself included.

    Every pair is multiplied once. Each thread takes some rows of the upper triangle.
    """
    ids, tiles = np.arange(len(points)), spans(len(points), _TILE)
    n_threads = min(thread_count(n_jobs), len(tiles))

    def search(thread: int) -> NearestLists:
        lists = NearestLists(len(points), k)
        for tile in tiles[thread::n_threads]:
            later = slice(tile.stop, None)
            lists.offer(ids[tile], points[tile], ids[tile], points[tile])
            lists.offer(ids[tile], points[tile], ids[later], points[later], mutual=True)
        return lists

    lists, *others = map_in_threads(search, range(n_threads), n_threads)
    for other in others:
        lists.merge(ids, other.entries)
    return complete(lists.in_order()[0])


@kernel
def _select(
    products: np.ndarray,
    rows: np.ndarray,
    query_norms: np.ndarray,
    candidates: np.ndarray,
    candidate_norms: np.ndarray,
    mutual: bool,
    entries: np.ndarray,
    k: int,
) -> None:
    """Turn a tile of products into distances, and keep the few that enter a list."""
    width = len(candidates)
    norms = np.empty(width + _LANES, np.float32)
    limits = np.empty(width + _LANES, np.float32)
    for column in range(width + _LANES):
        norms[column] = candidate_norms[column] if column < width else np.inf
        is_listed = mutual and column < width
        limits[column] = farthest(entries, candidates[column], k) if is_listed else -np.inf
    two = splat(np.float32(2), _LANES)
    for line, row in enumerate(rows):
        norm = query_norms[line]
        for first in range(0, width, _LANES):
            distances = splat(norm, _LANES) + load(norms, first, _LANES)
            distances -= two * load(products, line * width + first, _LANES)
            limit = maximum(splat(farthest(entries, row, k), _LANES), load(limits, first, _LANES))
            hits = greater_bits(limit, distances)
            while hits:
                column = first + lowest_bit(hits)
                hits &= hits - 1
                distance = norm + norms[column] - np.float32(2) * products[line * width + column]
                if distance < farthest(entries, row, k):
                    insert(entries, row, candidates[column], distance)
                if distance < limits[column]:
                    insert(entries, candidates[column], row, distance)
                    limits[column] = farthest(entries, candidates[column], k)


@kernel
def _measure(queries: np.ndarray, points: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(ids)):
        for entry in range(ids.shape[1]):
            other, total = ids[row, entry], 0.0
            for feature in range(points.shape[1]):
                difference = np.float64(queries[row, feature]) - points[other, feature]
                total += difference * difference
            out[row, entry] = total
