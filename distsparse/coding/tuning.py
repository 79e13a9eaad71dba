"""Choosing the features, penalty and shifts from the training data alone.

A setting is tried by coding training samples with their own atoms masked. Those samples are also
left out of the principal components: a whitened sample that helped to fit them looks far stranger
to the others than any query does.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import tee

import numpy as np
from scipy import linalg, special

from distsparse.coding.atoms import Atoms
from distsparse.coding.dictionaries.base import ArrayDictionary
from distsparse.coding.l1.solver import Coder
from distsparse.coding.verdicts import explain_codes
from distsparse.features.catalogue import STEPS, conversions, preparations
from distsparse.features.chain import Chain, FitData, presumed_first
from distsparse.features.moments import (
    Components,
    Moments,
    gram_matrix,
    moments,
    principal_components,
)
from distsparse.features.reductions import Settled, finish, linear_step, preparation
from distsparse.samples.blocks import dense, is_wide_sparse, read_flat, width_of
from distsparse.samples.types import Block

_PENALTY, _OTHER_PENALTIES = 0.05, (0.015, 0.2)
_COMPONENTS, _FEWER_COMPONENTS, _MORE_COMPONENTS = 100, 30, 300

_SAMPLES, _SAMPLE_VALUES = 2400, 2**25  # The search runs on at most so much of the training data.
_PER_CLASS = 8  # With many classes, it keeps this many of some rather than one of each.
_PROBES, FEWEST_PROBES = 600, 10
_FOLDS = 4
_SOFTNESS = 0.15  # Margins within about this of 0 count as part of an error.
_CLEAR = 2.0  # Standard errors by which a change must win.
_WORTH_HAVING = 3.0  # A change that would win by this many is seldom given up early.
_HEAT, _FEWEST_TO_GIVE_UP = 150, 100  # Probes.
_PIXELS_PER_SHIFT, _WIDEST_RADIUS = 28, 3
_SHIFT_TRIAL_PRODUCTS = 2.5e10  # A few tenths of a second.


def choose_conversion(data: FitData, classes: np.ndarray, n_jobs: int | None) -> Chain:
    """The first way to make numbers of the samples, unless another is clearly better."""
    best, *others = presumed_first(conversions(data))

    @cache
    def losses(conversion: Chain) -> np.ndarray:
        rows = _searched(data, classes)
        drawn = data.among(rows)
        numbers = drawn.after(*conversion.fit(drawn).steps).held()
        return held_out_losses(numbers, classes[rows], n_jobs)

    for other in others if np.bincount(classes).max() > 1 else ():
        best = other if clearly_helps(losses(best) - losses(other)) else best
    return best


def held_out_losses(numbers: FitData, classes: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Some samples' errors, from 0 to 1, before any tuning. The classes and seed decide which."""
    settings = plain_settings(width_of(numbers.samples), "auto") | {"robust": True}
    return _Trial(numbers, classes, n_jobs).losses(settings)


def leaves_room(losses: np.ndarray) -> bool:
    """Whether any change could clearly help, or these are too few to tell."""
    return len(losses) < FEWEST_PROBES or clearly_helps(losses)


def choose(data: FitData, classes: np.ndarray, given: Settled, n_jobs: int | None) -> Settled:
    """The features and penalty. Each choice not `given` is changed in turn if it clearly helps."""
    width, normalize = width_of(data.samples), given["normalize"]
    rows = _searched(data, classes)
    best, drawn = plain_settings(width, normalize), data.among(rows)
    if normalize is None:
        found = moments(_prepared(drawn, given).blocks)
        square = np.sum(found.variance + found.mean**2)
        return best | {"penalty": float(_PENALTY * (square or 1))} | dict(given)

    best, trial = best | dict(given), _Trial(drawn, classes[rows], n_jobs)
    if normalize == "auto" and not data.shape and "standardize" not in given:
        best["standardize"] = _has_mixed_units(_prepared(drawn, best))
    for name, value in _changes(drawn, best):
        if name not in given and sum(map(len, trial.folds)) >= FEWEST_PROBES:
            other = best | {name: value}
            best = other if trial.clearly_beats(other, best) else best
    return best


