"""The survey's cases for signals, rasters and graphs with features, and for the labelling loop."""

import itertools
from functools import partial

import graphlearning as gl
import numpy as np
import pandas as pd
from rasters import svm_on_window_means
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier
from survey_cases import INTERFACES, OUTPUTS, Case, command, run_job, tenfold
from survey_data import few_labels, hub_graph, scene, signals, split, table

import distsparse as ds

QUERIES = 300


def signal_classifier(length, n):
    X, labels, queries = split(signals(n + QUERIES, length), QUERIES)
    makers = partial(ds.make_classifier, image_shape=length), partial(KNeighborsClassifier, 1)
    return [lambda make=make: make().fit(X, labels).predict(queries) for make in makers]


def signal_job(interface, n):
    X, labels, queries = split(signals(n + QUERIES, 128), QUERIES)
    np.savez("train.npz", X=X, y=labels)
    np.savez("queries.npz", X=queries)
    inputs, options = ["train.npz", "queries.npz"], {"image_shape": 128}
    return partial(run_job, "classify", inputs, options, interface), signal_classifier(128, n)[0]


def raster_job(name, interface, n):
    bands, labels = scene(round(n**0.5))
    np.save("scene.npy", bands)
    np.save("map.npy", labels)
    inputs = ["scene.npy"] * (2 if name == "classify" else 1)
    job = partial(run_job, name, inputs, {"labels": "map.npy"}, interface)
    return job, partial(svm_on_window_means, bands, labels)


def linked(interface, n):
    """The peer uses the graph alone."""
    (graph, labels), X = hub_graph(n), table(n)[0]
    known = np.flatnonzero((given := few_labels(labels)) >= 0)
    estimator = partial(ds.FrameletClustering().fit, X, given, graph=graph)
    if interface is None:
        return estimator, lambda: gl.ssl.laplace(graph).fit_predict(known, given[known])
    sparse.save_npz("graph.npz", graph)
    np.savez("data.npz", X=X, y=np.where(given < 0, np.nan, given))
    return partial(run_job, "cluster", ["data.npz"], {"graph": "graph.npz"}, interface), estimator


def loop(step, interface, n):
    """A step that follows a clustering, beside making that clustering."""
    X, labels = table(n)
    given = few_labels(labels)
    np.savez("data.npz", X=X, y=np.where(given < 0, np.nan, given))
    np.savez("new.npz", X=X + 0.01)
    pd.DataFrame({"sample": range(50, 100), "label": labels[50:100]}).to_csv(
        "more.csv", index=False
    )
    ds.cluster("data.npz", "first.zarr")
    if step == "Next round":
        ours = partial(run_job, "cluster", ["first.zarr"], {"labels": "more.csv"}, interface)
    elif step == "New samples":
        ours = partial(run_job, "classify", ["first.zarr", "new.npz"], {}, interface)
    elif interface == "function":
        ours = partial(ds.write_review, "first.zarr", "review.html")
    else:
        ours = partial(command, "review first.zarr -o review.html")
    return ours, lambda: ds.cluster("data.npz", next(OUTPUTS))


def structure_cases():
    yield Case("Signals", tenfold(200), "of 128 steps", "1-NN", partial(signal_classifier, 128))
    yield Case("Signals", (200,), "of 2,000 steps", "1-NN", partial(signal_classifier, 2000))
    sizes, peer = tenfold(5000), "Laplace learning"
    yield Case("Graph with features", sizes, "vertices", peer, partial(linked, None))
    for interface in INTERFACES:
        prepare = partial(signal_job, interface)
        yield Case(f"Signals, {interface}", (200,), "of 128 steps", "Estimator", prepare)
        prepare = partial(linked, interface)
        yield Case(f"Graph with features, {interface}", (5000,), "vertices", "Estimator", prepare)
    for name, interface in itertools.product(("classify", "cluster"), INTERFACES):
        sizes = tenfold(16_000) if interface == "function" else (16_000,)
        prepare = partial(raster_job, name, interface)
        yield Case(f"Raster, `{name}`, {interface}", sizes, "pixels", "SVM, window means", prepare)


def loop_cases():
    for step, interface in itertools.product(("Review", "Next round", "New samples"), INTERFACES):
        if (step, interface) != ("Review", "cluster"):
            sizes = tenfold(5000) if interface == "function" else (5000,)
            prepare = partial(loop, step, interface)
            yield Case(f"{step}, {interface}", sizes, "samples", "The first round", prepare)


SECTIONS = {"Time, space and links": structure_cases, "The labelling loop": loop_cases}
