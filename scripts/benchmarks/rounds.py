"""Rounds of labelling, saved clusterings, and graphs with features. Usage: rounds.py [SECTION ...]

DISTSPARSE_DATA names the folder of data sets, and DRAWS the number of draws of labels. Errors are
in percent, and everything runs on one core.
"""

import os
import sys
import tempfile
import time

import numpy as np
from graph_data import archive, draw, error, mnist
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits
from workloads import use_own_blas_kernel

from distsparse import FrameletClustering, adjacency_from_edges, load_model, save_model

DRAWS = range(int(os.environ.get("DRAWS", 3)))


def fit(*arguments, **options):
    return FrameletClustering(n_jobs=1, **options).fit(*arguments)


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def warm_up(X, truth):
    """Load the kernels, so that no timing includes that."""
    fit(X[:12_000], draw(truth[:12_000], 100, 0), affinity="gaussian").predict(X[:100])
    fit(X[:500], draw(truth[:500], 100, 0)).predict(X[:100])


def saved_and_loaded(model):
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, f"{folder}/model.zarr")
        return load_model(f"{folder}/model.zarr").set_params(n_jobs=1)


def banking():
    """One label for each class, then five rounds of as many that the model suggests."""
    data = archive("banking77_minilm")
    X, truth = data["X"].astype(np.float32), data["y"].astype(int)
    for seed in DRAWS:
        given = draw(truth, [1] * 77, seed)
        model = fit(X, given)
        errors = [error(model.transduction_, truth, given)]
        for _ in range(5):
            picks = model.suggest(77)
            given[picks] = truth[picks]
            errors.append(error(model.relabel(given).transduction_, truth, given))
        fresh = error(fit(X, given).transduction_, truth, given)
        expected = [100 * each["expected_error"] for each in model.rounds_]
        print(
            "By round", np.round(errors, 1), "expected", np.round(expected, 1), f"fresh {fresh:.1f}"
        )


def relabelling():
    """All of MNIST: 50 labels and then 100, beside a fresh fit with the same 100."""
    X, truth = mnist()
    warm_up(X, truth)
    for seed in DRAWS:
        given = draw(truth, [10] * 10, seed)
        half = given.copy()
        for label in range(10):
            half[np.flatnonzero(given == label)[::2]] = -1
        fresh, fit_seconds = timed(fit, X, given)
        model, seconds = timed(fit(X, half).relabel, given)
        print(
            f"fit {fit_seconds:.2f} s, error {error(fresh.transduction_, truth, given):.2f}; "
            f"relabel {seconds:.2f} s, error {error(model.transduction_, truth, given):.2f}; "
            f"ratio {seconds / fit_seconds:.2f}"
        )


def new_samples():
    """A random fifth of the rows stays out of the graph."""
    for name, per_class in (("banking77_minilm", 5), ("cifar10_dinov2s", 10)):
        data = archive(name)
        for seed in DRAWS:
            order = np.random.default_rng(seed).permutation(len(data["y"]))
            X, truth = data["X"][order].astype(np.float32), data["y"][order].astype(int)
            new, old = slice(len(X) // 5), slice(len(X) // 5, None)
            given = draw(truth[old], [per_class] * (truth.max() + 1), seed)
            model = saved_and_loaded(fit(X[old], given))
            print(
                f"{name}: fitted {error(model.transduction_, truth[old], given):.1f}, "
                f"new {100 - 100 * model.score(X[new], truth[new]):.1f}"
            )


def throughput():
    """70,000 embeddings of 128 features: the principal components of MNIST.

    The new samples are its 10,000 test digits. In the fitted set, training digits that are moved
    by one pixel take their place.
    """
    images, truth = mnist()
    new_images, new_truth = images[60_000:].copy(), truth[60_000:].copy()
    images[60_000:], truth[60_000:] = np.roll(images[:10_000], 1, axis=1), truth[:10_000]
    components = PCA(128, random_state=0).fit(images[:10_000].astype(np.float32))
    X, new = (components.transform(each.astype(np.float32)) for each in (images, new_images))
    warm_up(X, truth)
    given = draw(truth, [10] * 10, 0)
    model = saved_and_loaded(fit(X, given))
    index_seconds = timed(model.predict, new[:1])[1]
    found, seconds = timed(model.predict, new)
    print(
        f"fitted {error(model.transduction_, truth, given):.2f}, "
        f"new {100 * np.mean(found != new_truth):.2f}; {len(new) / seconds:,.0f} a second, "
        f"after {index_seconds:.2f} s to index {len(model.choices_['views'])} views"
    )


def cora():
    """Accuracy on the standard split, with no validation labels."""
    data = archive("cora")
    X, truth, test = data["features"], data["labels"], data["idx_test"]
    given = np.where(np.isin(np.arange(len(truth)), data["idx_train"]), truth, -1)
    graph = adjacency_from_edges(data["edges"])
    models = {
        "both": (both := fit(X, given, graph)),
        "graph alone": fit(graph, given, affinity="precomputed"),
        "features alone": fit(X, given),
    }
    for seed in DRAWS:
        order = np.random.default_rng(seed).permutation(len(truth))
        models[f"shuffled features {seed}"] = fit(X[order], given, graph)
        models[f"random graph {seed}"] = fit(X, given, graph[order][:, order])
    for name, model in sorted(models.items()):
        print(f"{name}: {100 * np.mean(model.transduction_[test] == truth[test]):.1f}")
    splits = (draw(truth, [20] * 7, seed) for seed in range(3 * len(DRAWS)))
    errors = [error(both.relabel(y, replace=True).transduction_, truth, y) for y in splits]
    print(f"both, over {len(errors)} random splits: {100 - np.mean(errors):.1f}")


if __name__ == "__main__":
    use_own_blas_kernel()
    sections = {
        each.__name__: each for each in (banking, relabelling, new_samples, throughput, cora)
    }
    with threadpool_limits(1):
        for name in sys.argv[1:] or sections:
            print(f"== {name}", flush=True)
            sections[name]()
