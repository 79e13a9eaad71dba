"""A classifier's answers, with the evidence for them."""

from dataclasses import dataclass

import numpy as np

from distsparse.coding.verdicts import Verdict
from distsparse.deciding.pool import confidence_in, runners_up


@dataclass(frozen=True)
class Explanation(Verdict):
    """Each query's class, and the evidence for it, as a classifier's `explain` returns them.

    Attributes
    ----------
    class_index : array of shape (queries,)
        The place of the class in `classes_`, or -1 if the query is undecidable or rejected.
    confidence : array of shape (queries,)
        The probability that this class is right, or 0 if there is none.
    runner_up : array of shape (queries,)
        The place of the next most probable class.
    probabilities : array of shape (queries, classes)
    unfamiliar : array of shape (queries,)
        Whether the query is so unlike the training samples that its confidence is cut.
    concentration : array of shape (queries,)
        How far the code keeps to one class, from 0 to 1.
    status : array of shape (queries,)
        A `Status`.
    residual : array of shape (queries, classes)
        What each class's atoms alone leave of the query.
    codes : Codes
        The codes. `gap` has their duality gaps.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from distsparse import make_classifier
    >>> X, y = load_iris(return_X_y=True)
    >>> found = make_classifier().fit(X[::2], y[::2]).explain(X[[1, 149]])
    >>> found.class_index.tolist(), found.residual.shape
    ([0, 2], (2, 3))
    >>> bool(found.confidence[0] > 0.9)
    True
    """

    probabilities: np.ndarray
    unfamiliar: np.ndarray

    @property
    def confidence(self) -> np.ndarray:
        return confidence_in(self.probabilities, self.class_index)

    @property
    def runner_up(self) -> np.ndarray:
        return runners_up(self.probabilities, self.class_index)

    @property
    def gap(self) -> np.ndarray:
        return self.codes.gap
