"""The compiled step of the ℓ1 solver: a dual active-set method on each query's working set.

At penalty λ the residual θ is the point nearest the target with |atom · θ| ≤ λ for every atom, and
the coefficients are that projection's multipliers. Following Goldfarb and Idnani, the most violated
atom enters until it is tight, and any atom whose coefficient reaches zero on the way leaves. An
atom that depends on the active ones is just such a pivot, so duplicates and ties need no care.

Each group's sum is one more coordinate, in which the group's atoms have the group's weight.
Active atoms are held with the sign that makes their coefficient positive.
"""

from typing import NamedTuple

import numpy as np

from distsparse.coding.dictionaries.shortlists import TIGHT
from distsparse.coding.l1 import basis as factors
from distsparse.coding.l1.basis import LANES, add_multiple, close_gap, squared_length
from distsparse.kernels import simd
from distsparse.kernels.compiled import kernel

# The penalty falls by a factor at a time, which saves most of the pivots. The long codes of
# equality problems need the gentler descent.
_DESCENT, _GENTLE_DESCENT = 2.5, 1.5
_MAX_STAGES = 12  # Of descent in one round: further on, the working set says too little.
_QUIET = 2  # A stage that admits more atoms than this is not the last of an equality problem.
_DEPENDENT = 1e-24  # An atom with less than this share of its square outside the basis is in it.
_FEASIBLE = 1e-11  # The relative misfit at which an equality holds.


class Slots(NamedTuple):
    """The state of the queries in flight, one to a slot."""

    targets: np.ndarray  # (slots, width) the query, then its weighted sums
    weights: np.ndarray  # (slots, groups)
    points: np.ndarray  # (slots, stride) the residual, then the active atoms' magnitudes
    bases: np.ndarray  # (slots, capacity, stride)
    sizes: np.ndarray  # (slots,) how many atoms are active
    atoms: np.ndarray  # (slots, capacity) their indices, then -1
    signs: np.ndarray  # (slots, capacity)
    levels: np.ndarray  # (slots,) the penalty that the descent has reached
    arrived: np.ndarray  # (slots,) whether the real problem is solved on the working set
    moved: np.ndarray  # (slots,) whether the last round admitted an atom or lowered the penalty
    coefficients: np.ndarray  # (slots, capacity) the answer so far
    misfits: np.ndarray  # (slots,) ‖query − coefficients · atoms‖²


class Scratch(NamedTuple):
    """One query's working set, and vectors that every query reuses."""

    rows: np.ndarray  # (members, width) the atoms, active ones first
    members: np.ndarray  # (capacity,) each active atom's row
    watched: np.ndarray  # (members,) rows that were violated when last seen
    products: np.ndarray  # (members,) of the watched rows with the residual
    direction: np.ndarray  # (stride,)
    freed: np.ndarray  # (stride,)
    slack: np.ndarray  # (capacity,)


class _Query(NamedTuple):
    target: np.ndarray
    point: np.ndarray
    basis: np.ndarray
    signs: np.ndarray
    n_features: int
    rank: int  # No more atoms than this can be independent.


@kernel
def advance(
    slots: Slots,
    scratch: Scratch,
    live: np.ndarray,
    working_sets: np.ndarray,
    pool: np.ndarray,
    pool_groups: np.ndarray,
    pool_rows: np.ndarray,
    largest: np.ndarray,
    penalty: float,
    budget: int,
) -> None:
    """Take each live slot towards `penalty` on its working set, for about `budget` pivots.

    A working set lists the slot's active atoms and then candidates, with -1 for gaps. The atoms
    themselves are `pool[pool_rows]`, and `largest` is the best score in the whole dictionary.
    """
    n_features, n_groups = pool.shape[1], slots.weights.shape[1]
    rows = scratch.rows
    for entry, slot in enumerate(live):
        n_members = 0
        for place in range(working_sets.shape[1]):
            if working_sets[entry, place] < 0:
                continue
            source = pool_rows[entry, place]
            working_sets[entry, n_members] = working_sets[entry, place]
            for feature in range(n_features):
                rows[n_members, feature] = pool[source, feature]
            for group in range(n_groups):
                is_own = group == pool_groups[source]
                rows[n_members, n_features + group] = is_own * slots.weights[slot, group]
            n_members += 1
        _descend(slots, slot, scratch, n_members, n_features, largest[entry], penalty, budget)
        for place in range(slots.atoms.shape[1]):
            is_active = place < slots.sizes[slot]
            slots.atoms[slot, place] = (
                working_sets[entry, scratch.members[place]] if is_active else -1
            )


