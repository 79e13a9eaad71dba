"""A few handwritten digits, of which the first have labels."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

MODELS = ["quadratic", "exact", "robust", "least-squares"]
DIGITS, DIGIT = load_digits(return_X_y=True)
X, TRUTH = DIGITS[:400][DIGIT[:400] < 4], DIGIT[:400][DIGIT[:400] < 4]


def first(truth, per_class):
    """Keep the first few labels of each class."""
    rank = pd.Series(truth).groupby(truth).cumcount().to_numpy()
    return np.where(rank < per_class, truth, -1)


Y = first(TRUTH, 4)