def shift_radius(atoms_for: Callable[[int], Atoms], n_jobs: int | None) -> int:
    """1, unless a few large images are clearly told apart better with wider shifts.

    One pixel of a large image is next to nothing. Wider shifts help if the images are not aligned,
    and do harm if they are. `atoms_for(radius)` gives the atoms with that radius.
    """
    plain = atoms_for(1)
    shifted, classes = plain.shifted, plain.classes
    shape, rows = shifted.shifts.shape, np.flatnonzero(np.bincount(classes)[classes] > 1)
    radius = min(min(shape) // _PIXELS_PER_SHIFT, _WIDEST_RADIUS) if len(shape) == 2 else 1
    products = (2 * radius + 1) ** 2 * len(classes) * width_of(shifted.samples) * shifted.n_features
    is_cheap = len(classes) <= _PROBES and products <= _SHIFT_TRIAL_PRODUCTS
    if radius < 2 or len(rows) < FEWEST_PROBES or not is_cheap:
        return 1
    probes = shifted.chain.transform(read_flat(shifted.samples, rows))
    narrow, wide = (
        soft_errors(atoms.explain(probes, n_jobs, left_out=rows).residual, classes[rows])
        for atoms in (plain, atoms_for(radius))
    )
    return radius if clearly_helps(narrow - wide) else 1


def untuned() -> dict[str, object]:
    """Every choice that is tuned, with nothing switched on."""
    steps = [step.name for step in STEPS if step.tuned and not step.converts]
    return {"penalty": 0.0, "n_components": None} | dict.fromkeys(
        ["standardize", "whiten", *steps], False
    )


def plain_settings(width: int, normalize: str | None) -> dict[str, object]:
    size = _COMPONENTS if normalize and width > _COMPONENTS else None
    return untuned() | {"penalty": _PENALTY, "n_components": size, "normalize": normalize}


def clearly_helps(gains: np.ndarray) -> bool:
    # The constant keeps many slivers of an error from adding up to evidence.
    return bool(gains.sum() > _CLEAR * np.sqrt(len(gains) * gains.var() + 0.25))


def is_hopeless(gains: np.ndarray, n_probes: int) -> bool:
    """Whether the first `gains` of so many fall clearly short of those of a change worth having."""
    if len(gains) < _FEWEST_TO_GIVE_UP:
        return False
    share = len(gains) / n_probes
    error = np.sqrt(n_probes * gains.var() + 0.25)
    return bool(gains.sum() / error < _WORTH_HAVING * share - _CLEAR * np.sqrt(share))


def _changes(data: FitData, plain: Settled) -> Iterator[tuple[str, object]]:
    """What to try, the changes with the largest effects first."""
    if plain["normalize"] == "auto":
        yield from ((step.name, True) for step in reversed(preparations(data)) if step.tuned)
        if not data.shape:
            yield "standardize", not plain["standardize"]
        yield "whiten", True
    yield from size_changes(width_of(data.samples))


def size_changes(width: int) -> Iterator[tuple[str, object]]:
    """Other numbers of components, and other penalties."""
    if width > _COMPONENTS:
        yield "n_components", _MORE_COMPONENTS if width > _MORE_COMPONENTS else None
        yield "n_components", _FEWER_COMPONENTS
    yield from (("penalty", penalty) for penalty in _OTHER_PENALTIES)


def _has_mixed_units(table: FitData) -> bool:
    """Whether one column drowns the quieter half of the columns put together."""
    variances = np.sort(moments(table.blocks).variance)
    variances = variances[variances > 0]
    return len(variances) > 1 and bool(variances[-1] > 10 * variances[: len(variances) // 2].sum())


def _searched(data: FitData, classes: np.ndarray) -> np.ndarray:
    """The rows on which to search."""
    fewest = _PROBES if is_wide_sparse(read_flat(data.samples, slice(1))) else 100
    size = min(_SAMPLES, max(_SAMPLE_VALUES // width_of(data.samples), fewest))
    return draw_rows(classes, size, data.seed)


def draw_rows(classes: np.ndarray, size: int, seed: int) -> np.ndarray:
    """At most `size` rows, in order, from the classes in proportion."""
    random, counts = np.random.default_rng(seed), np.bincount(classes)
    order = np.lexsort((random.random(len(classes)), random.permutation(len(counts))[classes]))
    in_order = classes[order]
    starts = np.flatnonzero(np.diff(in_order, prepend=-1))
    places = np.arange(len(order)) - np.repeat(starts, counts[in_order[starts]])
    quotas = np.maximum(counts * size // len(classes), _PER_CLASS)
    return np.sort(order[places < quotas[in_order]][:size])


def folds_of(
    classes: np.ndarray, seed: int, n_folds: int = _FOLDS, n_probes: int = _PROBES
) -> list[np.ndarray]:
    """Disjoint sets of rows to leave out, each a small part of every class that has two rows."""
    order = np.lexsort((np.random.default_rng(seed).random(len(classes)), classes))
    order = order[np.bincount(classes)[classes[order]] > 1]
    n_folds = max(n_folds, len(order) // n_probes)
    needed = min(n_folds, len(order), -(-n_probes * n_folds // max(len(order), 1)))
    return [np.sort(order[first::n_folds]) for first in range(needed)]


class _Trial:
    """Each left-out sample's loss under any settings, a heat at a time. It repeats no work."""

    def __init__(self, data: FitData, classes: np.ndarray, n_jobs: int | None) -> None:
        self.folds, self._data, self._n_jobs = folds_of(classes, data.seed), data, n_jobs
        self._classes = np.unique(classes, return_inverse=True)[1]
        self._heats: dict[tuple, Iterator[np.ndarray]] = {}
        self._points: dict[tuple, np.ndarray] = {}
        self._analyses: dict[tuple, tuple[Moments, Components]] = {}

    def losses(self, settings: Settled) -> np.ndarray:
        return np.concatenate([np.zeros(0), *self._in_heats(settings)])

    def clearly_beats(self, other: Settled, best: Settled) -> bool:
        """Whether `other` clearly helps. It is given up once it plainly has no large effect."""
        gains, n_probes = np.zeros(0), sum(map(len, self.folds))
        for before, after in zip(self._in_heats(best), self._in_heats(other), strict=True):
            gains = np.append(gains, before - after)
            if len(gains) < n_probes and is_hopeless(gains, n_probes):
                return False
        return clearly_helps(gains)

    def _in_heats(self, settings: Settled) -> Iterator[np.ndarray]:
        key = tuple(settings.items())
        self._heats[key], heats = tee(self._heats.get(key) or self._code(dict(settings)))
        return heats

    def _code(self, settings: Settled) -> Iterator[np.ndarray]:
        linear, classes = linear_step({**settings, "standardize": False}), self._classes
        for place, fold in enumerate(self.folds):
            points, analysis = self._analysed(settings, place)
            features = finish(settings).apply(linear.fitted_to(*analysis).transform(points))
            dictionary = ArrayDictionary(dense(features).astype(np.float32))
            # A small penalty ranks settings as equality does, in a fraction of the time.
            coder = Coder(dictionary, settings["penalty"] or _OTHER_PENALTIES[0], np.ones(1))
            n_heats = -(-len(fold) // _HEAT)
            for rows in (fold[first::n_heats] for first in range(n_heats)):
                probes, own = (
                    dictionary.atoms[rows].astype(float),
                    np.column_stack([rows, rows + 1]),
                )
                codes = coder.encode(probes, excluded=own, n_jobs=self._n_jobs)
                residual = explain_codes(dictionary, classes, probes, codes).residual
                yield soft_errors(residual, classes[rows])

    def _analysed(
        self, settings: Settled, fold: int
    ) -> tuple[np.ndarray, tuple[Moments, Components]]:
        """The prepared samples, and the components that they have without a fold."""
        key = (settings["standardize"], *(step.name for step in preparation(settings).steps))
        if key not in self._points:
            prepared = _prepared(self._data, settings).whole()
            self._points[key] = _coordinates(prepared, settings["standardize"])
        if (key, fold) not in self._analyses:
            rest = [np.delete(self._points[key], self.folds[fold], axis=0)].copy
            found = moments(rest)
            self._analyses[key, fold] = found, principal_components(rest, found, _MORE_COMPONENTS)
        return self._points[key], self._analyses[key, fold]


def _prepared(data: FitData, settings: Settled) -> FitData:
    return data.after(*preparation(settings).fit(data).steps)


def _coordinates(samples: Block, standardize: bool) -> np.ndarray:
    """The samples, standardised if asked, in no more dimensions than there are samples."""
    found = moments(lambda: [samples])
    gains = found.standard_gains if standardize else 1.0
    if samples.shape[1] <= samples.shape[0]:
        return (dense(samples) - found.mean) * gains
    # Any factor of the Gram matrix will do, and the pivoted Cholesky one is much the cheapest.
    gram = gram_matrix(samples, found.mean, gains)
    factor, order, rank, _ = linalg.lapack.dpstrf(gram, lower=True)
    return np.tril(factor)[np.argsort(order), : max(rank, 1)]


def soft_errors(residual: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A smooth count of errors, from how much more of a unit query its own class explains."""
    explained = 1 - residual**2
    is_own = classes[:, None] == np.arange(residual.shape[1])
    own, rival = explained[is_own], np.where(is_own, -1, explained).max(axis=1)
    return special.expit((rival - own) / (np.abs(own) + np.abs(rival) + 1e-6) / _SOFTNESS)
