"""The methods that experiments compare. Each takes a trial, and labels its test rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from distsparse.estimators.base import ResidualClassifier
from distsparse.estimators.clustering import FrameletClustering
from distsparse.estimators.methods import make_classifier
from distsparse.estimators.reduction import Reduction
from distsparse.experiments import discriminants
from distsparse.experiments.trials import Trial
from distsparse.features.catalogue import conversions, is_numeric
from distsparse.features.chain import FitData
from distsparse.features.reductions import Method
from distsparse.features.views import plain_view
from distsparse.graph.weights import graph_from_points
from distsparse.labelling.settings import Model
from distsparse.samples.blocks import read_flat
from distsparse.samples.partition import Partition
from distsparse.samples.types import Block

_BASELINE_FOLDS = 3


def classifier(trial: Trial, method: str, **params: Any) -> np.ndarray:
    """A method of `make_classifier`. A query that it cannot decide counts as an error."""
    model = make_classifier(method, n_jobs=1, random_state=trial.seed, **params)
    model.fit_encoded(trial.of_training(trial.samples), trial.split.given, None)
    return _answers(model, trial)


def on_vectors(trial: Trial, method: Callable[..., np.ndarray], **params: Any) -> np.ndarray:
    """`method` on the vectors that were made for all rounds, if an encoder was chosen."""
    if trial.encoded is None:
        return method(trial, **params)
    params.pop("image_shape", None)
    return method(trial.encoded, **params)


def paper_classifier(trial: Trial, method: str, **params: Any) -> np.ndarray:
    """The same as `classifier` for SRC, Yang's method and tSRC, which share one fit of features."""
    options = {"n_jobs": 1, "random_state": trial.seed, **params}
    fitted = trial.once(
        ("features", *params.items()),
        lambda: make_classifier("src", **options).fit(
            trial.of_training(trial.samples), trial.split.given
        ),
    )
    model = make_classifier(method, **options)
    settings = fitted.training_.settings | {"shifts": model.shifts, "constraint": model.constraint}
    model.restore(fitted.classes_, replace(fitted.training_, settings=settings))
    return _answers(model, trial)


def clustering(trial: Trial, **params: Any) -> np.ndarray:
    """`FrameletClustering` of the training rows and the queries together."""
    model = FrameletClustering(encoder=None, n_jobs=1, random_state=trial.seed, **params)
    return trial.of_queries(model.fit_predict(trial.samples, trial.partial_labels))


def paper_clustering(
    trial: Trial, model: Model, reduction: Method | None = None, nu: float | None = None
) -> np.ndarray:
    """One of the graph paper's models, on its graph and with its threshold."""

    def graph() -> sparse.csr_array:
        rows = _flat(trial)
        if reduction:
            reducer = Reduction(reduction, random_state=trial.seed)
            rows = reducer.fit_transform(rows, trial.partial_labels)
        points = plain_view(rows, trial.seed).transform(rows)
        whole = Partition.whole(len(points), 1)
        return graph_from_points(whole, points, "gaussian", seed=trial.seed)[0]

    adjacency = trial.once(("graph", reduction), graph, uses_labels=reduction == "rs")
    estimator = FrameletClustering(
        model,
        "precomputed",
        trust_labels=model == "exact",
        nu=nu,
        threshold=0.5,
        n_jobs=1,
        random_state=trial.seed,
    )
    return trial.of_queries(estimator.fit_predict(adjacency, trial.partial_labels))


def independence_rule(trial: Trial) -> np.ndarray:
    return discriminants.independence_rule(*_supervised(trial))


def sparse_discriminant(trial: Trial, path: discriminants.Path) -> np.ndarray:
    return discriminants.cross_validated(path, *_supervised(trial), trial.seed)


def baseline(trial: Trial, method: str, reduction: Method | None = None, **size: Any) -> np.ndarray:
    """scikit-learn's k-NN or RBF SVM, with k or C cross-validated where the classes allow it.

    For a table, so is whether to standardise the columns.
    """
    X, y, queries = _supervised(trial)
    if reduction or size:
        reducer = Reduction(reduction or "pca", **size, random_state=trial.seed)
        X, queries = reducer.fit(X, y).transform(X), reducer.transform(queries)
    n_folds = min(_BASELINE_FOLDS, int(np.bincount(y).min()))
    if method == "knn":
        model = KNeighborsClassifier(1)
        grid: dict[str, Any] = {"model__n_neighbors": [k for k in (1, 3, 5, 9) if 2 * k <= len(y)]}
    else:
        model, grid = SVC(C=10), {"model__C": [10, 1, 100]}
    if len(trial.samples.shape) == 2:
        grid["scale"] = [None, StandardScaler(with_mean=False)]
    search = Pipeline([("scale", None), ("model", model)])
    if n_folds > 1:
        folds = StratifiedKFold(n_folds, shuffle=True, random_state=trial.seed)
        search = GridSearchCV(search, grid, cv=folds)
    return search.fit(X, y).predict(queries)


def _answers(model: ResidualClassifier, trial: Trial) -> np.ndarray:
    index = model.explain(trial.of_queries(trial.samples)).class_index
    return np.append(model.classes_, -1)[index]


def _flat(trial: Trial) -> Block:
    return read_flat(trial.samples, slice(None))


def _supervised(trial: Trial) -> tuple[Any, np.ndarray, Any]:
    rows = cells = _flat(trial)
    if not is_numeric(rows):
        training = FitData(trial.of_training(rows), trial.split.given, seed=trial.seed)
        rows = trial.once("numbers", lambda: conversions(training)[0].fit(training).apply(cells))
    rows = rows.astype(float)
    return trial.of_training(rows), trial.split.given, trial.of_queries(rows)
