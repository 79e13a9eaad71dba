"""Choosing the features, penalty, shifts and rejection threshold from the training data alone.

A setting is tried by coding training samples with their own atoms masked. Those samples are also
left out of the principal components: a whitened sample that helped to fit them looks far stranger
to the others than any query does.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import linalg, special

from distsparse.coding.dictionaries.base import ArrayDictionary
from distsparse.coding.engine import Engine
from distsparse.coding.l1.solver import Coder
from distsparse.coding.verdicts import explain_codes
from distsparse.features import mapping
from distsparse.features.mapping import Normalize, Recipe
from distsparse.features.reduction import moments
from distsparse.samples.blocks import dense, read_flat, width_of
from distsparse.samples.types import Samples

_PENALTY, _OTHER_PENALTIES = 0.05, (0.015, 0.2)
_COMPONENTS, _FEWER_COMPONENTS, _MORE_COMPONENTS = 100, 30, 300

_SAMPLES, _SAMPLE_VALUES = 2400, 2**25  # The search runs on at most so much of the training data.
_PER_CLASS = 8  # With many classes, it keeps this many of some rather than one of each.
_PROBES, _FEWEST_PROBES = 600, 10
_FOLDS = 4
_SOFTNESS = 0.15  # Margins within about this of 0 count as part of an error.
_CLEAR = 2.0  # Standard errors by which a change must win.
_PIXELS_PER_SHIFT, _WIDEST_RADIUS = 28, 3
_SHIFT_TRIAL_PRODUCTS = 2.5e10  # A few tenths of a second.
_OPPOSITE = "opposite"


@dataclass(frozen=True)
class _Setting:
    recipe: Recipe
    penalty: float

    def but(self, name: str, value: Any) -> "_Setting":
        if name == "penalty":
            return replace(self, penalty=value)
        return replace(self, recipe=replace(self.recipe, **{name: value}))


def choose(
    samples: Samples,
    classes: np.ndarray,
    shape: tuple[int, ...],
    normalize: Normalize,
    given: dict[str, Any],
    seed: int,
    n_jobs: int | None,
) -> tuple[Recipe, float]:
    """The recipe and penalty. Each choice not `given` is changed in turn if it clearly helps."""
    width = width_of(samples)
    reduces = normalize and width > _COMPONENTS
    best = _Setting(
        Recipe(normalize=normalize, n_components=_COMPONENTS if reduces else None), _PENALTY
    )
    for name, value in given.items():
        best = best.but(name, value)

    rows = _draw(classes, min(_SAMPLES, max(_SAMPLE_VALUES // width, 100)), seed)
    drawn = dense(read_flat(samples, rows))
    if normalize is None:
        square = np.mean(np.square(drawn, dtype=float)) * width
        return best.recipe, float(given.get("penalty", _PENALTY * (square or 1)))

    folds = _folds(classes[rows], seed)
    changes = [change for change in _changes(shape, width, normalize) if change[0] not in given]
    if ("standardize", _OPPOSITE) in changes:
        best = best.but("standardize", _has_mixed_units(drawn))
    if changes and sum(map(len, folds)) >= _FEWEST_PROBES:
        losses = _trial(drawn, classes[rows], folds, shape, n_jobs)
        for name, value in changes:
            other = best.but(name, not getattr(best.recipe, name) if value is _OPPOSITE else value)
            if _clearly_helps(losses(best) - losses(other)):
                best = other
    return best.recipe, float(best.penalty)


def shift_radius(engine_for: Callable[[int], Engine], n_jobs: int | None) -> int:
    """1, unless a few large images are clearly told apart better with wider shifts.

    One pixel of a large image is next to nothing. Wider shifts help if the images are not aligned,
    and do harm if they are. `engine_for(radius)` gives the classifier with that radius.
    """
    plain = engine_for(1)
    recipe, classes = plain.recipe, plain.classes
    shape, rows = recipe.feature_map.shape, np.flatnonzero(np.bincount(classes)[classes] > 1)
    radius = min(min(shape) // _PIXELS_PER_SHIFT, _WIDEST_RADIUS) if len(shape) == 2 else 1
    products = (2 * radius + 1) ** 2 * len(classes) * width_of(recipe.samples) * recipe.n_features
    is_cheap = len(classes) <= _PROBES and products <= _SHIFT_TRIAL_PRODUCTS
    if radius < 2 or len(rows) < _FEWEST_PROBES or not is_cheap:
        return 1
    probes = recipe.feature_map.transform(read_flat(recipe.samples, rows))
    narrow, wide = (
        _soft_errors(engine.explain(probes, n_jobs, left_out=rows).residual, classes[rows])
        for engine in (plain, engine_for(radius))
    )
    return radius if _clearly_helps(narrow - wide) else 1


def rejection_threshold(
    engine_for: Callable[[np.ndarray], Engine],
    classes: np.ndarray,
    rate: float,
    seed: int,
    n_jobs: int | None,
) -> float:
    """The confidence that `rate` of known-class samples fall below.

    `engine_for(rows)` gives the classifier with its features fitted without those samples.
    """
    confidences = []
    for rows in _folds(classes, seed, 2 * _FOLDS, 4 * _PROBES):
        engine = engine_for(rows)
        features = engine.recipe.feature_map.transform(read_flat(engine.recipe.samples, rows))
        confidences.append(engine.explain(features, n_jobs, left_out=rows).confidence)
    return float(np.quantile(np.concatenate(confidences), rate))


def _clearly_helps(gains: np.ndarray) -> bool:
    # The constant keeps many slivers of an error from adding up to evidence.
    return bool(gains.sum() > _CLEAR * np.sqrt(len(gains) * gains.var() + 0.25))


def _changes(shape: tuple[int, ...], width: int, normalize: Normalize) -> Iterator[tuple[str, Any]]:
    """What to try, the changes with the largest effects first."""
    if normalize == "lift":
        if len(shape) == 2 and np.prod(shape) == width:
            yield "deskew", _OPPOSITE
        if len(shape) >= 2:
            yield "equalize", _OPPOSITE
        if not shape:
            yield "standardize", _OPPOSITE
        yield "whiten", _OPPOSITE
    if width > _COMPONENTS:
        yield "n_components", _MORE_COMPONENTS if width > _MORE_COMPONENTS else None
        yield "n_components", _FEWER_COMPONENTS
    for penalty in _OTHER_PENALTIES:
        yield "penalty", penalty


def _has_mixed_units(table: np.ndarray) -> bool:
    """Whether one column drowns the quieter half of the columns put together."""
    variances = np.sort(moments(lambda: [table]).variance)
    variances = variances[variances > 0]
    return len(variances) > 1 and bool(variances[-1] > 10 * variances[: len(variances) // 2].sum())


def _draw(classes: np.ndarray, size: int, seed: int) -> np.ndarray:
    """At most `size` rows, in order, from the classes in proportion."""
    random, counts = np.random.default_rng(seed), np.bincount(classes)
    order = np.lexsort((random.random(len(classes)), random.permutation(len(counts))[classes]))
    in_order = classes[order]
    starts = np.flatnonzero(np.diff(in_order, prepend=-1))
    places = np.arange(len(order)) - np.repeat(starts, counts[in_order[starts]])
    quotas = np.maximum(counts * size // len(classes), _PER_CLASS)
    return np.sort(order[places < quotas[in_order]][:size])


def _folds(
    classes: np.ndarray, seed: int, n_folds: int = _FOLDS, n_probes: int = _PROBES
) -> list[np.ndarray]:
    """Disjoint sets of rows to leave out, each a small part of every class that has two rows."""
    order = np.lexsort((np.random.default_rng(seed).random(len(classes)), classes))
    order = order[np.bincount(classes)[classes[order]] > 1]
    n_folds = max(n_folds, len(order) // n_probes)
    needed = min(n_folds, len(order), -(-n_probes * n_folds // max(len(order), 1)))
    return [np.sort(order[first::n_folds]) for first in range(needed)]


def _trial(
    samples: np.ndarray,
    classes: np.ndarray,
    folds: list[np.ndarray],
    shape: tuple[int, ...],
    n_jobs: int | None,
) -> Callable[[_Setting], np.ndarray]:
    """A function from a setting to each left-out sample's loss, which repeats no work."""
    classes = np.unique(classes, return_inverse=True)[1]

    @cache
    def analysed(preparation: Recipe) -> tuple[np.ndarray, list[Any]]:
        points = _coordinates(mapping.prepare(samples, preparation, shape), preparation)
        widest = Recipe(n_components=_MORE_COMPONENTS, whiten=True)
        rests = (np.delete(points, fold, axis=0) for fold in folds)
        return points, [
            mapping.analyse(partial(list, [rest]), widest, points.shape[1], 0) for rest in rests
        ]

    @cache
    def losses(setting: _Setting) -> np.ndarray:
        recipe = setting.recipe
        points, analyses = analysed(replace(recipe, n_components=None, whiten=False))
        reduction = replace(recipe, equalize=False, deskew=False, standardize=False)
        found = []
        for fold, (sums, components) in zip(folds, analyses, strict=True):
            feature_map = mapping.feature_map_from(sums, components, reduction, shape)
            dictionary = ArrayDictionary(feature_map.of_prepared(points, np.float32))
            probes = dictionary.atoms[fold].astype(float)
            # A small penalty ranks settings as equality does, in a fraction of the time.
            coder = Coder(dictionary, setting.penalty or _OTHER_PENALTIES[0], np.ones(1))
            codes = coder.encode(probes, excluded=np.column_stack([fold, fold + 1]), n_jobs=n_jobs)
            residual = explain_codes(dictionary, classes, probes, codes).residual
            found.append(_soft_errors(residual, classes[fold]))
        return np.concatenate(found)

    return losses


def _coordinates(samples: np.ndarray, recipe: Recipe) -> np.ndarray:
    """The samples, standardised if asked, in no more dimensions than there are samples."""
    found = moments(lambda: [samples])
    points = samples - found.mean
    if recipe.standardize:
        points *= mapping.standard_gains(found)
    if points.shape[1] <= len(points):
        return points
    # Any factor of the Gram matrix will do, and the pivoted Cholesky one is much the cheapest.
    factor, order, rank, _ = linalg.lapack.dpstrf(points @ points.T, lower=True)
    return np.tril(factor)[np.argsort(order), : max(rank, 1)]


def _soft_errors(residual: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A smooth count of errors, from how much more of a unit query its own class explains."""
    explained = 1 - residual**2
    is_own = classes[:, None] == np.arange(residual.shape[1])
    own, rival = explained[is_own], np.where(is_own, -1, explained).max(axis=1)
    return special.expit((rival - own) / (np.abs(own) + np.abs(rival) + 1e-6) / _SOFTNESS)
