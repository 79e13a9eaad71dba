"""Semi-supervised clustering as a scikit-learn estimator."""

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
from distsparse.estimators.graph_building import build_whole
from distsparse.estimators.graph_inputs import Matrix, check_weights, encode_labels, is_labelled
from distsparse.estimators.validation import check_count, validate_samples
from distsparse.features.shapes import signal_length
from distsparse.features.views import WIDEST
from distsparse.kernels.threads import blas_threads_for
from distsparse.labelling.built import Built, Chains
from distsparse.labelling.extension import Clustering, Extended
from distsparse.labelling.rounds import Round, record_of, refuse_other_graph
from distsparse.labelling.settings import Settings, for_classes, settings_from
from distsparse.labelling.solve import solve
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition
from distsparse.samples.types import Samples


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
    image_shape : tuple of int, optional
        A length alone says that the samples are signals. They may then have gaps (NaN) or unequal
        lengths, and get views of their slopes and their patterns. Two sizes say that flat rows are
        images.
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
    rounds_
        For `fit` and each `relabel` since: the labels, the expected error, and what changed.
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

    def fit(self, X: Matrix | Samples, y: ArrayLike, graph: Matrix | None = None) -> Self:
        """Label every row of X.

        Parameters
        ----------
        X : array of shape (samples, ...)
            Features or, with "precomputed", the (samples, samples) adjacency.
        y : array of shape (samples,)
            Labels, with the `unlabeled` mark where the class is unknown.
        graph : array of shape (samples, samples), optional
            Links between the samples, such as citations. The labels weigh this graph, the
            features, and the features filtered over it.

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
        classes, given = encode_labels(labels, self.unlabeled)
        settings = settings_from(vars(self))
        for_classes(settings, classes.tolist())  # Refuse before the long part.
        with blas_threads_for(math.prod(X.shape)):
            built, chains = build_whole(X, graph, given, settings)
        names = getattr(self, "feature_names_in_", None)
        self.layout_ = {
            "shape": X.shape[1:],
            "dtype": np.dtype(X.dtype).name,
            "feature_names": None if names is None else names.tolist(),
            "column_kinds": getattr(self, "column_kinds_", None),
            "kind": "signals" if signal_length(settings.image_shape) else None,
        }
        return self._solve(built, chains, settings, classes, given, [], None)

    def relabel(self, y: ArrayLike, *, replace: bool = False) -> Self:
        """Label the fitted samples again with more labels, on the graphs that `fit` built.

        Parameters
        ----------
        y : array of shape (samples,)
            Labels, which may be of new classes. Each overrules its sample's earlier one, and the
            `unlabeled` mark changes nothing.
        replace : bool, default False
            Whether to forget the earlier labels, so that `y` alone counts.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        labels, fitted, before = column_or_1d(y, warn=True), self.clustering_, self._round()
        if len(labels) != len(before.given):
            raise InputError(
                f"The clustering has {len(before.given)} samples but y has {len(labels)}. Give "
                "every sample an entry, with the `unlabeled` mark where nothing is new."
            )
        if not replace:
            is_kept = (before.given >= 0) & ~is_labelled(labels, self.unlabeled)
            labels = labels.astype(object)
            labels[is_kept] = self.classes_[before.given[is_kept]].astype(object)
        classes, given = encode_labels(labels, self.unlabeled)
        settings = settings_from(vars(self) | {"encoder": fitted.settings.encoder})
        refuse_other_graph(fitted.settings, settings)
        rounds = self.rounds_
        return self._solve(fitted.built, fitted.chains, settings, classes, given, rounds, before)

    def fit_predict(
        self, X: Matrix | Samples, y: ArrayLike, graph: Matrix | None = None
    ) -> np.ndarray:
        """`fit`, and return `transduction_`."""
        return self.fit(X, y, graph).transduction_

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
        return self._named(self._extended(X).class_index)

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
        return self._extended(X).probabilities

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
        fitted = self.clustering_
        return fitted.solution.suggest(fitted.built, n, fitted.settings.seed)

    @property
    def affinity_matrix_(self) -> sparse.csr_array:
        """The graph, with its vertices in the order of their first samples."""
        built = self.clustering_.built
        adjacency = self.clustering_.solution.adjacency(built)
        order = np.argsort(built.row_of_vertex())
        return adjacency if (np.diff(order) == 1).all() else adjacency[order][:, order]

    @property
    def vertex_(self) -> np.ndarray:
        """Each sample's vertex in `affinity_matrix_`, or -1 for one that a job passed over."""
        built = self.clustering_.built
        place = np.argsort(np.argsort(built.row_of_vertex()))
        return np.append(place, -1)[built.vertex_of_row()]

    def restore(self, clustering: Clustering, classes: np.ndarray, rounds: list[dict]) -> Self:
        """Take on a solved clustering, such as one from a store."""
        self.clustering_, self.classes_, self.rounds_ = clustering, classes, rounds
        solution, chains = clustering.solution, clustering.chains
        self._usual_rows = None if not chains or chains.medians is None else chains.medians[None]
        found = solution.for_samples(slice(0, solution.samples.n_owned))
        self._class_index = found["class_index"]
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
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.affinity == "precomputed"
        return tags

    def _checked(self, X: Matrix | Samples, reset: bool) -> Samples:
        if self.affinity == "precomputed":
            return validate_data(self, check_weights(X), reset=reset, skip_check_array=True)
        return validate_samples(self, X, reset=reset)

    def _solve(
        self,
        built: Built,
        chains: Chains | None,
        settings: Settings,
        classes: np.ndarray,
        given: Labels,
        rounds: list[dict],
        before: Round | None,
    ) -> Self:
        n_vertices = built.vertex_bounds[-1]
        with blas_threads_for(max(WIDEST * n_vertices, len(given) ** 2)):
            vertices = Partition.whole(n_vertices, settings.n_jobs)
            solution = solve(built, vertices, given, for_classes(settings, classes.tolist()))
        self.restore(Clustering(built, chains, solution, settings), classes, rounds)
        record = record_of(self._round(), before, self.expected_error_, int(self.suspect_.sum()))
        self.rounds_ = [*rounds, record]
        if not solution.convergence.converged:
            warnings.warn(
                f"The {self.model} model stopped after {self.n_iter_} steps with residuals "
                f"{self.residuals_}. Raise `max_iter`.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _round(self) -> Round:
        labels, given = self.clustering_.solution.given, np.full(len(self._class_index), -1)
        given[labels.vertex] = labels.class_index
        return Round(list(map(str, self.classes_.tolist())), given, self._class_index)

    def _extended(self, X: Matrix | Samples) -> Extended:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        if self.clustering_.chains is None:
            return self.clustering_.of_links(X, np.zeros(0), self.n_jobs)
        return self.clustering_.of_samples(X, self.n_jobs)

    def _named(self, class_index: np.ndarray) -> np.ndarray:
        """The user's own labels, with the `unlabeled` mark for -1."""
        if (class_index >= 0).all():
            return self.classes_[class_index]
        both_numbers = self.classes_.dtype.kind in "iuf" and isinstance(self.unlabeled, Real)
        names = np.array(
            [*self.classes_.tolist(), self.unlabeled], None if both_numbers else object
        )
        return names[class_index]
