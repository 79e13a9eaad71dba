"""What the classifiers share: labels in and out, the fitted state, and rejection."""

import math
from abc import ABCMeta, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from distsparse.coding.verdicts import Explanation
from distsparse.errors import InputError
from distsparse.estimators.validation import validate_parameters, validate_samples
from distsparse.features.mapping import FeatureMap
from distsparse.kernels.threads import blas_threads_for
from distsparse.samples.types import Samples
from distsparse.status import Status


@dataclass(frozen=True, kw_only=True)
class Training:
    """All that a classifier has learnt, and all that a model store keeps of it."""

    samples: Samples
    classes: np.ndarray  # Each sample's place in `classes_`.
    feature_map: FeatureMap
    settings: dict[str, Any]  # Every parameter that is not the feature map's, with none "auto".
    choices: dict[str, Any] = field(default_factory=dict)  # Those that were chosen automatically.
    threshold: float = 0.0  # A query of less confidence is rejected.


class ResidualClassifier(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    """A classifier that gives a query the class whose training samples explain it best."""

    training_: Training

    @abstractmethod
    def _learn(self, samples: Samples, classes: np.ndarray) -> Training:
        """Fit to validated samples whose classes are numbered from 0."""

    @abstractmethod
    def _explain(self, queries: Samples) -> Explanation:
        """Classify validated queries."""

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from samples `X`, of shape (samples, ...), and their labels `y`.

        `X` may be a NumPy, sparse, zarr or Dask array, or a DataFrame. It is kept, not copied.
        """
        validate_parameters(self)
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        samples, labels = validate_samples(self, X, reset=True), column_or_1d(y, warn=True)
        if len(labels) != samples.shape[0]:
            raise InputError(f"There are {samples.shape[0]} samples and {len(labels)} labels.")
        # Given twice, so that one sample to a class is not warned of as regression.
        check_classification_targets(np.tile(labels, 2))
        names, classes = np.unique(labels, return_inverse=True)
        if len(names) < 2:
            raise InputError(
                f"The training labels have only one class, {names.tolist()[0]!r}. "
                "Give samples of at least two."
            )
        with blas_threads_for(math.prod(samples.shape)):
            return self.restore(names, self._learn(samples, classes))

    def restore(self, classes: np.ndarray, training: Training) -> Self:
        """Take on a fitted state."""
        self.classes_, self.training_, self.choices_ = classes, training, training.choices
        self.n_features_in_ = len(training.feature_map.mean)
        return self

    def explain(self, X: Any) -> Explanation:
        """Each query's class with its confidence, status, class residuals and code."""
        explanation = self._explain(self._validate_queries(X))
        rejected = (explanation.confidence < self.training_.threshold) & (
            explanation.class_index >= 0
        )
        return replace(
            explanation,
            class_index=np.where(rejected, -1, explanation.class_index),
            status=np.where(rejected, Status.REJECTED, explanation.status).astype(np.uint8),
        )

    def predict(self, X: Any) -> np.ndarray:
        """The class of least residual, the first of them in a tie.

        With `reject`, a query that is rejected or undecidable gets `rejected_label_`.
        """
        explanation = self.explain(X)
        if getattr(self, "reject", None):
            return np.append(self.classes_, self.rejected_label_)[explanation.class_index]
        return self.classes_[explanation.residual.argmin(axis=1)]

    def decision_function(self, X: Any) -> np.ndarray:
        """Minus each class's residual. For two classes, the second's score less the first's."""
        scores = -self.explain(X).residual
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @property
    def rejected_label_(self) -> Any:
        """A mark that is no class: "" among strings, else -1, or less if that is taken."""
        if isinstance(self.classes_[0], str):
            return ""
        return min(-1, int(self.classes_[0]) - 1)

    def _validate_queries(self, X: Any) -> Samples:
        check_is_fitted(self)
        queries = validate_samples(self, X, reset=False)
        given, known = queries.shape[1:], self.training_.samples.shape[1:]
        if min(len(given), len(known)) > 1 and given != known:
            raise InputError(f"The queries have shape {given} and the training samples {known}.")
        return queries

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags
