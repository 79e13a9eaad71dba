"""Semi-supervised clustering as a scikit-learn estimator."""

import logging
import math
import warnings
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from distsparse.errors import InputError
from distsparse.estimators.encoding import encode, partly_labelled
from distsparse.estimators.graph_inputs import (
    Matrix,
    check_adjacency,
    check_weights,
    encode_labels,
    is_labelled,
)
from distsparse.estimators.validation import check_count, validate_samples
from distsparse.features.chain import Chain
from distsparse.graph.laplacian import Graph
from distsparse.kernels.threads import blas_threads_for
from distsparse.labelling.build import build_encoded, build_given
from distsparse.labelling.extension import Extension
from distsparse.labelling.settings import Settings, for_classes, settings_from, wanted_encoder
from distsparse.labelling.solve import Solution, solve
from distsparse.labelling.suggestions import suggest
from distsparse.samples.partition import Partition
from distsparse.samples.rows import as_rows
from distsparse.samples.shares import Share
from distsparse.samples.types import Block, Samples

logger = logging.getLogger("distsparse")


class FrameletClustering(Settings, ClassifierMixin, BaseEstimator):
    """Complete a partial labelling by smoothing it over a graph of the samples.

    Parameters
    ----------
    model
        "quadratic", or one of the paper's "exact", "robust" and "least-squares".
    affinity
        "auto" builds graphs on several views of the features and lets the labels weigh them.
        "gaussian" is the paper's graph. With "precomputed", X is the adjacency.
    class_sizes
        Sizes or proportions, as a mapping from class or in the order of `classes_`.
    trust_labels
        Hold the given labels fixed and do not audit them, which is faster.
    unlabeled
        The mark of a sample without a label. NaN, None and "" always are.
    companions
        "auto" lets ridge regression, two kernels and trees vote beside the quadratic model, as far
        as they predict held-out labels. None leaves the graph alone.
    encoder
        The pretrained model that makes vectors of free text or photos: its name on the hub, a
        folder, or None. If the extra `encoders` is installed, "auto" uses one for text, and for
        colour photos unless their pixels predict held-out labels better.
    n_neighbors
        Default 20 for "auto" and 10 for "gaussian".
    reduction, n_components
        Reduce the features first; see `Reduction`. It is fitted on up to 3,000 samples.
    family, levels, n_terms
        The frame of the paper's models; see `GraphFramelet`.
    nu
        The weight of smoothness in the robust and least-squares models. By default it is
        cross-validated on the labels.
    threshold
        Decide as the paper does, by u ≥ threshold (the paper uses 0.5) or, among more than two
        classes, by the largest u. The default decision is better with few labels.
    tol, max_iter
        The stopping rule. The defaults depend on the model.
    n_jobs
        Threads. None uses all cores.
    random_state
        The seed of samples and folds, or a generator to draw it from.

    Attributes
    ----------
    classes_ : array of shape (classes,)
        Sorted.
    transduction_ : array of shape (samples,)
        Each sample's class, or `unlabeled` if no label can reach it.
    confidence_ : array of shape (samples,)
        The probability of that class; 0 where undecided.
    runner_up_ : array of shape (samples,)
        The next most probable class. For a suspect label that was kept, it is the likely right one.
    novelty_ : array of shape (samples,)
        From 0 to 1, how far a sample is from everything that has a label.
    expected_error_
        The share of the unlabelled samples' answers that is expected to be wrong.
    label_distributions_, scores_ : array of shape (samples, classes)
        Probabilities, and the model's own u.
    suspicion_, suspect_ : array of shape (samples,)
        The chance that a given label is wrong, and whether it exceeds one half. Zero where there is
        no label, or too few others to judge it by.
    status_ : array of shape (samples,)
        A `Status`: done, not converged or undecidable.
    n_iter_, residuals_
        The steps of the longest solve, and what its stopping rule tests.
    choices_
        Every automatic choice. "weights" has the votes of the graph and its companions.
    affinity_matrix_, vertex_
        The graph, and each sample's vertex in it. With "auto", equal samples share a vertex.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from distsparse import FrameletClustering
    >>> X, truth = make_blobs(90, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    >>> y = [*truth[:12], *[-1] * 78]
    >>> model = FrameletClustering().fit(X, y)
    >>> float((model.transduction_ == truth).mean())
    1.0
    >>> model.predict([[8, 1]]).tolist()
    [1]
    """

    def fit(self, X: Matrix | Samples, y: ArrayLike) -> Self:
        """Label every row of X.

        Parameters
        ----------
        X : array of shape (samples, ...)
            Features or, with "precomputed", the (samples, samples) adjacency.
        y : array of shape (samples,)
            Labels, with the `unlabeled` mark where the class is unknown.

        Returns
        -------
        self
        """
        if y is None:
            raise InputError(
                "FrameletClustering requires y to be passed, but the target y is None."
            )
        X, labels = self._checked(X, reset=True), column_or_1d(y, warn=True)
        if len(labels) != X.shape[0]:
            raise InputError(
                f"X has {X.shape[0]} samples but y has {len(labels)}. They must agree."
            )
        self.classes_, given = encode_labels(labels, self.unlabeled)
        settings = for_classes(settings_from(vars(self)), self.classes_.tolist())
        samples, self._seed = Partition.whole(len(labels), settings.n_jobs), settings.seed
        shelf: dict[str, Block] = {}
        views: list[Chain] = []
        with blas_threads_for(max(math.prod(X.shape), len(given) ** 2)):
            if settings.affinity == "precomputed":
                adjacency, directed = check_adjacency(X)
                self._built = build_given(samples, adjacency, settings.seed, shelf)
                self._built.choices["symmetrized"] = directed
            else:
                share, encoded = Share(as_rows(X), samples), None
                if encoder := wanted_encoder(settings):
                    data = partly_labelled(X, given, settings.seed)
                    encoded = encode(data, encoder, settings.n_jobs)
                self._built, views = build_encoded(share, encoded, settings, shelf, given)
                del share, encoded
            vertices = samples.resized(self._built.vertex_bounds[-1])
            solution = solve(self._built, vertices, given, settings)
        weights, answers = solution.view_weights, solution.answers
        self._extension = Extension(self._built, views, weights, answers, settings)
        self._record(solution)
        return self

    def fit_predict(self, X: Matrix | Samples, y: ArrayLike) -> np.ndarray:
        """`fit`, and return `transduction_`."""
        return self.fit(X, y).transduction_

    def predict(self, X: Matrix | Samples) -> np.ndarray:
        """Label new samples by their neighbours among the fitted ones.

        Parameters
        ----------
        X : array of shape (new, ...)
            Features or, with "precomputed", the (new, fitted) weights of their edges.

        Returns
        -------
        labels : array of shape (new,)
            With the `unlabeled` mark where no label can reach a sample.
        """
        return self._named(self._extended(X)[0])

    def predict_proba(self, X: Matrix | Samples) -> np.ndarray:
        """Each class's calibrated probability for new samples. The largest is `predict`'s.

        Parameters
        ----------
        X
            As in `predict`.

        Returns
        -------
        probabilities : array of shape (new, classes)
            In the order of `classes_`.
        """
        return self._extended(X)[1]

    def score(
        self, X: Matrix | Samples, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The accuracy of `predict` on the rows that have a label.

        Parameters
        ----------
        X, y
            As in `predict` and `fit`.
        sample_weight : array of shape (samples,)
            Default 1 for every sample.

        Returns
        -------
        accuracy :
            From 0 to 1.
        """
        labels, factors = column_or_1d(y), 1 if sample_weight is None else sample_weight
        weights = np.multiply(is_labelled(labels, self.unlabeled), factors)
        if not weights.any():
            raise InputError("No sample has a label, so there is nothing to score.")
        scored = weights > 0
        return float(np.average(self.predict(X)[scored] == labels[scored], weights=weights[scored]))

    def suggest(self, n: int) -> np.ndarray:
        """Find the unlabelled samples that are most worth labelling next.

        Parameters
        ----------
        n
            How many to find.

        Returns
        -------
        rows :
            Up to `n` row numbers, best first.
        """
        check_is_fitted(self)
        check_count("n", n, least=0)
        first = self._built.row_of_vertex()
        graph = Graph(Partition.whole(len(first), self.n_jobs), self._adjacency)
        return first[suggest(graph, self._labels, self.confidence_[first], n, self._seed)]

    @property
    def affinity_matrix_(self) -> sparse.csr_array:
        """The graph, with its vertices in the order of their first samples."""
        order = np.argsort(self._built.row_of_vertex())
        is_in_order = (np.diff(order) == 1).all()
        return self._adjacency if is_in_order else self._adjacency[order][:, order]

    @property
    def vertex_(self) -> np.ndarray:
        """Each sample's vertex in `affinity_matrix_`."""
        first = self._built.row_of_vertex()[self._built.vertex_of_row()]
        return np.unique(first, return_inverse=True)[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.affinity == "precomputed"
        return tags

    def _checked(self, X: Matrix | Samples, reset: bool) -> Samples:
        if self.affinity == "precomputed":
            return validate_data(self, check_weights(X), reset=reset, skip_check_array=True)
        return validate_samples(self, X, reset=reset)

    def _record(self, solution: Solution) -> None:
        found = solution.for_samples(slice(0, solution.samples.n_owned))
        self.transduction_ = self._named(found["class_index"])
        self.runner_up_ = self._named(found["runner_up"])
        self.confidence_, self.status_ = found["confidence"], found["status"]
        self.label_distributions_, self.scores_ = found["probabilities"], found["score"]
        self.suspicion_, self.suspect_ = found["suspicion"], found["suspect"]
        self.novelty_, self.choices_ = found["novelty"], solution.choices
        self.n_iter_, self.residuals_ = solution.convergence.n_iter, solution.convergence.residuals
        is_open = found["class_index"] >= 0
        is_open[solution.given.vertex] = False
        judged = self.confidence_[is_open if is_open.any() else solution.given.vertex]
        self.expected_error_ = 1 - float(judged.mean(dtype=float))
        self._labels, self._adjacency = solution.labels, solution.graph.adjacency
        if (recall := self.choices_.get("neighbor_recall", 1)) != 1:
            logger.info("Approximate neighbours, with a recall of %.3f on a sample.", recall)
        if not solution.convergence.converged:
            warnings.warn(
                f"The {self.model} model stopped after {self.n_iter_} steps with residuals "
                f"{self.residuals_}. Raise `max_iter`.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _extended(self, X: Matrix | Samples) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        if self.affinity == "precomputed":
            return self._extension.of_links(X, np.zeros(0), self.n_jobs)
        return self._extension.of_samples(X, self.n_jobs)

    def _named(self, class_index: np.ndarray) -> np.ndarray:
        """The user's own labels, with the `unlabeled` mark for -1."""
        if (class_index >= 0).all():
            return self.classes_[class_index]
        both_numbers = self.classes_.dtype.kind in "iuf" and isinstance(self.unlabeled, Real)
        names = np.array(
            [*self.classes_.tolist(), self.unlabeled], None if both_numbers else object
        )
        return names[class_index]
