"""Dimension reduction as a scikit-learn transformer."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from distsparse.errors import InputError
from distsparse.estimators.graph_inputs import is_labelled
from distsparse.estimators.validation import validate_parameters, validate_samples
from distsparse.features.embeddings import N_NEIGHBORS, REDUCTIONS, RHO, fit_reduction
from distsparse.features.mapping import Recipe


class Reduction(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Map samples, of any shape, to a few centred coordinates.

    Parameters
    ----------
    method : "pca" (default), "mds", "eigenmaps" or "rs"
        "mds" is classical MDS of Euclidean distances, whose coordinates are the principal ones.
        "eigenmaps" is Laplacian eigenmaps of up to 3,000 samples, on their leading 100 principal
        components. Other samples are placed by Nyström's formula.
        "rs" takes the leading eigenvectors of the labelled rows' within-class covariance plus
        `rho` times their between-class one.
    n_components : int, optional
        At most this many: 50 by default or, for "eigenmaps", twice the classes and at least 10.
    rho : float, default 4
    n_neighbors : int, default 10
        For the graph of "eigenmaps".
    unlabeled : default -1
        The mark in `y` of a sample without a label. With None, -1 is a class.
    random_state : int, default 0

    Attributes
    ----------
    n_components_ : int
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "method": [StrOptions(set(REDUCTIONS))],
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "rho": [Interval(Real, 0, None, closed="left")],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "random_state": [Interval(Integral, 0, None, closed="left"), None],
    }

    def __init__(
        self,
        method: str = "pca",
        n_components: int | None = None,
        *,
        rho: float = RHO,
        n_neighbors: int = N_NEIGHBORS,
        unlabeled: Any = -1,
        random_state: int | None = 0,
    ) -> None:
        self.method = method
        self.n_components = n_components
        self.rho = rho
        self.n_neighbors = n_neighbors
        self.unlabeled = unlabeled
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to samples `X`. Only "rs" needs their labels `y`."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        validate_parameters(self)
        samples = validate_samples(self, X, reset=True)
        self.feature_map_ = fit_reduction(
            samples,
            self._classes(y, samples.shape[0]),
            self.method,
            Recipe(n_components=self.n_components, normalize=None),
            seed=self.random_state or 0,
            rho=self.rho,
            n_neighbors=self.n_neighbors,
        )
        features = self.feature_map_.transform(samples)
        self.centre_ = features.mean(axis=0)
        self.n_components_ = self._n_features_out = features.shape[1]
        return features - self.centre_

    def transform(self, X: Any) -> np.ndarray:
        """(samples, n_components_)"""
        check_is_fitted(self)
        return self.feature_map_.transform(validate_samples(self, X, reset=False)) - self.centre_

    def _classes(self, y: Any, n_samples: int) -> np.ndarray:
        classes = np.full(n_samples, -1)
        if y is not None and self.method in ("rs", "eigenmaps"):
            y = column_or_1d(y)
            if len(y) != n_samples:
                raise InputError(f"There are {n_samples} samples and {len(y)} labels.")
            labelled = is_labelled(y, self.unlabeled)
            classes[labelled] = np.unique(y[labelled], return_inverse=True)[1]
        if self.method == "rs" and y is None:
            raise InputError("RS requires y to be passed, but the target y is None.")
        if self.method == "rs" and classes.max() < 1:
            raise InputError(
                "RS needs labels of more than one class. If -1 is a class, pass unlabeled=None."
            )
        return classes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.target_tags.required = self.method == "rs"
        return tags
