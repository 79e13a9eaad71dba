"""What the classifiers share: labels in and out, the fitted state, and rejection."""

import logging
import math
from abc import ABCMeta, abstractmethod
from dataclasses import asdict, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from distsparse.coding.atoms import Atoms
from distsparse.coding.decider import Decider, fit_decider
from distsparse.coding.explanation import Explanation
from distsparse.coding.signal_tuning import choose_filling
from distsparse.coding.training import Training
from distsparse.coding.tuning import choose_conversion
from distsparse.coding.verdicts import Verdict
from distsparse.errors import InputError
from distsparse.estimators.encoding import encode
from distsparse.estimators.validation import validate_samples
from distsparse.features.catalogue import conversions, is_numeric
from distsparse.features.chain import Chain, FitData
from distsparse.features.encoding import Encoded, Encoder
from distsparse.features.shapes import shifted_shape
from distsparse.kernels.threads import blas_threads_for
from distsparse.samples.blocks import width_of
from distsparse.samples.types import Samples
from distsparse.settings import validated

logger = logging.getLogger(__name__)


class ResidualClassifier(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    """A classifier that gives a query the class whose training samples explain it best."""

    record: ClassVar[type]  # The dataclass of its parameters.
    n_jobs: int | None
    training_: Training
    n_atoms_: int
    # Jobs and stores reach the atoms through this alone. The subspace methods have none to place.
    atoms_: Atoms | None

    @abstractmethod
    def _learn(self, data: FitData, start: Training) -> Training:
        """Complete `start`, which has the numbers in `data` and the settings as they were given."""

    @abstractmethod
    def _verdict(self, features: np.ndarray) -> Verdict:
        """Classify by the residuals alone."""

    @abstractmethod
    def _held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Some training rows, and their residuals without their own atoms."""

    def fit(self, X: Samples | ArrayLike, y: ArrayLike) -> Self:
        """Learn from labelled samples.

        Parameters
        ----------
        X : array of shape (samples, ...)
            A NumPy, sparse, zarr or Dask array, or a DataFrame. It is kept, not copied.
        y : array of shape (samples,)
            Their labels.

        Returns
        -------
        self
        """
        return self.fit_encoded(X, y, "here")

    def fit_encoded(
        self, X: Samples | ArrayLike, y: ArrayLike, encoded: Encoded | Literal["here"] | None
    ) -> Self:
        """`fit`, for a job whose workers have `encoded` the samples, or have chosen no encoder."""
        settings: dict[str, Any] = asdict(validated(self.record, vars(self)))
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
        shape = shifted_shape(samples.shape[1:], settings.get("image_shape"))
        data = FitData(samples, classes, shape, settings["random_state"])
        if isinstance(encoded, str):
            encoded = encode(data, self.wanted_encoder(), self.n_jobs)
        with blas_threads_for(math.prod(samples.shape)):
            self.restore(names, training := self._learn(*self._start(data, encoded, settings)))
            if training.is_default:
                weights = self.decider_.pool.weights
                self.choices_["weights"] = {name: round(each, 3) for name, each in weights.items()}
        # A code that votes alone is no news.
        choices = [pair for pair in self.choices_.items() if pair != ("weights", {"code": 1})]
        if taken := [f"{name}={value}" for name, value in choices if value is not False]:
            logger.info("Chose %s.", ", ".join(taken))
        return self

    def wanted_encoder(self) -> Encoder:
        """The `encoder`, as far as the other parameters leave room for one."""
        return None

    def restore(self, classes: np.ndarray, training: Training) -> Self:
        """Take on a fitted state."""
        self.classes_, self.training_, self.choices_ = classes, training, training.choices
        self.n_features_in_, stored = width_of(training.samples), training.extras.get("decider")
        self._deciders = [Decider.restored(stored)] if stored else []
        return self

    def explain(self, X: Samples | ArrayLike) -> Explanation:
        """Each query's class with its confidence, status, class residuals and code.

        Parameters
        ----------
        X : array of shape (queries, ...)

        Returns
        -------
        Explanation
        """
        queries = self._validate_queries(X)
        return self.decider_.explain(self.training_, queries, self._verdict, self.n_jobs)

    def predict_proba(self, X: Samples | ArrayLike) -> np.ndarray:
        """Each class's probability, calibrated on held-out training samples.

        Parameters
        ----------
        X : array of shape (queries, ...)

        Returns
        -------
        array of shape (queries, classes)
            The largest in each row is the class that `predict` gives, unless it rejects the query.
        """
        return self.explain(X).probabilities

    def predict(self, X: Samples | ArrayLike) -> np.ndarray:
        """The most probable class, the first of them in a tie.

        With `reject`, a query that is rejected or undecidable gets `rejected_label_`.

        Parameters
        ----------
        X : array of shape (queries, ...)

        Returns
        -------
        array of shape (queries,)
        """
        if getattr(self, "reject", None):
            answers = self.explain(X).class_index
            return np.append(self.classes_, self.rejected_label_)[answers]
        check_is_fitted(self)
        if self.training_.is_default:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        features = self._features(self._validate_queries(X))
        return self.classes_[self._verdict(features).residual.argmin(axis=1)]

    def decision_function(self, X: Samples | ArrayLike) -> np.ndarray:
        """Each class's log-probability. For two classes, the second's less the first's.

        Parameters
        ----------
        X : array of shape (queries, ...)

        Returns
        -------
        array of shape (queries, classes), or (queries,) for two classes
        """
        scores = np.log(self.predict_proba(X) + 1e-300)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def describe_atoms(self, atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The training sample and the shift of each of these atoms.

        Parameters
        ----------
        atoms : integers of shape (atoms,)

        Returns
        -------
        samples : array of shape (atoms,)
        shifts : array of shape (atoms, axes that shift)
        """
        vectors = self.atoms_.shifted.shifts.vectors if self.atoms_ else np.zeros((1, 0), np.int64)
        samples, shifts = np.divmod(atoms, len(vectors))
        return samples, vectors[shifts]

    @property
    def decider_(self) -> Decider:
        """The papers' methods predict without it, so they are calibrated when it is first used."""
        if not self._deciders:
            self._deciders.append(fit_decider(self.training_, *self._held_out(), self.n_jobs))
        return self._deciders[0]

    @property
    def expected_error_(self) -> float:
        """The share of answers that is expected to be wrong, judged from held-out samples."""
        return self.decider_.pool.expected_error

    @property
    def rejected_label_(self) -> str | int:
        """A mark that is no class: "" among strings, else -1, or less if that is taken."""
        if isinstance(self.classes_[0], str):
            return ""
        return min(-1, int(self.classes_[0]) - 1)

    def _start(
        self, data: FitData, encoded: Encoded | None, settings: dict[str, Any]
    ) -> tuple[FitData, Training]:
        """Make numbers of the samples. Only the default method tries to improve on numbers."""
        samples, classes, conversion = data.samples, data.classes, Chain()
        assert classes is not None
        settings["robust"] = self._is_default(settings)
        if encoded:
            conversion = encoded.encoding.conversion
        elif len(data.shape) == 1 and is_numeric(samples):
            way = choose_filling(data, classes) if settings["robust"] else conversions(data)[0]
            conversion = way.fit(data)
        elif settings["robust"]:
            conversion = choose_conversion(data, classes, self.n_jobs).fit(data)
        elif not is_numeric(samples):
            conversion = conversions(data)[0].fit(data)
        choices = {"conversion": conversion.name} if conversion.steps else {}
        if encoded:
            data = replace(data, samples=encoded.vectors, shape=())
            choices["encoder"] = encoded.encoding.model
        else:
            data = data.after(*conversion.steps).held()
        if "encoder" in settings:
            settings["encoder"] = choices.get("encoder")
        return data, Training(
            samples=samples,
            classes=classes,
            n_classes=int(classes.max()) + 1,
            conversion=conversion,
            numbers=data.samples,
            shape=data.shape,
            chain=Chain(),
            settings={name: value for name, value in settings.items() if name != "n_jobs"},
            choices=choices,
        )

    def _is_default(self, settings: dict[str, Any]) -> bool:
        """Whether this is the self-tuning method, rather than one that a paper defines."""
        return False

    def _features(self, queries: Samples) -> np.ndarray:
        return self.training_.features_of(queries)

    def _validate_queries(self, X: Samples | ArrayLike) -> Samples:
        check_is_fitted(self)
        queries = validate_samples(self, X, reset=False)
        given, known = queries.shape[1:], self.training_.samples.shape[1:]
        if min(len(given), len(known)) > 1 and given != known:
            raise InputError(f"The queries have shape {given} and the training samples {known}.")
        return queries

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags
