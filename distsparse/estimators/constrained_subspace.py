"""The nearest constrained subspace classifier, NCSC, and its special cases."""

import logging
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from distsparse.coding.hulls.subspaces import FORMS, ConstrainedSubspaces
from distsparse.coding.hulls.tuning import best_row, candidate_kappas, validate
from distsparse.coding.verdicts import Explanation
from distsparse.errors import InputError
from distsparse.estimators.base import ResidualClassifier, Training
from distsparse.features.embeddings import REDUCTIONS, fit_reduction
from distsparse.features.mapping import FeatureMap, Recipe
from distsparse.kernels.memory import memory_limit
from distsparse.samples.blocks import dense, read_flat, width_of
from distsparse.samples.types import Samples

logger = logging.getLogger(__name__)

_RAW = Recipe(normalize=None)
_BYTES_PER_FEATURE = 32  # In float64: as given, by class, and in each class's own coordinates.


class ConstrainedSubspaceClassifier(ResidualClassifier):
    """Classify by the nearest affine hull of `kappa` training samples.

    Parameters
    ----------
    kappa : int, "all" or "auto" (default)
        The samples in a hull. 1 is nearest neighbour and 2 nearest feature line; "all" is each
        class's whole hull. "auto" chooses by cross-validation on the training samples.
    form : "class-wise" (default), "collaborative" or "subspace"
        "class-wise" is equation 2: a hull's samples are of one class. It is exact for κ of 1 and
        2, and where a class has at most 50,000 subsets. Beyond, greedy pursuit chooses among the
        class's max(16, 2κ) samples nearest to the query.
        "collaborative" is equations 6 and 7: greedy pursuit chooses among all the samples, and
        the class whose share of the code leaves the least residual wins.
        "subspace" is nearest subspace, on the leading κ singular directions of each class. There
        "auto" takes the whole span, provided that every class has fewer samples than features.
    n_components : int, optional
        The components to keep. By default the raw values are used.
    reduction : "pca", "mds", "eigenmaps" or "rs", optional
        How to find them; see `Reduction`. By default they are principal components.
    normalize : None (default), "unit" or "auto"
        As for `SparseRepresentationClassifier`.
    reject : float, optional
        Reject queries below the confidence that this share of known-class samples falls under.
    n_jobs : int, default all cores
    random_state : int, default 0

    Attributes
    ----------
    classes_ : array of shape (classes,)
    kappa_ : int
    choices_ : dict
        The value taken for each parameter that was "auto".
    n_atoms_ : int
        The training samples.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kappa": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto", "all"})],
        "form": [StrOptions(set(FORMS))],
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "reduction": [StrOptions(set(REDUCTIONS)), None],
        "normalize": [StrOptions({"auto", "unit"}), None],
        "reject": [Interval(Real, 0, 1, closed="left"), None],
        "n_jobs": [Integral, None],
        "random_state": [Interval(Integral, 0, None, closed="left"), None],
    }

    def __init__(
        self,
        kappa: int | str = "auto",
        form: str = "class-wise",
        *,
        n_components: int | None = None,
        reduction: str | None = None,
        normalize: str | None = None,
        reject: float | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.kappa = kappa
        self.form = form
        self.n_components = n_components
        self.reduction = reduction
        self.normalize = normalize
        self.reject = reject
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict(self, X: Any) -> np.ndarray:
        """The class of least residual, the first of them in a tie.

        With `reject`, a query that is rejected or undecidable gets `rejected_label_`.
        """
        if getattr(self, "kappa_", None) != 1 or self.form != "class-wise" or self.reject:
            return super().predict(X)
        features = _features(self.training_.feature_map, self._validate_queries(X))
        return self.classes_[self.subspaces_.nearest_classes(features, self.n_jobs)]

    def describe_atoms(self, atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The training sample of each atom, and its shift, which has no axes."""
        return atoms, np.zeros((len(atoms), 0), np.int64)

    def restore(self, classes: np.ndarray, training: Training) -> Self:
        features = _features(training.feature_map, training.samples)
        self.subspaces_ = ConstrainedSubspaces(features, training.classes, self.form)
        self.kappa_, self.n_atoms_ = training.settings["kappa"], len(features)
        return super().restore(classes, training)

    def _learn(self, samples: Samples, classes: np.ndarray) -> Training:
        normalize: Any = "lift" if self.normalize == "auto" else self.normalize
        seed = self.random_state or 0
        recipe = Recipe(n_components=self.n_components, normalize=normalize)
        if recipe == _RAW and not self.reduction:
            zeros = np.zeros(width_of(samples))
            feature_map = FeatureMap(
                recipe=_RAW, shape=(), mean=zeros, gains=zeros + 1, projection=None
            )
        else:
            feature_map = fit_reduction(samples, classes, self.reduction, recipe, seed=seed)
        _refuse_too_large(feature_map, samples)
        if self.kappa == "auto":
            kappas = candidate_kappas(classes, feature_map.n_features, self.form)
        else:
            kappas = [len(classes) if self.kappa == "all" else int(self.kappa)]

        best, threshold = 0, 0.0
        if len(kappas) > 1 or self.reject:
            features = _features(feature_map, samples)
            validation = validate(features, classes, self.form, kappas, seed, self.n_jobs)
            best = best_row(validation)
            if self.reject:
                threshold = _threshold(validation.confidence[best], self.reject)
        choices = {"kappa": kappas[best]} if self.kappa == "auto" else {}
        if choices:
            logger.info("Chose kappa=%d.", kappas[best])
        return Training(
            samples=samples,
            classes=classes,
            feature_map=feature_map,
            settings={"kappa": kappas[best]},
            choices=choices,
            threshold=threshold,
        )

    def _explain(self, queries: Samples) -> Explanation:
        features = _features(self.training_.feature_map, queries)
        return self.subspaces_.explain(features, self.kappa_, self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Lines through the origin cannot separate the plane blobs of scikit-learn's check.
        tags.classifier_tags.poor_score = self.form == "subspace"
        return tags


def _features(feature_map: FeatureMap, samples: Samples) -> np.ndarray:
    if feature_map.recipe == _RAW and feature_map.projection is None:
        # Copying the raw values would take as long as searching them.
        return np.ascontiguousarray(dense(read_flat(samples, slice(None))), np.float64)
    return feature_map.transform(samples)


def _refuse_too_large(feature_map: FeatureMap, samples: Samples) -> None:
    needed = samples.shape[0] * feature_map.n_features * _BYTES_PER_FEATURE
    if needed > memory_limit():
        raise InputError(
            f"{samples.shape[0]:,} training samples of {feature_map.n_features:,} features need "
            f"{needed / 1e9:,.0f} GB, more than this machine has. Keep fewer, with `n_components`."
        )


def _threshold(confidence: np.ndarray, share: float) -> float:
    if not len(confidence):
        raise InputError("reject needs a class of two samples or more, to hold one of them out.")
    return float(np.quantile(confidence, share))