@kernel
def _descend(
    slots: Slots,
    slot: int,
    scratch: Scratch,
    n_members: int,
    n_features: int,
    largest: float,
    penalty: float,
    budget: int,
) -> None:
    rank = min(n_features + slots.weights.shape[1], slots.atoms.shape[1] - LANES)
    query = _Query(
        slots.targets[slot],
        slots.points[slot],
        slots.bases[slot],
        slots.signs[slot],
        n_features,
        rank,
    )
    size, level, arrived, pivots = slots.sizes[slot], slots.levels[slot], slots.arrived[slot], 0
    for place in range(size):
        scratch.members[place] = place
    descent = _DESCENT if penalty > 0 else _GENTLE_DESCENT
    if not arrived:
        level = min(level * descent, largest)

    for _ in range(_MAX_STAGES):
        if not arrived:
            level = max(level / descent, penalty)
        size = _settle(query, scratch, size, level)
        size, admitted = _admit_violators(query, scratch, size, n_members, level)
        pivots += admitted
        if penalty > 0:
            arrived = level == penalty
        elif arrived or admitted <= _QUIET:
            arrived = _reaches_zero(query, scratch, size)
        if arrived or pivots >= budget:
            break
    if arrived and penalty > 0:  # Pivots on heavy sums round more than a certificate allows.
        size = _settle(query, scratch, size, level)

    slots.moved[slot] = pivots > 0 or level != slots.levels[slot]
    slots.sizes[slot], slots.levels[slot], slots.arrived[slot] = size, level, arrived
    coefficients, width = slots.coefficients[slot], len(query.target)
    onwards = arrived and penalty == 0
    for place in range(size):
        magnitude = query.point[width + place] - onwards * scratch.direction[width + place]
        coefficients[place] = query.signs[place] * magnitude
    slots.misfits[slot] = _close_sums(query, scratch, size, coefficients, slots.weights[slot])


@kernel
def _aim(query: _Query, scratch: Scratch, size: int, level: float) -> None:
    """Set the direction such that `point − direction` is the optimum on the active atoms.

    This is a Newton step from the atoms themselves, so it also corrects any drift of the basis.
    """
    width, direction = len(query.target), scratch.direction
    for column in range(len(direction)):
        direction[column] = query.point[column] - query.target[column] if column < width else 0.0
    _correlate(scratch, scratch.members, size, query.point)
    for place in range(len(scratch.slack)):
        scratch.slack[place] = 0.0
    for place in range(size):
        sign = query.signs[place]
        scratch.slack[place] = level - sign * scratch.products[place]
        start = scratch.members[place] * width
        add_multiple(direction, sign * query.point[width + place], scratch.rows, start, width)
    factors.project(query.basis, size, width, direction, scratch.slack, size > 0)


@kernel
def _settle(query: _Query, scratch: Scratch, size: int, level: float) -> int:
    """Move to the optimum on the active atoms at `level`, less those that reach zero on the way."""
    width, direction = len(query.target), scratch.direction
    _aim(query, scratch, size, level)
    while True:
        step, leaving = _step(query, direction, size, 1.0)
        if leaving < 0:
            return size
        add_multiple(direction, -step, direction, 0, width + size)
        size = _drop(query, scratch, size, leaving)


@kernel
def _reaches_zero(query: _Query, scratch: Scratch, size: int) -> bool:
    """Whether the active atoms, with their signs, solve the equality problem."""
    _aim(query, scratch, size, 0.0)
    width, point, direction = len(query.target), query.point, scratch.direction
    misfit = total = wrong = 0.0
    for column in range(width):
        misfit += (point[column] - direction[column]) ** 2
    for column in range(width, width + size):
        total += point[column]
        wrong += max(direction[column] - point[column], 0.0)
    return misfit <= _FEASIBLE**2 * squared_length(query.target, width) and wrong <= TIGHT * total


@kernel
def _admit_violators(
    query: _Query, scratch: Scratch, size: int, n_members: int, level: float
) -> tuple[int, int]:
    """Solve on the working set. Between full passes, only violated atoms are looked at again."""
    watched, products = scratch.watched, scratch.products
    bound, n_watched, admitted = level * (1 + TIGHT / 2), 0, 0
    while admitted < 4 * n_members:
        full_pass = n_watched == 0
        if full_pass:
            for member in range(n_members):
                watched[member] = member
            for place in range(size):
                watched[scratch.members[place]] = -1
            for member in range(n_members):
                watched[n_watched] = watched[member]
                n_watched += watched[member] >= 0
        _correlate(scratch, watched, n_watched, query.point)

        kept, worst, worst_product = 0, 0, 0.0
        for entry in range(n_watched):
            product = products[entry]
            if abs(product) > abs(worst_product):
                worst, worst_product = kept, product
            watched[kept] = watched[entry]
            kept += abs(product) > bound
        if kept == 0 and full_pass:
            break
        n_watched = max(kept - 1, 0)
        if kept:
            member, watched[worst] = watched[worst], watched[kept - 1]
            size = _admit(query, scratch, size, member, worst_product, level)
            admitted += 1
    return size, admitted


@kernel
def _admit(
    query: _Query, scratch: Scratch, size: int, member: int, product: float, level: float
) -> int:
    """Raise one violated atom's coefficient from zero until the atom is tight."""
    width, direction = len(query.target), scratch.direction
    sign, violation, magnitude = np.sign(product), abs(product) - level, 0.0
    for column in range(0, len(direction), LANES):
        simd.store(direction, column, simd.splat(0.0, LANES))
    add_multiple(direction, sign, scratch.rows, member * width, width)
    negligible = 0.0
    for feature in range(query.n_features):
        negligible += _DEPENDENT * direction[feature] ** 2
    factors.orthogonalise(query.basis, size, width, direction)

    while True:
        outside = squared_length(direction, width)
        independent = outside > negligible and size < query.rank
        step, leaving = _step(
            query, direction, size, violation / outside if independent else np.inf
        )
        if leaving < 0:
            break
        magnitude += step
        violation = max(violation - step * outside, 0.0)
        size = _drop(query, scratch, size, leaving)
    if not independent:  # Only rounding can violate such an atom.
        return size
    factors.append(query.basis, size, width, direction, np.sqrt(outside))
    query.point[width + size], query.signs[size] = magnitude + step, sign
    scratch.members[size] = member
    return size + 1


@kernel
def _step(query: _Query, direction: np.ndarray, size: int, limit: float) -> tuple[float, int]:
    """Move against `direction` by `limit`, or until the coefficient whose place it returns is 0."""
    width, point = len(query.target), query.point
    step, leaving = limit, -1
    for first in range(width, width + size, LANES):
        rates, magnitudes = simd.load(direction, first, LANES), simd.load(point, first, LANES)
        lanes = simd.greater_bits(simd.splat(step, LANES) * rates, magnitudes)
        while lanes:
            column = first + simd.lowest_bit(lanes)
            lanes &= lanes - 1
            if direction[column] > 0 and step * direction[column] > point[column]:
                step, leaving = max(point[column], 0.0) / direction[column], column - width
    if step < np.inf:
        add_multiple(point, -step, direction, 0, width + size)
    return step, leaving


@kernel
def _drop(query: _Query, scratch: Scratch, size: int, place: int) -> int:
    """Release an active atom, and turn the direction so that it does without."""
    width, direction, freed = len(query.target), scratch.direction, scratch.freed
    column = width + place
    factors.remove(query.basis, size, width, place, freed)
    add_multiple(direction, -direction[column] / freed[column], freed, 0, width + size)
    close_gap(direction, column, width + size)
    close_gap(query.point, column, width + size)
    close_gap(query.signs, place, size)
    close_gap(scratch.members, place, size)
    return size - 1


@kernel
def _correlate(scratch: Scratch, members: np.ndarray, count: int, residual: np.ndarray) -> None:
    """Set the products of the first `count` of `members` with `residual`."""
    width, products, last = scratch.rows.shape[1], scratch.products, count - 1
    for at in range(0, count, 4):
        starts = (
            members[at] * width,
            members[min(at + 1, last)] * width,
            members[min(at + 2, last)] * width,
            members[min(at + 3, last)] * width,
        )
        found = factors.dot_four(scratch.rows, starts, residual, width)
        products[at], products[at + 1], products[at + 2], products[at + 3] = found


@kernel
def _close_sums(
    query: _Query, scratch: Scratch, size: int, coefficients: np.ndarray, weights: np.ndarray
) -> float:
    """Give what each sum still lacks to its group's first atom, and return the misfit."""
    width, n_features, misfit = len(query.target), query.n_features, scratch.freed
    for column in range(width):
        misfit[column] = query.target[column]
    for place in range(size):
        add_multiple(
            misfit, -coefficients[place], scratch.rows, scratch.members[place] * width, width
        )
    for place in range(size):
        member = scratch.members[place]
        for group, weight in enumerate(weights):
            if scratch.rows[member, n_features + group] != 0 and misfit[n_features + group] != 0:
                lack = misfit[n_features + group] / weight
                coefficients[place] += lack
                add_multiple(misfit, -lack, scratch.rows, member * width, width)
                misfit[n_features + group] = 0.0
    # A sum that no active atom can mend stays in the misfit, at its weight.
    return squared_length(misfit, width)
