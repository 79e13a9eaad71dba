"""The default classifier's error beside an RBF SVM's and k-NN's on the very same features.

python scripts/benchmarks/accuracy.py [DATA_SET ...]
"""

import sys
import time

import numpy as np
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from workloads import data_set, draw_per_class, mnist

from distsparse import SparseRepresentationClassifier


def digits(per_class, n_rounds):
    train, labels, test, truth = mnist()
    for seed in range(n_rounds):
        rows = draw_per_class(labels, per_class, seed) if per_class else slice(None)
        yield train[rows], labels[rows], test, truth


def faces(name, per_class, n_rounds):
    images, labels = data_set(name)["images"], data_set(name)["labels"]
    for seed in range(n_rounds):
        train = np.isin(np.arange(len(labels)), draw_per_class(labels, per_class, seed))
        yield images[train], labels[train], images[~train], labels[~train]


def folds(X, y):
    for seed in range(4):
        for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y):
            yield X[train], y[train], X[test], y[test]


SPLITS = {
    "mnist-350": lambda: digits(350, 3),
    "mnist": lambda: digits(None, 1),
    "orl": lambda: faces("orl", 5, 20),
    "yaleb": lambda: faces("yaleb", 16, 3),
    "wine": lambda: folds(*datasets.load_wine(return_X_y=True)),
    "cancer": lambda: folds(*datasets.load_breast_cancer(return_X_y=True)),
    "iris": lambda: folds(*datasets.load_iris(return_X_y=True)),
    "moons": lambda: folds(*datasets.make_moons(1000, noise=0.15, random_state=0)),
}


def one_round(train, labels, test, truth):
    """Errors in percent, then the seconds to fit, to fit with the choices given, and to predict."""
    start = time.perf_counter()
    model = SparseRepresentationClassifier().fit(train, labels)
    fitted = time.perf_counter()
    scores = [model.score(test, truth)]
    predicted = time.perf_counter()
    chosen = {name: value for name, value in model.choices_.items() if name in model.get_params()}
    SparseRepresentationClassifier(**chosen).fit(train, labels)
    seconds = fitted - start, time.perf_counter() - predicted, predicted - fitted

    features, queries = map(model.training_.features_of, (train, test))
    for peer in (SVC(C=10), KNeighborsClassifier(3, weights="distance")):
        scores.append(peer.fit(features, labels).score(queries, truth))
    is_table, plain = train.ndim == 2, make_pipeline(StandardScaler(), SVC())
    scores.append(plain.fit(train, labels).score(test, truth) if is_table else np.nan)
    return [*(100 - 100 * np.array(scores)), *seconds], model.choices_


if __name__ == "__main__":
    print("data set     ours     SVM    3-NN  std SVM   fit s untuned predict")
    for name in sys.argv[1:] or SPLITS:
        figures, choices = zip(*(one_round(*split) for split in SPLITS[name]()), strict=True)
        chosen = {key: value for key, value in choices[0].items() if value}
        print(
            f"{name:9}", *(f"{mean:7.2f}" for mean in np.mean(figures, axis=0)), chosen, flush=True
        )
