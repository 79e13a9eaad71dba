"""Errors of graph clustering on public data. Usage: graph_accuracy.py [SECTION ...]

DISTSPARSE_DATA names the folder of data sets. Errors are percentages of the unlabelled samples.
"""

import sys
from statistics import mode

import numpy as np
from graph_data import archive, banknote, draw, error, mnist
from scipy.sparse.csgraph import connected_components

from distsparse import FrameletClustering, adjacency_from_edges
from distsparse.graph.weights import graph_from_points
from distsparse.samples.partition import Partition

UNEQUAL_SIZES = [4000, 3000, 2000, 1500, 1000, 700, 500, 400, 300, 200]


def show(name: str, values: list[float]) -> None:
    spread = np.std(values, ddof=1) / len(values) ** 0.5
    print(f"{name:48} {np.mean(values):6.2f} ± {spread:.2f} over {len(values)} draws", flush=True)


def measure(name, X, truth, size, n_draws, flipped=0.0, **parameters) -> None:
    errors, precisions, recalls = [], [], []
    for seed in range(n_draws):
        given = draw(truth, size, seed, flipped)
        model = FrameletClustering(n_jobs=1, **parameters).fit(X, given)
        errors.append(error(model.transduction_, truth, given))
        wrong = (given != -1) & (given != truth)
        precisions.extend(100 * wrong[model.suspect_])
        recalls.extend(100 * model.suspect_[wrong])
    show(name, errors)
    if flipped and precisions:
        print(
            f"    flagged with precision {np.mean(precisions):.1f}, recall {np.mean(recalls):.1f}"
        )


def small() -> None:
    measure("banknote, 50 labels", *banknote(), 50, 96)
    measure("banknote, 10% flipped", *banknote(), 50, 96, 0.1)
    for name, size in (("leukemia", [23, 12]), ("lung", [75, 15])):
        measure(name, archive(name)["X"], archive(name)["y"], size, 96)


def four_nine() -> None:
    measure("MNIST 4/9, 500 labels", *mnist((4, 9)), 500, 16)
    measure("MNIST 4/9, 20% flipped", *mnist((4, 9)), 500, 16, 0.2)


def ten_classes() -> None:
    for per_class in (100, 5, 1):
        measure(f"MNIST, {per_class} per class", *mnist(), [per_class] * 10, 16)


def paper() -> None:
    """The paper's models. The graphs do not depend on the labels, so each is built once."""
    X, truth = mnist((4, 9))
    fitted = FrameletClustering(affinity="gaussian", trust_labels=True).fit(X, draw(truth, 50, 0))
    as_in_paper = {"model": "exact", "threshold": 0.5, "trust_labels": True}
    graph = fitted.affinity_matrix_
    measure(
        "4/9, exact, paper's graph", graph, truth, 500, 32, affinity="precomputed", **as_in_paper
    )


def robust() -> None:
    """Flipped labels, with the paper's threshold, so that the models alone are compared."""
    cases = (("4/9", mnist((4, 9)), 500, 16, 0.2), ("banknote", banknote(), 50, 96, 0.1))
    for name, (X, truth), *protocol in cases:
        points = (X - X.mean(axis=0)).astype(np.float32)
        graph, _ = graph_from_points(Partition.whole(len(X)), points)
        for model in ("exact", "robust"):
            title = f"{name} flipped, {model}, raw-view graph"
            measure(
                title, graph, truth, *protocol, model=model, affinity="precomputed", threshold=0.5
            )


def cora() -> None:
    """Poisson learning needs a connected graph, so the peers also get the largest component."""
    import graphlearning

    data = archive("cora")
    truth, whole = data["labels"], adjacency_from_edges(data["edges"])
    given = np.where(np.isin(np.arange(len(truth)), data["idx_train"]), truth, -1)
    is_test = np.isin(np.arange(len(truth)), data["idx_test"])
    component = connected_components(whole)[1]
    for name, kept in (("all", component >= 0), ("largest", component == mode(component))):
        graph, known = whole[kept][:, kept].astype(float), np.flatnonzero(given[kept] != -1)
        ours = FrameletClustering(affinity="precomputed").fit_predict(graph, given[kept])
        found, scored = {"distsparse": ours}, is_test[kept] & (ours != -1)
        for method in (graphlearning.ssl.laplace, graphlearning.ssl.poisson):
            found[method.__name__] = method(graph).fit_predict(known, truth[kept][known])
        for method, classes in found.items():
            wrong = (classes != truth[kept])[scored]
            print(f"Cora, {name}, {method}: {100 * wrong.mean():.1f} of {len(wrong)} vertices")


def unequal() -> None:
    """Clean labels on digits whose classes hold from 4,000 down to 200 samples."""
    X, truth = mnist()
    rows = np.concatenate([np.flatnonzero(truth == c)[:n] for c, n in enumerate(UNEQUAL_SIZES)])
    X, truth = X[rows], truth[rows]
    results: dict[str, list[float]] = {}

    def fit(given: np.ndarray, more: np.ndarray) -> np.ndarray:
        given = given.copy()
        given[more] = truth[more]
        return FrameletClustering(n_jobs=1).fit_predict(X, given)

    for seed in range(8):
        given = draw(truth, [max(size // 100, 3) for size in UNEQUAL_SIZES], seed)
        model = FrameletClustering(n_jobs=1).fit(X, given)
        chance = np.random.default_rng(seed).choice(np.flatnonzero(given == -1), 25, replace=False)
        hidden = 9 - seed % 4
        blind = FrameletClustering(n_jobs=1).fit(X, np.where(given == hidden, -1, given))
        outcome = {
            "labels flagged, %": 100 * model.suspect_[given != -1].mean(),
            "error": error(model.transduction_, truth, given),
            "error in the smallest class": 100 * np.mean(model.transduction_[truth == 9] != 9),
            "error with 25 random labels more": error(fit(given, chance), truth, given),
            "error with 25 suggested": error(fit(given, model.suggest(25)), truth, given),
            "unlabelled class found by 25 random, %": 100.0 * (hidden in truth[chance]),
            "unlabelled class found by 25 suggested, %": 100.0
            * (hidden in truth[blind.suggest(25)]),
        }
        for name, value in outcome.items():
            results.setdefault(name, []).append(value)
    for name, values in results.items():
        show(name, values)


SECTIONS = {f.__name__: f for f in (small, four_nine, ten_classes, paper, robust, cora, unequal)}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
