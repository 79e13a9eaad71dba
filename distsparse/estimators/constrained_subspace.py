"""The nearest constrained subspace classifier, NCSC, and its special cases."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from distsparse.coding.hulls.subspaces import ConstrainedSubspaces, Form
from distsparse.coding.hulls.tuning import best_row, candidate_kappas, validate
from distsparse.coding.training import Training
from distsparse.coding.verdicts import Verdict
from distsparse.errors import InputError
from distsparse.estimators.base import ResidualClassifier
from distsparse.features.chain import Chain, FitData
from distsparse.features.reductions import Method, fit_features, n_features_of, parts_of
from distsparse.features.shapes import ImageShape
from distsparse.kernels.memory import memory_limit
from distsparse.samples.blocks import dense, read_flat
from distsparse.samples.types import Samples
from distsparse.settings import Count, Seed, Share

_BYTES_PER_FEATURE = 32  # In float64: as given, by class, and in each class's own coordinates.


@dataclass(eq=False, repr=False)
class SubspaceSettings:
    """The parameters of `ConstrainedSubspaceClassifier`, which documents them."""

    kappa: Count | Literal["auto", "all"] = "auto"
    form: Form = "class-wise"
    _: KW_ONLY
    n_components: Count | None = None
    reduction: Method | None = None
    normalize: Literal["auto", "unit"] | None = None
    image_shape: ImageShape = None
    reject: Share | None = None
    n_jobs: int | None = None
    random_state: Seed = 0


class ConstrainedSubspaceClassifier(SubspaceSettings, ResidualClassifier):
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
    image_shape : tuple of int, optional
        A length alone says that the samples are signals, whose gaps are filled. Nothing shifts.
    reject : float, optional
        Reject queries below the concentration that this share of known-class samples falls under.
    n_jobs : int, default all cores
    random_state : int, RandomState or Generator, default 0

    Attributes
    ----------
    classes_ : array of shape (classes,)
    kappa_ : int
    choices_ : dict
        The value taken for each parameter that was "auto".
    expected_error_ : float
        The share of answers that is expected to be wrong, judged from held-out samples.
    n_atoms_ : int
        The training samples.

    Examples
    --------
    The query is nearest to a sample of class "b", but lies on the line through those of "a".

    >>> from distsparse import ConstrainedSubspaceClassifier
    >>> X, y = [[0, 0], [10, 0], [5, 1], [9, 2]], ["a", "a", "b", "b"]
    >>> ConstrainedSubspaceClassifier(kappa=1).fit(X, y).predict([[5, 0]]).tolist()
    ['b']
    >>> ConstrainedSubspaceClassifier(kappa=2).fit(X, y).predict([[5, 0]]).tolist()
    ['a']
    """

    record = SubspaceSettings

    def predict(self, X: Samples | ArrayLike) -> np.ndarray:
        if getattr(self, "kappa_", None) != 1 or self.form != "class-wise" or self.reject:
            return super().predict(X)
        features = self._features(self._validate_queries(X))
        return self.classes_[self.subspaces_.nearest_classes(features, self.n_jobs)]

    def restore(self, classes: np.ndarray, training: Training) -> Self:
        features = _features(training.chain, training.numbers)
        self.subspaces_ = ConstrainedSubspaces(features, training.classes, self.form)
        self.kappa_, self.n_atoms_, self.atoms_ = training.settings["kappa"], len(features), None
        return super().restore(classes, training)

    def _learn(self, data: FitData, start: Training) -> Training:
        settings, classes = start.settings, start.classes
        chain, kappa = fit_features(replace(data, shape=()), settings), settings["kappa"]
        _refuse_too_large(len(classes), n_features := n_features_of(chain))
        if kappa == "auto":
            kappas = candidate_kappas(classes, n_features, self.form)
        else:
            kappas = [len(classes) if kappa == "all" else kappa]

        best, threshold = 0, 0.0
        if len(kappas) > 1 or self.reject:
            features = _features(chain, data.samples)
            validation = validate(features, classes, self.form, kappas, data.seed, self.n_jobs)
            best = best_row(validation)
            if self.reject:
                threshold = _threshold(validation.concentration[best], self.reject)
        settings = settings | {"kappa": kappas[best]}
        choices = start.choices | ({"kappa": kappas[best]} if kappa == "auto" else {})
        return replace(start, chain=chain, settings=settings, choices=choices, threshold=threshold)

    def _verdict(self, features: np.ndarray) -> Verdict:
        return self.subspaces_.explain(features, self.kappa_, self.n_jobs)

    def _held_out(self) -> tuple[np.ndarray, np.ndarray]:
        features, classes = self.subspaces_.features, self.subspaces_.classes
        seed = self.training_.settings.get("random_state", 0)
        found = validate(features, classes, self.form, [self.kappa_], seed, self.n_jobs)
        if len(found.rows):
            return found.rows, found.residual
        # Every class has one sample. The points between two of them show the residuals' scale.
        between = 0.75 * features + 0.25 * np.roll(features, 1, axis=0)
        return np.arange(len(classes)), self._verdict(between).residual

    def _features(self, queries: Samples) -> np.ndarray:
        return _features(self.training_.reading + self.training_.chain, queries)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Lines through the origin cannot separate the plane blobs of scikit-learn's check.
        tags.classifier_tags.poor_score = self.form == "subspace"
        return tags


def _features(chain: Chain, samples: Samples) -> np.ndarray:
    if parts_of(chain)[1].is_identity:  # Copying the raw values would take as long as a search.
        return dense(chain.apply(read_flat(samples, slice(None))))
    return chain.transform(samples)


def _refuse_too_large(n_samples: int, n_features: int) -> None:
    needed = n_samples * n_features * _BYTES_PER_FEATURE
    if needed > memory_limit():
        raise InputError(
            f"{n_samples:,} training samples of {n_features:,} features need "
            f"{needed / 1e9:,.0f} GB, more than this machine has. Keep fewer, with `n_components`."
        )


def _threshold(concentration: np.ndarray, share: float) -> float:
    if not len(concentration):
        raise InputError("`reject` needs a class of two samples or more, to hold one of them out.")
    return float(np.quantile(concentration, share))
