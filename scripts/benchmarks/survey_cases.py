"""The survey's cases. Each prepares an input of size `n`, and gives our call and the peer's."""

import itertools
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import graphlearning as gl
import numpy as np
import pandas as pd
import pygsp
import xarray as xr
from files import MEASURE
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.svm import SVC
from survey_data import few_labels, hub_graph, pictures, split, table
from survey_files import FORMATS
from workloads import spams_lasso

import distsparse as ds
from distsparse.io.samples import read_rows

OUTPUTS = (f"{number}.zarr" for number in itertools.count())
IMPORTS = "import numba, scipy.linalg, sklearn.base, xarray, zarr"
UNTUNED = "--penalty 0.05 --components 100 --no-deskew --no-equalize --no-whiten"
ODD_SHAPES = {
    "5 features": {"width": 5},
    "5,000 features": {"width": 5000},
    "200 distinct rows": {"distinct": 200},
    "2 classes": {"n_classes": 2},
    "500 classes": {"n_classes": 500},
}
CLASSIFIERS = {
    "auto": {},
    **{
        name: {"method": name, "n_components": 30} for name in ("src", "yang", "tsrc-1d", "tsrc-2d")
    },
    "tsrc": {"method": "tsrc", "n_components": 10},
    **{name: {"method": name} for name in ("nn", "nfl", "ns", "ncsc", "ncsc-collaborative")},
    "occlusion": {"occlusion": True},
}
MODELS = ("quadratic", "exact", "robust", "least-squares")
INTERFACES = ("function", "command", "cluster")


class Case(NamedTuple):
    feature: str
    sizes: tuple[int, ...]
    unit: str
    peer: str
    prepare: partial


class Peak(int):
    """The bytes of a command's largest process."""


def python(*arguments):
    line = [sys.executable, "-c", MEASURE, sys.executable, *arguments]
    return Peak(1024 * int(subprocess.run(line, check=True, capture_output=True).stdout.split()[1]))


def command(line):
    return python("-m", "distsparse", *line.split())


def solver(n_queries, shape, n):
    atoms, _, queries = split(table(n + n_queries, **shape), n_queries)
    atoms, queries = (part / np.linalg.norm(part, axis=1)[:, None] for part in (atoms, queries))
    return partial(ds.sparse_code, atoms, queries, 0.02), partial(spams_lasso, atoms, queries, 0.02)


def classifier(params, data, n_queries, n):
    X, labels, queries = split(data(n + n_queries), n_queries)
    flat, flat_queries = (part.reshape(len(part), -1) for part in (X, queries))
    peer = KNeighborsClassifier(1) if params.get("method") == "nn" else SVC()
    return (
        lambda: ds.make_classifier(**params).fit(X, labels).predict(queries),
        lambda: peer.fit(flat, labels).predict(flat_queries),
    )


def single_queries(n):
    X, labels, queries = split(table(4000 + n), n)
    models = ds.make_classifier().fit(X, labels), SVC().fit(X, labels)
    return [lambda m=model: [m.predict(query[None]) for query in queries] for model in models]


def clustering(model, shape, n):
    X, labels = table(n, **shape)
    given = few_labels(labels)
    known, priors = np.flatnonzero(given >= 0), gl.utils.class_priors(labels)

    def poisson_mbo():
        peer = gl.ssl.poisson_mbo(gl.weightmatrix.knn(X, 10), priors)
        return peer.fit_predict(known, given[known])

    return partial(ds.FrameletClustering(model).fit, X, given), poisson_mbo


def given_graph(n):
    graph, labels = hub_graph(n)
    given = few_labels(labels)
    known = np.flatnonzero(given >= 0)
    model = ds.FrameletClustering(affinity="precomputed", trust_labels=True)
    return (
        lambda: model.fit(graph, given),
        lambda: gl.ssl.laplace(graph).fit_predict(known, given[known]),
    )


def transform(direction, n):
    adjacency, random = hub_graph(n)[0], np.random.default_rng(0)
    frame, graph = ds.GraphFramelet(adjacency), pygsp.graphs.Graph(adjacency)
    graph.estimate_lmax("bounds")
    bank = pygsp.filters.Filter(graph, [np.sin, np.cos])
    ours = random.normal(size=(n, 4) if direction == "analyze" else (2, n, 4))
    theirs = ours if direction == "analyze" else np.moveaxis(ours, 0, -1).copy()
    return partial(getattr(frame, direction), ours), partial(bank.filter, theirs, order=7)


def neighbours(shape, n):
    X = table(n, **shape)[0]
    peer = NearestNeighbors(n_neighbors=10)
    return partial(ds.nearest_neighbors, X, 10), lambda: peer.fit(X).kneighbors()


