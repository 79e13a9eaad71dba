"""Semi-supervised clustering as a scikit-learn estimator."""

import logging
import math
import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from distsparse.errors import InputError
from distsparse.estimators.graph_inputs import (
    check_adjacency,
    check_weights,
    class_shares,
    encode_labels,
    is_labelled,
)
from distsparse.estimators.validation import check_count, validate_samples
from distsparse.features.embeddings import check_reduction
from distsparse.graph.framelets import Family, masks_of
from distsparse.graph.laplacian import Graph
from distsparse.graph.weights import DEFAULT_NEIGHBORS, graph_from_points
from distsparse.kernels.threads import blas_threads_for
from distsparse.labelling.extension import Embedding
from distsparse.labelling.progress import UNWATCHED, Monitor
from distsparse.labelling.screening import choose_views, sample_rows
from distsparse.labelling.settings import MODELS, Settings
from distsparse.labelling.solve import Labelling, label_vertices
from distsparse.labelling.suggestions import suggest
from distsparse.samples.duplicates import distinct_rows
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition
from distsparse.samples.types import Samples

logger = logging.getLogger("distsparse")

AFFINITIES = ("auto", "gaussian", "precomputed")


class FrameletClustering(ClassifierMixin, BaseEstimator):
    """Complete a partial labelling by smoothing it over a graph of the samples.

    Parameters
    ----------
    model : "quadratic", or one of the paper's "exact", "robust" and "least-squares".
    affinity : "auto" builds graphs on several views of the features and lets the labels weigh
        them. "gaussian" is the paper's graph. With "precomputed", X is the adjacency.
    class_sizes : sizes or proportions, as a mapping from class or in the order of `classes_`.
    trust_labels : hold the given labels fixed and do not audit them, which is faster.
    unlabeled : the mark of a sample without a label. NaN, None and "" always are.
    n_neighbors : default 20 for "auto" and 10 for "gaussian".
    reduction, n_components : reduce the features first; see `Reduction`. It is fitted on up to
        3,000 samples.
    family, levels, n_terms : the frame of the paper's models; see `GraphFramelet`.
    nu : the weight of smoothness in the robust and least-squares models. By default it is
        cross-validated on the labels.
    threshold : decide as the paper does, by u ≥ threshold (the paper uses 0.5) or, among more
        than two classes, by the largest u. The default decision is better with few labels.
    tol, max_iter : the stopping rule. The defaults depend on the model.
    n_jobs : threads. None uses all cores.
    random_state : the seed of samples and folds.

    Attributes
    ----------
    classes_ : (classes,) sorted.
    transduction_ : (samples,) each sample's class, or `unlabeled` if no label can reach it.
    confidence_ : (samples,) the probability of that class; 0 where undecided.
    label_distributions_, scores_ : (samples, classes) probabilities, and the model's own u.
    suspicion_, suspect_ : (samples,) the chance that a given label is wrong, and whether it
        exceeds one half. Zero where there is no label, or too few others to judge it by.
    status_ : (samples,) a `Status`: done, not converged or undecidable.
    n_iter_, residuals_ : the steps of the longest solve, and what its stopping rule tests.
    choices_ : every automatic choice.
    affinity_matrix_, vertex_ : the graph, and each sample's vertex in it. With "auto", a sample
        that is repeated many times has one vertex.
    """

    def __init__(
        self,
        model: str = "quadratic",
        affinity: str = "auto",
        class_sizes: Any = None,
        trust_labels: bool = False,
        unlabeled: Any = -1,
        *,
        n_neighbors: int | None = None,
        reduction: str | None = None,
        n_components: int | None = None,
        family: Family = "haar",
        levels: int = 1,
        n_terms: int = 8,
        nu: float | None = None,
        threshold: float | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.model = model
        self.affinity = affinity
        self.class_sizes = class_sizes
        self.trust_labels = trust_labels
        self.unlabeled = unlabeled
        self.n_neighbors = n_neighbors
        self.reduction = reduction
        self.n_components = n_components
        self.family = family
        self.levels = levels
        self.n_terms = n_terms
        self.nu = nu
        self.threshold = threshold
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, monitor: Monitor = UNWATCHED) -> Self:
        """Label every row of X, given `y` with the `unlabeled` mark where the class is unknown."""
        if y is None:
            raise InputError(
                "FrameletClustering requires y to be passed, but the target y is None."
            )
        X, y = self._checked(X, reset=True), column_or_1d(y, warn=True)
        if len(y) != X.shape[0]:
            raise InputError(f"X has {X.shape[0]} samples but y has {len(y)}. They must be equal.")
        self.classes_, given = encode_labels(y, self.unlabeled)
        settings = self.settings_for(self.classes_)

        first = self.vertex_ = np.arange(len(y))
        if self.affinity == "auto":
            first, self.vertex_ = distinct_rows(X)
        self._labels = Labels(self.vertex_[given.vertex], given.class_index, given.n_classes)
        whole = Partition.whole(len(first), self.n_jobs)
        if self.affinity == "precomputed":
            adjacency, directed = check_adjacency(X)
            result = label_vertices(whole, [adjacency], self._labels, settings, monitor)
            self.choices_: dict[str, Any] = {"symmetrized": directed}
        else:
            with blas_threads_for(max(math.prod(X.shape), len(given) ** 2)):
                result = self._fit_features(X, first, whole, settings, monitor)
        self._record(result, given)
        return self

    def fit_predict(self, X: Any, y: Any) -> np.ndarray:
        return self.fit(X, y).transduction_

    def predict(self, X: Any) -> np.ndarray:
        """The classes of new samples. With "precomputed", X is their edges to the fitted ones."""
        votes = self._votes(X)
        return self._named(np.where(votes.any(axis=1), votes.argmax(axis=1), -1))

    def predict_proba(self, X: Any) -> np.ndarray:
        """(samples, classes): the weighted mean of each new sample's neighbours' probabilities."""
        votes = self._votes(X)
        votes[~votes.any(axis=1)] = 1
        return votes / votes.sum(axis=1, keepdims=True)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy of `predict` on the rows that have a label."""
        y = column_or_1d(y)
        weights = is_labelled(y, self.unlabeled) * (1 if sample_weight is None else sample_weight)
        if not weights.any():
            raise InputError("No sample has a label, so there is nothing to score.")
        scored = weights > 0
        return float(np.average(self.predict(X)[scored] == y[scored], weights=weights[scored]))

    def suggest(self, n: int) -> np.ndarray:
        """The row numbers of up to `n` unlabelled samples that are most worth labelling next."""
        check_is_fitted(self)
        check_count("n", n, least=0)
        first = np.unique(self.vertex_, return_index=True)[1]
        graph = Graph(Partition.whole(len(first), self.n_jobs), self.affinity_matrix_)
        return first[suggest(graph, self._labels, self.confidence_[first], n, self._seed)]

    def settings_for(self, classes: np.ndarray) -> Settings:
        """The parameters, checked, in the form that the solvers take."""
        for name, allowed in (("model", MODELS), ("affinity", AFFINITIES)):
            if (value := getattr(self, name)) not in allowed:
                raise InputError(f"{name} must be one of {list(allowed)}; got {value!r}.")
        check_count("levels", self.levels)
        check_count("n_terms", self.n_terms, least=2)
        for name in ("n_neighbors", "n_components", "max_iter"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        for name, limit in (("nu", np.inf), ("threshold", 1), ("tol", 1)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < limit):
                raise InputError(f"{name} must be above 0 and below {limit}; got {value!r}.")
        check_reduction(self.reduction)
        if self.affinity == "precomputed" and (self.reduction or self.n_components):
            raise InputError("A given graph has no features to reduce. Leave out the reduction.")
        check_count("random_state", self._seed, least=0)
        masks_of(self.family)
        return Settings(
            model=self.model,
            trust_labels=self.trust_labels,
            class_shares=class_shares(self.class_sizes, classes),
            family=self.family,
            levels=self.levels,
            n_terms=self.n_terms,
            nu=self.nu,
            threshold=self.threshold,
            tol=self.tol,
            max_iter=self.max_iter,
            seed=self._seed,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.affinity == "precomputed"
        return tags

    @property
    def _seed(self) -> int:
        return self.random_state or 0

    def _checked(self, X: Any, reset: bool) -> Samples:
        if self.affinity == "precomputed":
            return validate_data(self, check_weights(X), reset=reset, skip_check_array=True)
        return validate_samples(self, X, reset=reset)

    def _fit_features(
        self, X: Samples, first: np.ndarray, whole: Partition, settings: Settings, monitor: Monitor
    ) -> Labelling:
        """Build a graph per view on the distinct rows `first`, and label their vertices."""
        seed, rows = settings.seed, sample_rows(len(first), self._labels, settings.seed)
        sample = (X[first[rows]], self._labels.among(rows))
        views = choose_views(
            *sample, len(first), self.affinity, seed, self.n_jobs, self.reduction, self.n_components
        )
        points = [view.transform(X, self.n_jobs)[first] for view in views]
        adjacencies, recalls = zip(
            *(
                graph_from_points(whole, each, self.affinity, self.n_neighbors, seed)
                for each in points
            ),
            strict=True,
        )
        if min(recalls) < 1:
            logger.info("Approximate neighbours, with a recall of %.3f on a sample.", min(recalls))
        copies = np.bincount(self.vertex_)
        result = label_vertices(whole, adjacencies, self._labels, settings, monitor, copies)
        weights = result.view_weights.tolist()
        self._embeddings = list(map(Embedding, views, points, weights))
        self.choices_ = {
            "views": {view.name: weight for view, weight in zip(views, weights, strict=True)},
            "neighbor_recall": min(recalls),
        }
        return result

    def _record(self, result: Labelling, given: Labels) -> None:
        """Carry the result from vertices and labels back to samples."""
        class_index = result.class_index[self.vertex_]
        if self.trust_labels:
            class_index[given.vertex] = given.class_index  # Equal samples may differ in label.
        self.transduction_ = self._named(class_index)
        self.confidence_ = result.confidence[self.vertex_]
        self.label_distributions_ = result.probabilities[self.vertex_]
        self.scores_ = result.scores[self.vertex_]
        self.status_ = result.status[self.vertex_]
        self.suspicion_ = np.zeros(len(self.vertex_))
        self.suspicion_[given.vertex] = result.suspicion
        self.suspect_ = self.suspicion_ > 0.5
        self.affinity_matrix_ = result.graph.adjacency
        self.choices_ |= result.choices
        self.n_iter_, self.residuals_ = result.convergence.n_iter, result.convergence.residuals
        self._vertex_votes = result.probabilities * (result.class_index >= 0)[:, None]
        if not result.convergence.converged:
            warnings.warn(
                f"The {self.model} model stopped after {self.n_iter_} steps with residuals "
                f"{self.residuals_}. Raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _votes(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        if self.affinity == "precomputed":
            return (X @ self._vertex_votes).astype(float)
        k = min(self.n_neighbors or DEFAULT_NEIGHBORS[self.affinity], len(self._vertex_votes))
        links = (embedding.links(X, k, self.n_jobs) for embedding in self._embeddings)
        return np.sum([each @ self._vertex_votes for each in links], axis=0, dtype=float)

    def _named(self, class_index: np.ndarray) -> np.ndarray:
        """The user's own labels, with the `unlabeled` mark for -1."""
        if (class_index >= 0).all():
            return self.classes_[class_index]
        both_numbers = self.classes_.dtype.kind in "iuf" and isinstance(self.unlabeled, Real)
        names = np.array(
            [*self.classes_.tolist(), self.unlabeled], None if both_numbers else object
        )
        return names[class_index]
