"""Choosing how signals are filled, viewed and shifted, by coding each without its own atoms.

No one radius serves. An outline may start anywhere, so all its shifts are alike, while the time of
a step in a control chart is what tells its class.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from distsparse.coding.atoms import Atoms
from distsparse.coding.training import Training
from distsparse.coding.tuning import (
    FEWEST_PROBES,
    clearly_helps,
    draw_rows,
    plain_settings,
    size_changes,
    soft_errors,
)
from distsparse.deciding.ridge import Ridge
from distsparse.features.catalogue import conversions, preparations
from distsparse.features.chain import Chain, FitData
from distsparse.features.reductions import Settled, fit_features
from distsparse.features.shifts import Radius
from distsparse.features.steps.convolutions import signal_patterns
from distsparse.features.steps.signals import Balance
from distsparse.samples.blocks import width_of

_SHARES = (0.0, 0.03, 0.1, 0.25)  # Of the length: the radii that are tried, besides all shifts.
_USUAL_SHARE = 0.1
# Shifts are taken in steps, so that a signal has no more than these. Neighbouring shifts of a long
# signal hardly differ, and many signals stand in for one another's shifts.
_MOST_SHIFTS, _FEWEST_SHIFTS, _MOST_ATOMS = 256, 3, 100_000
_SAMPLES, _FEWEST_SAMPLES, _SAMPLE_VALUES = 200, 40, 2**17  # The search runs on so many.
_FILLED_SAMPLES, _FILLED_FILTERS = 400, 400
_SLIVER = 0.25  # Of one error. A change must gain more.


def choose_filling(data: FitData, classes: np.ndarray) -> Chain:
    """Nothing for whole signals. Padded ones are stretched if their patterns then tell more."""
    ways, rows = conversions(data), draw_rows(classes, _FILLED_SAMPLES, data.seed)
    if len(ways) == 1 or len(_probes(classes[rows])) < FEWEST_PROBES:
        return ways[0]
    drawn, indicators = data.among(rows), np.eye(classes.max() + 1)[classes[rows]]

    def misses(way: Chain) -> float:
        filled = drawn.after(*way.fit(drawn).steps).held()
        patterns = signal_patterns(filled, _FILLED_FILTERS) or Chain()
        _, scores = Ridge().fit(patterns.transform(filled.samples), indicators, data.seed)
        return np.square(scores - indicators).sum()

    return min(ways, key=misses)


def choose_for_signals(
    start: Training, given: Settled, atoms_of: Callable[[Training], Atoms], n_jobs: int | None
) -> Settled:
    """The features, the shifts and the penalty, as far as they are not `given`."""
    (length,), width, seed = start.shape, width_of(start.numbers), given["random_state"]
    data = FitData(start.numbers, start.classes, start.shape, seed)
    size = min(max(_SAMPLE_VALUES // width, _FEWEST_SAMPLES), _SAMPLES)
    drawn = data.among(rows := draw_rows(start.classes, size, seed))
    part = replace(start, numbers=drawn.samples, classes=start.classes[rows])
    probes, known = _probes(part.classes), dict[tuple, np.ndarray]()

    def losses(settings: Settled) -> np.ndarray:
        if (key := tuple(settings.items())) not in known:
            chain = fit_features(drawn, settings)
            atoms = atoms_of(replace(part, chain=chain, settings=dict(settings)))
            verdict = atoms.explain(chain.transform(part.numbers[probes]), n_jobs, left_out=probes)
            known[key] = soft_errors(verdict.residual, part.classes[probes])
        return known[key]

    def shifted(radius: Radius) -> dict[str, object]:
        if "shifts" in given:
            return {}
        step = shift_step(radius, length, len(start.classes))
        return {"shifts": radius, "shift_step": step}

    def best_of(first: dict[str, object], changes: list[dict[str, object]]) -> dict[str, object]:
        other = min((first | change for change in changes), key=lambda each: losses(each).sum())
        return other if losses(other).sum() < losses(first).sum() - _SLIVER else first

    best = plain_settings(width, "auto") | {"constraint": "affine"}
    best |= {Balance.name: Balance().suits(data), **shifted(math.ceil(_USUAL_SHARE * length))}
    best |= given
    if len(probes) < FEWEST_PROBES:
        return best
    radii = [*(shifted(math.ceil(share * length)) for share in _SHARES), shifted("all")]
    best = best_of(best, radii)
    for step in (step for step in preparations(data) if step.tuned):
        if (other := best_of(best, [{step.name: not best[step.name]}])) is not best:
            best = best_of(other, radii)
    for name, value in size_changes(width):
        if name not in given and clearly_helps(losses(best) - losses(best | {name: value})):
            best = best | {name: value}
    return best


def shift_step(radius: Radius, length: int, n_signals: int) -> int:
    """The least step between shifts at which the dictionary stays small."""
    most = min(max(_MOST_ATOMS // n_signals, _FEWEST_SHIFTS), _MOST_SHIFTS)
    if radius == "all":
        return math.ceil(length / most)
    return radius // ((most - 1) // 2 + 1) + 1


def _probes(classes: np.ndarray) -> np.ndarray:
    """The samples whose class has another."""
    return np.flatnonzero(np.bincount(classes)[classes] > 1)