def classify_job(params, interface, n):
    """A job on files, beside the estimator on the same arrays."""
    X, labels, queries = split(pictures(n + max(200, n // 20)), n)
    np.savez("train.npz", images=X, labels=labels)
    np.savez("queries.npz", images=queries)
    job = partial(run_job, "classify", ["train.npz", "queries.npz"], params, interface)
    return job, lambda: ds.make_classifier(**params).fit(X, labels).predict(queries)


def cluster_job(model, interface, n):
    X, labels = table(n)
    given = few_labels(labels)
    np.savez("data.npz", X=X, y=np.where(given < 0, np.nan, given))
    job = partial(run_job, "cluster", ["data.npz"], {"model": model}, interface)
    return job, partial(ds.FrameletClustering(model).fit, X, given)


def run_job(kind, inputs, params, interface):
    if interface == "function":
        return getattr(ds, kind)(*inputs, next(OUTPUTS), **params)
    options = [
        f"--{name.removeprefix('n_').replace('_', '-')}={value}" for name, value in params.items()
    ]
    options += ["--workers=2"] * (interface == "cluster")
    return command(" ".join([kind, *inputs, "-o", next(OUTPUTS), *options]))


def show_help(_):
    return partial(command, "--help"), partial(python, "-c", "pass")


def start_up(n):
    classify_job({}, "command", n)
    return (
        lambda: command(f"classify train.npz queries.npz -o {next(OUTPUTS)} {UNTUNED}"),
        partial(python, "-c", IMPORTS),
    )


def reader(name, interface, n):
    _, write, read = FORMATS[name]
    Path("input").mkdir()
    path = write(Path("input"), *table(n))
    if interface == "function":
        return lambda: read_rows(ds.open_dataset(path)), partial(read, path)
    imports = partial(python, "-c", "import xarray, zarr")
    return lambda: command(f"convert {path} -o {next(OUTPUTS)}"), imports


def output(name, interface, n):
    X, labels = table(n, 5)
    data = xr.Dataset({"data": (("sample", "feature"), X), "label": ("sample", labels)})
    ds.classify(data.isel(sample=slice(100)), data, "cube.zarr", method="nn")

    def load():
        return xr.open_zarr("cube.zarr", chunks=None).load()

    def with_pandas():
        stored = load()
        columns = {key: stored[key] for key in stored if stored[key].ndim == 1}
        wide = [stored[key].to_pandas().add_prefix(key) for key in stored if stored[key].ndim == 2]
        pd.concat([pd.DataFrame(columns), *wide], axis=1).to_csv("pandas.csv")

    write, file, peer = {
        "export": (ds.export, "out.csv", with_pandas),
        "report": (ds.write_report, "out.html", load),
    }[name]
    function = partial(write, "cube.zarr", file)
    if interface == "function":
        return function, peer
    return partial(command, f"{name} cube.zarr -o {file}"), function


def tenfold(usual):
    return usual // 10, usual, usual * 10


def solver_cases():
    yield Case("`sparse_code`", tenfold(1000), "atoms", "SPAMS", partial(solver, 1000, {}))
    for name, shape in list(ODD_SHAPES.items())[:3]:
        yield Case("`sparse_code`", (2000,), f"atoms, {name}", "SPAMS", partial(solver, 300, shape))
    yield Case("`sparse_code`", tenfold(2000), "atoms, one query", "SPAMS", partial(solver, 1, {}))


def classifier_cases():
    for name, params in CLASSIFIERS.items():
        sizes = tenfold(200 if name in ("tsrc", "occlusion") else 1000)
        peer = "1-NN" if name == "nn" else "SVM"
        yield Case(f"`{name}`", sizes, "images", peer, partial(classifier, params, pictures, 300))
    for name, shape in ODD_SHAPES.items():
        prepare = partial(classifier, {}, partial(table, **shape), 1000)
        yield Case("`auto`", (4000,), f"rows, {name}", "SVM", prepare)
    yield Case("`auto`", (100,), "single queries", "SVM", partial(single_queries))


def graph_cases():
    for model in MODELS:
        sizes = tenfold(3000 if model == "quadratic" else 1000)
        yield Case(f"`{model}`", sizes, "points", "Poisson MBO", partial(clustering, model, {}))
    for name, shape in ODD_SHAPES.items():
        prepare = partial(clustering, "quadratic", shape)
        yield Case("`quadratic`", (4000,), f"points, {name}", "Poisson MBO", prepare)
    sizes, unit = tenfold(20_000), "vertices, hubs"
    yield Case("Given graph", sizes, unit, "Laplace learning", partial(given_graph))
    for direction in ("analyze", "synthesize"):
        yield Case(f"`{direction}`", sizes, unit, "PyGSP", partial(transform, direction))
    name, peer = "`nearest_neighbors`", "scikit-learn"
    yield Case(name, tenfold(5000), "points", peer, partial(neighbours, {}))
    for unit, shape in list(ODD_SHAPES.items())[:3]:
        yield Case(name, (5000,), f"points, {unit}", peer, partial(neighbours, shape))


def interface_cases():
    peer = "Estimator"
    for (name, params), interface in itertools.product(CLASSIFIERS.items(), INTERFACES):
        sizes = tenfold(5000) if name == "auto" else (5000,)
        prepare = partial(classify_job, params, interface)
        yield Case(f"`{name}`, {interface}", sizes, "queries", peer, prepare)
    for model, interface in itertools.product(MODELS, INTERFACES):
        sizes = tenfold(5000) if model == "quadratic" else (1000,)
        prepare = partial(cluster_job, model, interface)
        yield Case(f"`{model}`, {interface}", sizes, "points", peer, prepare)
    yield Case("`--help`", (1,), "call", "Bare Python", partial(show_help))
    yield Case("`classify`, untuned", (200,), "queries", "Its imports", partial(start_up))


def file_cases():
    sizes = tenfold(2000)
    for name, (library, _, _) in FORMATS.items():
        yield Case(f"Read {name}", sizes, "rows", library, partial(reader, name, "function"))
        prepare = partial(reader, name, "command")
        yield Case(f"`convert` {name}", sizes[2:], "rows", "Its imports", prepare)
    for name, peer in (("export", "pandas"), ("report", "Loading the cube")):
        sizes = tenfold(20_000)
        yield Case(f"`{name}`", sizes, "rows", peer, partial(output, name, "function"))
        prepare = partial(output, name, "command")
        yield Case(f"`{name}`, command", sizes, "rows", "Function", prepare)


SECTIONS = {
    "Solver": solver_cases,
    "Classifiers": classifier_cases,
    "Graphs": graph_cases,
    "Interfaces": interface_cases,
    "Files": file_cases,
}
