"""An AnnData object as an estimator's samples."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator

from distsparse.samples.types import Block

if TYPE_CHECKING:
    from anndata import AnnData


def cell_samples(estimator: BaseEstimator, cells: AnnData, *, reset: bool) -> Block:
    """The matrix `X`. Its genes are recorded (if `reset`), or matched to the recorded ones."""
    # The readers are slow to import, and estimators that are given arrays need none of them.
    from distsparse.io.datasets import Layout, layout, open_dataset
    from distsparse.io.options import ReadOptions
    from distsparse.io.samples import read_rows

    like = None
    if not reset:
        genes = getattr(estimator, "feature_names_in_", None)
        like = Layout((estimator.n_features_in_,), None if genes is None else list(genes))
    dataset = open_dataset(cells, ReadOptions(label_column="none"), like=like)
    if reset:
        estimator.feature_names_in_ = np.array(layout(dataset).feature_names, object)
        estimator.n_features_in_ = len(estimator.feature_names_in_)
    return read_rows(dataset)
