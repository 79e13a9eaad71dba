"""Dimension reduction as a scikit-learn transformer."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted

from distsparse.errors import InputError
from distsparse.estimators.graph_inputs import is_labelled
from distsparse.estimators.validation import validate_samples
from distsparse.features.reductions import RHO, Method, fit_reduction
from distsparse.features.steps.eigenmaps import N_NEIGHBORS
from distsparse.samples.types import Samples
from distsparse.settings import Count, Range, Seed, seed_of, validated


@dataclass(eq=False, repr=False)
class ReductionSettings:
    """The parameters of `Reduction`, which documents them."""

    method: Method = "pca"
    n_components: Count | None = None
    _: KW_ONLY
    rho: Annotated[float, Range(0)] = RHO
    n_neighbors: Count = N_NEIGHBORS
    unlabeled: object = -1
    random_state: Seed = 0


class Reduction(
    ReductionSettings, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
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
    random_state : int, RandomState or Generator, default 0

    Attributes
    ----------
    n_components_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from distsparse import Reduction
    >>> X, y = load_iris(return_X_y=True)
    >>> Reduction("rs", n_components=2).fit(X, y).transform(X[:5]).shape
    (5, 2)
    """

    def fit(self, X: Samples | ArrayLike, y: ArrayLike | None = None) -> Self:
        """Find the coordinates.

        Parameters
        ----------
        X : array of shape (samples, ...)
        y : array of shape (samples,), optional
            Their labels, which only "rs" needs.

        Returns
        -------
        self
        """
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Samples | ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """The same as `fit` and then `transform`, in one pass fewer."""
        settings = validated(ReductionSettings, vars(self))
        samples = validate_samples(self, X, reset=True)
        self.chain_ = fit_reduction(
            samples,
            self._classes(y, samples.shape[0]),
            settings.method,
            settings.n_components,
            seed_of(settings.random_state),
            rho=settings.rho,
            n_neighbors=settings.n_neighbors,
        )
        features = self.chain_.transform(samples)
        self.centre_ = features.mean(axis=0)
        self.n_components_ = self._n_features_out = features.shape[1]
        return features - self.centre_

    def transform(self, X: Samples | ArrayLike) -> np.ndarray:
        """The coordinates of any samples.

        Parameters
        ----------
        X : array of shape (samples, ...)

        Returns
        -------
        array of shape (samples, n_components_)
        """
        check_is_fitted(self)
        return self.chain_.transform(validate_samples(self, X, reset=False)) - self.centre_

    def _classes(self, y: ArrayLike | None, n_samples: int) -> np.ndarray:
        classes = np.full(n_samples, -1)
        if y is not None and self.method in ("rs", "eigenmaps"):
            labels = column_or_1d(y)
            if len(labels) != n_samples:
                raise InputError(f"There are {n_samples} samples and {len(labels)} labels.")
            labelled = is_labelled(labels, self.unlabeled)
            classes[labelled] = np.unique(labels[labelled], return_inverse=True)[1]
        if self.method == "rs" and y is None:
            raise InputError("RS requires y to be passed, but the target y is None.")
        if self.method == "rs" and classes.max() < 1:
            raise InputError(
                "RS needs labels of more than one class. If -1 is a class, pass `unlabeled=None`."
            )
        return classes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.target_tags.required = self.method == "rs"
        return tags
