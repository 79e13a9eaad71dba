"""The SRC family of classifiers."""

import logging
from dataclasses import asdict, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from distsparse.coding import tuning
from distsparse.coding.dictionaries.shifted import ShiftedDictionary
from distsparse.coding.engine import Engine
from distsparse.coding.l1.solver import Codes
from distsparse.coding.verdicts import Explanation
from distsparse.errors import InputError
from distsparse.estimators.base import ResidualClassifier, Training
from distsparse.features.embeddings import REDUCTIONS, fit_reduction
from distsparse.features.mapping import Recipe
from distsparse.features.shapes import shifted_shape
from distsparse.features.shifts import Shifts
from distsparse.kernels.memory import memory_limit
from distsparse.samples.blocks import dense, read_flat, width_of
from distsparse.samples.types import Samples

logger = logging.getLogger(__name__)

_AUTO = StrOptions({"auto"})
_TUNED = ("penalty", "n_components", "standardize", "whiten", "equalize", "deskew")
_AMPLE = 20  # With this many samples to a component, no one sample shapes the components.
_MEMORY_SHARE = 0.4  # A dictionary larger than this share of the machine is regenerated.


class SparseRepresentationClassifier(ResidualClassifier):
    """Classify by sparse, affine-constrained codes over the training samples and their shifts.

    A query's code x minimises ½‖query − x·atoms‖² + penalty·‖x‖₁, or with `penalty=0`, ‖x‖₁ subject
    to x·atoms = query. Its class is the one whose atoms alone leave the least residual.
    What is left at "auto" is chosen from the training data, by leave-one-out.

    Parameters
    ----------
    penalty : float or "auto"
    constraint : "none", "affine", "per-shift" or "auto"
        "affine" makes all coefficients sum to 1. "per-shift" makes the unshifted atoms sum to 1,
        and those of every other shift to 0. "auto" is "affine".
    shifts : int, "all", one of those for each axis, "columns" or "auto"
        The radius of the circular shifts. "auto" is 1 where the samples have a shape, or up to 3
        for a few large images, and 0 with occlusion or an eigenmap.
    n_components : int, None or "auto"
        The principal components to keep. None keeps the raw values.
    reduction : "pca", "mds", "eigenmaps" or "rs", optional
        Find the components in this way; see `Reduction`, whose sizes stand in for None.
    image_shape : tuple of int, optional
        The axes that shift: one for signals, three for volumes. Any further axes are channels.
        Input of shape (samples, height, width) needs none.
    normalize : "auto" (default), "unit" or None
        "unit" centres the features and scales each sample to unit length. "auto" first appends a
        constant, which tells apart samples that differ only in length. None does nothing.
    standardize, whiten, equalize, deskew : bool or "auto"
        Scale each feature to unit variance; scale each component likewise; equalise each image's
        histogram; centre and straighten each image. "auto" is False unless `normalize` is "auto".
    occlusion : bool, default False
        Minimise ‖x‖₁ + ‖e‖₁ subject to x·atoms + e = query on the raw values, and classify what is
        left without the sparse error e. Then "auto" means no shifts, no sums and no tuning.
    reject : float, optional
        Reject queries below the confidence that this share of known-class samples falls under.
    n_jobs : int, default all cores
    random_state : int, default 0

    Attributes
    ----------
    classes_ : array of shape (classes,)
    choices_ : dict
        The value taken for each parameter that was "auto".
    shifts_ : array of shape (shifts, axes)
        Atom `sample * len(shifts_) + shift` is that training sample under that shift.
    n_atoms_ : int
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "penalty": [Interval(Real, 0, None, closed="left"), _AUTO],
        "constraint": [StrOptions({"auto", "none", "affine", "per-shift"})],
        "n_components": [Interval(Integral, 1, None, closed="left"), None, _AUTO],
        "normalize": [StrOptions({"auto", "unit"}), None],
        **{name: ["boolean", _AUTO] for name in ("standardize", "whiten", "equalize", "deskew")},
        "reduction": [StrOptions(set(REDUCTIONS)), None],
        "occlusion": ["boolean"],
        "reject": [Interval(Real, 0, 1, closed="left"), None],
        "n_jobs": [Integral, None],
        "random_state": [Interval(Integral, 0, None, closed="left"), None],
    }

    def __init__(
        self,
        penalty: float | str = "auto",
        constraint: str = "auto",
        shifts: Any = "auto",
        n_components: int | str | None = "auto",
        image_shape: Any = None,
        normalize: str | None = "auto",
        *,
        reduction: str | None = None,
        standardize: bool | str = "auto",
        whiten: bool | str = "auto",
        equalize: bool | str = "auto",
        deskew: bool | str = "auto",
        occlusion: bool = False,
        reject: float | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.penalty = penalty
        self.constraint = constraint
        self.shifts = shifts
        self.n_components = n_components
        self.image_shape = image_shape
        self.normalize = normalize
        self.reduction = reduction
        self.standardize = standardize
        self.whiten = whiten
        self.equalize = equalize
        self.deskew = deskew
        self.occlusion = occlusion
        self.reject = reject
        self.n_jobs = n_jobs
        self.random_state = random_state

    def encode(self, X: Any) -> Codes:
        """Each query's code over the atoms, with its duality gap and status."""
        return self.explain(X).codes

    def coefficient_tensors(self, codes: Codes, query: int) -> np.ndarray:
        """One query's β of equation 15, of shape (training samples, *image_shape)."""
        code, shape = codes.coef[[query]], self.training_.feature_map.shape
        samples, vectors = self.describe_atoms(code.indices)
        tensors = np.zeros((len(self.training_.classes), *shape))
        tensors[(samples, *vectors.T)] = code.data
        return tensors

    def error_images(self, X: Any) -> np.ndarray:
        """With `occlusion`, each query's sparse error e, in the queries' own shape and units."""
        if not self.occlusion:
            raise InputError("Error images need a classifier fitted with occlusion=True.")
        queries = self._validate_queries(X)
        values = dense(read_flat(queries, slice(None))).astype(float)
        cleaned = self.engine_.reconstruct(self._explain(queries).codes.coef)
        return (values - cleaned * np.linalg.norm(values, axis=1, keepdims=True)).reshape(
            queries.shape
        )

    def dictionary(self) -> Any:
        """Every shift of every training sample, as a lazy Dask array of (atoms, features)."""
        import dask
        import dask.array as da

        recipe = self.engine_.recipe
        shared, blocks = dask.delayed(recipe, traverse=False), []
        for rows in recipe.block_rows():
            shape = ((rows.stop - rows.start) * len(self.shifts_), recipe.n_features)
            blocks.append(da.from_delayed(shared.atoms_of(rows), shape, recipe.dtype))
        return da.concatenate(blocks)

    def describe_atoms(self, atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The training sample and the shift of each atom."""
        samples, shifts = np.divmod(atoms, len(self.shifts_))
        return samples, self.shifts_[shifts]

    def restore(self, classes: np.ndarray, training: Training) -> Self:
        self.engine_ = self._engine(training)
        self.shifts_, self.n_atoms_ = (
            self.engine_.recipe.shifts.vectors,
            self.engine_.recipe.n_atoms,
        )
        return super().restore(classes, training)

    def _learn(self, samples: Samples, classes: np.ndarray) -> Training:
        shape, seed = shifted_shape(samples.shape[1:], self.image_shape), self.random_state or 0
        # An eigenmap would put a shifted sample among its neighbours, whatever their class.
        may_shift = not self.occlusion and self.reduction != "eigenmaps"
        settings: dict[str, Any] = {
            "shifts": int(bool(shape) and may_shift),
            "constraint": "none" if self.occlusion else "affine",
        }
        given = {name: getattr(self, name) for name in (*_TUNED, *settings)}
        given = {name: value for name, value in given.items() if not _is_auto(value)}
        settings |= {name: given[name] for name in settings if name in given}
        self._refuse_conflicts(given, shape, width_of(samples))

        if self.occlusion:
            recipe, penalty = Recipe(normalize="length"), 0.0
        else:
            normalize: Any = "lift" if self.normalize == "auto" else self.normalize
            kept = {name: given[name] for name in _TUNED if name in given}
            recipe, penalty = tuning.choose(
                samples, classes, shape, normalize, kept, seed, self.n_jobs
            )
        settings |= {"penalty": penalty, "occlusion": bool(self.occlusion)}
        if self.reduction == "eigenmaps":  # The search counted principal components.
            recipe = replace(recipe, n_components=given.get("n_components"))
        feature_map = fit_reduction(samples, classes, self.reduction, recipe, shape, seed)
        training = Training(
            samples=samples, classes=classes, feature_map=feature_map, settings=settings
        )
        if "shifts" not in given and settings["shifts"] and self.normalize == "auto":
            settings["shifts"] = self._shift_radius(training)
        settled = asdict(feature_map.recipe) | settings
        choices = {
            name: settled[name] for name in (*_TUNED, "shifts", "constraint") if name not in given
        }
        training = replace(training, settings=settings, choices=choices)
        if self.reject:
            threshold = self._rejection_threshold(training, self.reject, seed)
            logger.info("Rejecting queries with a confidence below %.3g.", threshold)
            training = replace(training, threshold=threshold)
        if taken := [f"{name}={value}" for name, value in choices.items() if value is not False]:
            logger.info("Chose %s.", ", ".join(taken))
        return training

    def _refuse_conflicts(self, given: dict[str, Any], shape: tuple[int, ...], width: int) -> None:
        Shifts.within(given.get("shifts", 0), shape)
        if given.get("deskew") and (len(shape) != 2 or np.prod(shape) != width):
            raise InputError(
                "deskew needs images of one channel. Give image_shape, or leave it off."
            )
        clashes = [name for name in _TUNED if given.get(name)]
        clashes += ["constraint"] * (given.get("constraint", "none") != "none")
        clashes += ["reduction"] * bool(self.reduction)
        if self.occlusion and clashes:
            raise InputError(
                "occlusion codes the raw values exactly and with no sums, so it takes no "
                f"{' or '.join(clashes)}."
            )

    def _shift_radius(self, training: Training) -> int:
        def engine_for(radius: int) -> Engine:
            return self._engine(replace(training, settings=training.settings | {"shifts": radius}))

        return tuning.shift_radius(engine_for, self.n_jobs)

    def _rejection_threshold(self, training: Training, rate: float, seed: int) -> float:
        fitted, n_samples = training.feature_map, len(training.classes)
        if np.bincount(training.classes).max() < 2:
            raise InputError("reject needs a class with at least two training samples.")
        whole = self._engine(training)

        def engine_without(rows: np.ndarray) -> Engine:
            is_raw = fitted.projection is None and not self.reduction
            if is_raw or n_samples > _AMPLE * fitted.n_features:
                return whole
            rest = read_flat(training.samples, np.delete(np.arange(n_samples), rows))
            among = np.delete(training.classes, rows)
            feature_map = fit_reduction(
                rest, among, self.reduction, fitted.recipe, fitted.shape, seed
            )
            return self._engine(replace(training, feature_map=feature_map))

        return tuning.rejection_threshold(engine_without, training.classes, rate, seed, self.n_jobs)

    def _engine(self, training: Training) -> Engine:
        settings, feature_map = training.settings, training.feature_map
        # Rounding to float32 would give an equality problem directions that the data lacks.
        may_round = feature_map.recipe.normalize and (settings["penalty"] or settings["occlusion"])
        recipe = ShiftedDictionary(
            samples=training.samples,
            feature_map=feature_map,
            shifts=Shifts.within(settings["shifts"], feature_map.shape),
            group_by_shift=settings["constraint"] == "per-shift",
            dtype=np.float32 if may_round else np.float64,
            n_jobs=self.n_jobs,
        )
        return Engine(
            recipe=recipe,
            classes=training.classes,
            penalty=settings["penalty"],
            sums=None if settings["constraint"] == "none" else np.eye(1, recipe.n_groups)[0],
            occlusion=settings["occlusion"],
            memory=_MEMORY_SHARE * memory_limit(),
        )

    def _explain(self, queries: Samples) -> Explanation:
        return self.engine_.explain(self.training_.feature_map.transform(queries), self.n_jobs)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
