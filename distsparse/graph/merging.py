"""One step of coarsening: each vertex merges with the neighbour that it is most firmly linked to.

No choice depends on the order of a row's entries or on the partitioning, so every partitioning
finds the same groups.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from distsparse.kernels.compiled import kernel
from distsparse.samples.partition import Partition

_JUMPS = 4  # A chain of up to 2⁴ links becomes one group. A longer one is left in pieces.


@dataclass(frozen=True)
class Level:
    """The own rows of a graph, and the `mass` of each: the summed degrees that it stands for."""

    partition: Partition
    adjacency: sparse.csr_array
    mass: np.ndarray

    def strongest_links(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each own vertex's partner, and their link's weight over the root of their masses.

        A vertex that has no link, but to the `kept` ones, is its own partner at strength 0.
        """
        partition = self.partition
        scale = np.power(self.mass, -0.5, np.zeros_like(self.mass), where=self.mass > 0)
        scale[kept[partition.owns(kept)] - partition.start] = 0
        return _strongest(*self._edges(), self._by_id(scale.astype(np.float32)), partition.start)

    def merged(self, groups: Partition, group: np.ndarray) -> Level:
        """The level whose vertices are the groups, and whose edges sum those between two."""
        group_of_id, stays = self._by_id(group), groups.owns(group)
        away = self.adjacency[~stays]
        hosts, *guests = groups.route(
            np.repeat(group[~stays], np.diff(away.indptr)),
            group_of_id[away.indices],
            away.data.astype(np.float32, copy=False),
        )
        first_guest, order = _by_group(groups, hosts)
        first_member, members = _by_group(groups, group[stays])
        weights, columns, starts = _add_rows(
            (*self._edges(), first_member, np.flatnonzero(stays)[members]),
            (first_guest, *(each[order] for each in guests)),
            group_of_id,
            groups.start,
            groups.n_vertices,
        )
        starts = starts.astype(sparse.get_index_dtype(maxval=len(columns)))
        shape = (groups.n_owned, groups.n_vertices)
        adjacency = sparse.csr_array((weights, columns, starts), shape)
        return Level(groups, adjacency, group_sums(groups, group, self.mass))

    def _edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return (
            self.adjacency.indptr.astype(np.int64, copy=False),
            self.adjacency.indices.astype(np.int32, copy=False),
            self.adjacency.data.astype(np.float32, copy=False),
        )

    def _by_id(self, values: np.ndarray) -> np.ndarray:
        """An array over all vertices, which has the `values` of the own ones and their halo."""
        partition = self.partition
        halo = partition.others_among(self.adjacency.indices)
        by_id = np.zeros(partition.n_vertices, values.dtype)
        by_id[partition.start : partition.stop], by_id[halo] = values, partition.fetch(values, halo)
        return by_id


def find_groups(
    partition: Partition, partner: np.ndarray, strength: np.ndarray, n_links: int
) -> tuple[Partition, np.ndarray]:
    """Merge along the `n_links` strongest links: the groups' partition, and each vertex's group."""
    ids = np.arange(partition.start, partition.stop, dtype=np.int32)
    # The links make trees, each with one pair of mutual partners. The first of these is its root.
    is_root = (partition.fetch(partner, partner) == ids) & (ids <= partner)
    strength = np.where(is_root, np.float32(0), strength)
    root = np.where(strength > threshold_for(partition, strength, n_links), partner, ids)
    for _ in range(_JUMPS):
        root = partition.fetch(root, root)
    leads = np.zeros(partition.n_owned, bool)
    leads[partition.route(root)[0] - partition.start] = True
    groups = partition.resized(int(np.count_nonzero(leads)))
    return groups, partition.fetch(np.cumsum(leads, dtype=np.int32) + (groups.start - 1), root)


def group_sums(groups: Partition, group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each own group, the sum of its members' `values`."""
    group, values = groups.route(group, values)
    return np.bincount(group - groups.start, values, groups.n_owned).astype(float, copy=False)


def threshold_for(partition: Partition, values: np.ndarray, count: int) -> float:
    """The least float32 that at most `count` of all partitions' non-negative `values` exceed."""
    bits, threshold = np.sort(values.view(np.int32)), 0
    for shift in (24, 16, 8, 0):  # Such floats are in the order of their bits: find byte by byte.
        tried = threshold + (np.arange(1, 257) << shift) - 1
        above = partition.reduce(len(bits) - np.searchsorted(bits, tried, "right"))
        threshold += int(np.argmax(above <= count)) << shift
    return np.int32(threshold).view(np.float32).item()


def _by_group(groups: Partition, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each own group starts in the order that sorts `group`, and that order."""
    sizes = np.bincount(group - groups.start + 1, minlength=groups.n_owned + 1)
    return np.cumsum(sizes), np.argsort(group)


@kernel
def _strongest(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, scale: np.ndarray, first_id: int
) -> tuple[np.ndarray, np.ndarray]:
    n_owned = len(starts) - 1
    partner, strength = np.empty(n_owned, np.int32), np.empty(n_owned, np.float32)
    for row in range(n_owned):
        best, most = first_id + row, np.float32(0)
        for entry in range(starts[row], starts[row + 1]):
            other = columns[np.uint64(entry)]
            pull = weights[np.uint64(entry)] * scale[np.uint32(other)]
            if pull > most or (pull == most > 0 and other < best):
                best, most = other, pull
        strength[row] = most * scale[first_id + row]
        partner[row] = best if strength[row] > 0 else first_id + row
    return partner, strength


@kernel
def _add_rows(
    own: tuple[np.ndarray, ...],
    guests: tuple[np.ndarray, ...],
    group_of_id: np.ndarray,
    first_group: int,
    n_groups: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum each group's entries by the group that they lead to, and drop those within it.

    They are the rows of its `own` members, and the entries that other partitions sent as `guests`.
    """
    starts, columns, weights, first_member, members = own
    first_guest, guest_groups, guest_weights = guests
    most = len(columns) + len(guest_groups) + 1  # Memory that is never written costs nothing.
    new_columns, new_weights = np.empty(most, np.int32), np.empty(most, np.float32)
    new_starts, end = np.zeros(len(first_member), np.int64), 0
    sums = np.zeros(n_groups)  # In float64, the order of the terms leaves no trace in float32.
    for row in range(len(first_member) - 1):
        sums[first_group + row] = 1  # As if it were listed already.
        for member in members[first_member[row] : first_member[row + 1]]:
            for entry in range(starts[member], starts[member + 1]):
                theirs = group_of_id[np.uint32(columns[np.uint64(entry)])]
                end = _add(sums, new_columns, end, theirs, weights[np.uint64(entry)])
        for entry in range(first_guest[row], first_guest[row + 1]):
            end = _add(sums, new_columns, end, guest_groups[entry], guest_weights[entry])
        for entry in range(new_starts[row], end):
            theirs = np.uint32(new_columns[np.uint64(entry)])
            new_weights[np.uint64(entry)], sums[theirs] = sums[theirs], 0
        new_starts[row + 1], sums[first_group + row] = end, 0
    return new_weights[:end], new_columns[:end], new_starts


@kernel
def _add(sums: np.ndarray, listed: np.ndarray, end: int, group: int, weight: float) -> int:
    """Add to a group's sum, and list the group if this is its first weight. Return the new end."""
    before = sums[np.uint32(group)]
    listed[np.uint64(end)], sums[np.uint32(group)] = group, before + weight
    return end + ((before == 0) & (weight > 0))
