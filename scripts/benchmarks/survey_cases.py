"""The survey's cases. Each prepares its input in a folder, and gives our call and the peer's."""

import itertools
import shlex
import subprocess
import sys
from functools import partial

import graphlearning as gl
import numpy as np
import pandas as pd
import pygsp
import xarray as xr
from files import MEASURE
from scipy import ndimage, sparse
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.svm import SVC
from survey_files import FORMATS
from workloads import spams_lasso

import distsparse as ds
from distsparse.io.samples import read_rows


class Peak(int):
    """The bytes of a command's largest process."""


def table(n, width=64, n_classes=10, distinct=None):
    """Overlapping classes on a curved surface of five dimensions, with noise."""
    random = np.random.default_rng(0)
    labels = np.arange(distinct or n) % n_classes
    latent = 2 * random.normal(size=(n_classes, 5))[labels] + random.normal(size=(len(labels), 5))
    X = np.sin(latent @ random.normal(0, 0.25, (5, width)) + random.uniform(0, 6, width))
    X += random.normal(0, 0.05, X.shape)
    rows = np.arange(n) % len(labels)
    return X[rows], labels[rows]


def pictures(n):
    X, labels = table(n, 256)
    return ndimage.gaussian_filter(X.reshape(-1, 16, 16), (0, 1, 1)), labels


def split(data, n_queries):
    X, labels = data
    return X[n_queries:], labels[n_queries:], X[:n_queries]


def few_labels(labels):
    return np.where(np.arange(len(labels)) < 5 * (labels.max() + 1), labels, -1)


def hub_graph(n):
    """Ten communities, in which some vertices have thousands of edges."""
    random = np.random.default_rng(0)
    heads, strays = np.repeat(np.arange(n), 8), random.random(8 * n) < 0.1
    tails = (n // 10 * random.random(8 * n) ** 4).astype(int) * 10 + (heads + strays) % 10
    edges = sparse.csr_matrix((1.0 * (heads != tails), (heads, tails)), (n, n))
    return edges + edges.T, np.arange(n) % 10


def command(line):
    arguments = [sys.executable, "-c", MEASURE, sys.executable, *shlex.split(line)]
    output = subprocess.run(arguments, check=True, capture_output=True).stdout
    return Peak(1024 * int(output.split()[1]))


def classifier(method, params, n, _):
    X, labels, queries = split(pictures(n + 300), 300)
    flat, flat_queries = (part.reshape(len(part), -1) for part in (X, queries))
    peer = KNeighborsClassifier(1) if method == "nn" else SVC()
    return (
        lambda: ds.make_classifier(method, **params).fit(X, labels).predict(queries),
        lambda: peer.fit(flat, labels).predict(flat_queries),
    )


def default_classifier(shape, _):
    X, labels, queries = split(table(5000, **shape), 1000)
    return (
        lambda: ds.make_classifier().fit(X, labels).predict(queries),
        lambda: SVC().fit(X, labels).predict(queries),
    )


def single_queries(_):
    X, labels, queries = split(table(4100), 100)
    models = ds.make_classifier().fit(X, labels), SVC().fit(X, labels)
    return [lambda m=model: [m.predict(query[None]) for query in queries] for model in models]


def solver(n_atoms, shape, n_queries, _):
    atoms, _, queries = split(table(n_atoms + n_queries, **shape), n_queries)
    atoms, queries = (part / np.linalg.norm(part, axis=1)[:, None] for part in (atoms, queries))
    return (
        lambda: ds.sparse_code(atoms, queries, 0.02),
        lambda: spams_lasso(atoms, queries, 0.02),
    )


def clustering(model, n, shape, _):
    X, labels = table(n, **shape)
    given = few_labels(labels)
    known, priors = np.flatnonzero(given >= 0), gl.utils.class_priors(labels)

    def poisson_mbo():
        return gl.ssl.poisson_mbo(gl.weightmatrix.knn(X, 10), priors).fit_predict(
            known, given[known]
        )

    return lambda: ds.FrameletClustering(model).fit(X, given), poisson_mbo


def given_graph(n, _):
    graph, labels = hub_graph(n)
    given, model = (
        few_labels(labels),
        ds.FrameletClustering(affinity="precomputed", trust_labels=True),
    )
    known = np.flatnonzero(given >= 0)
    return lambda: model.fit(graph, given), lambda: gl.ssl.laplace(graph).fit_predict(
        known, given[known]
    )


def transform(n, _):
    adjacency, signals = hub_graph(n)[0], np.random.default_rng(0).normal(size=(n, 4))
    frame, graph = ds.GraphFramelet(adjacency), pygsp.graphs.Graph(adjacency)
    graph.estimate_lmax("bounds")
    bank = pygsp.filters.Filter(graph, [np.sin, np.cos])
    return lambda: frame.analyze(signals), lambda: bank.filter(signals, order=7)


def neighbours(n, shape, _):
    X = table(n, **shape)[0]
    return lambda: ds.nearest_neighbors(
        X, 10
    ), lambda: NearestNeighbors(n_neighbors=10).fit(X).kneighbors()


def job(kind, interface, n, folder):
    """A job on files, beside the estimator on the same arrays."""
    outputs = (folder / f"{number}.zarr" for number in itertools.count())
    if kind == "classify":
        X, labels, queries = split(pictures(n + max(200, n // 20)), n)
        inputs = [folder / "train.npz", folder / "queries.npz"]
        np.savez(inputs[0], images=X, labels=labels)
        np.savez(inputs[1], images=queries)
        estimator = lambda: ds.make_classifier().fit(X, labels).predict(queries)  # noqa: E731
    else:
        X, labels = table(n)
        inputs, given = [folder / "data.npz"], few_labels(labels)
        np.savez(inputs[0], X=X, y=np.where(given < 0, np.nan, given))
        estimator = partial(ds.FrameletClustering().fit, X, given)
    if interface == "function":
        return lambda: getattr(ds, kind)(*inputs, next(outputs)), estimator
    line = f"-m distsparse {kind} {' '.join(map(str, inputs))}" + " --workers 2" * (
        interface == "cluster"
    )
    return lambda: command(f"{line} -o {next(outputs)}"), estimator


def start_up(line, folder):
    X, labels, queries = split(pictures(400), 200)
    np.savez(folder / "train.npz", images=X, labels=labels)
    np.savez(folder / "queries.npz", images=queries)
    lines = (line.format(folder, number) for number in itertools.count())
    imports = "pass" if "help" in line else "import numba, scipy.linalg, sklearn.base, xarray, zarr"
    return lambda: command(f"-m distsparse {next(lines)}"), lambda: command(f"-c '{imports}'")


def reader(name, n, folder):
    _, write, read = FORMATS[name]
    path = write(folder, *table(n))
    return lambda: read_rows(ds.open_dataset(path)), lambda: read(path)


def output(name, n, folder):
    X, labels = table(n, 5)
    data = xr.Dataset({"data": (("sample", "feature"), X), "label": ("sample", labels)})
    cube = folder / "cube.zarr"
    ds.classify(data.isel(sample=slice(100)), data, cube, method="nn")

    def with_pandas():
        stored = xr.open_zarr(cube, chunks=None)
        columns = {key: stored[key] for key in stored if stored[key].ndim == 1}
        wide = [stored[key].to_pandas().add_prefix(key) for key in stored if stored[key].ndim == 2]
        pd.concat([pd.DataFrame(columns), *wide], axis=1).to_csv(folder / "pandas.csv")

    if name == "export":
        return lambda: ds.export(cube, folder / "out.csv", overwrite=True), with_pandas
    return lambda: ds.write_report(cube, folder / "out.html"), lambda: xr.open_zarr(
        cube, chunks=None
    ).load()


ODD_SHAPES = {
    "5 features": {"width": 5},
    "5,000 features": {"width": 5000},
    "2 classes": {"n_classes": 2},
    "500 classes": {"n_classes": 500},
    "200 distinct rows": {"distinct": 200},
}
REDUCED = {"n_components": 30}
METHODS = {
    "auto": {},
    **dict.fromkeys(["src", "yang", "tsrc-1d", "tsrc-2d"], REDUCED),
    "tsrc": {"n_components": 10},
    **{name: {} for name in ["nn", "nfl", "ns", "ncsc", "ncsc-collaborative"]},
}
SMALL_JOB = (
    "classify {0}/train.npz {0}/queries.npz -o {0}/{1}.zarr"
    " --penalty 0.05 --components 100 --no-deskew --no-equalize --no-whiten"
)


def all_cases():
    """The feature, the input, the peer's name, and how to prepare both calls."""
    for n in (100, 1000, 10_000):
        yield "`sparse_code`", f"{n:,} atoms", "SPAMS", partial(solver, n, {}, 1000)
    for name, shape in ODD_SHAPES.items():
        if "classes" not in name:
            yield "`sparse_code`", name, "SPAMS", partial(solver, 2000, shape, 300)
    yield "`sparse_code`", "one query", "SPAMS", partial(solver, 2000, {}, 1)

    for method, params in [*METHODS.items(), ("auto", {"occlusion": True})]:
        name, peer = (
            "occlusion" if "occlusion" in params else method,
            "1-NN" if method == "nn" else "SVM",
        )
        for n in (20, 200) if name in ("tsrc", "occlusion") else (100, 1000, 10_000):
            yield f"`{name}`", f"{n:,} images", peer, partial(classifier, method, params, n)
    for name, shape in ODD_SHAPES.items():
        yield "`auto`", name, "SVM", partial(default_classifier, shape)
    yield "`auto`", "100 single queries", "SVM", single_queries

    for model in ("quadratic", "exact", "robust", "least-squares"):
        for n in (300, 3000, 30_000) if model == "quadratic" else (300, 3000):
            yield f"`{model}`", f"{n:,} points", "Poisson MBO", partial(clustering, model, n, {})
    for name, shape in ODD_SHAPES.items():
        yield "`quadratic`", name, "Poisson MBO", partial(clustering, "quadratic", 4000, shape)
    for n in (1000, 20_000, 200_000):
        yield "Given graph", f"{n:,} vertices, hubs", "Laplace learning", partial(given_graph, n)
        yield "`analyze`", f"{n:,} vertices, hubs", "PyGSP", partial(transform, n)
    for n in (300, 5000, 50_000):
        yield "`nearest_neighbors`", f"{n:,} points", "scikit-learn", partial(neighbours, n, {})
    for name, shape in ODD_SHAPES.items():
        if "classes" not in name:
            yield "`nearest_neighbors`", name, "scikit-learn", partial(neighbours, 5000, shape)

    for kind, interface in itertools.product(
        ["classify", "cluster"], ["function", "command", "cluster"]
    ):
        for n in (200, 5000, 50_000):
            prepare = partial(job, kind, interface, n)
            yield f"`{kind}`, {interface}", f"{n:,} samples", "The estimator", prepare
    yield "Start-up", "`--help`", "Bare Python", partial(start_up, "--help")
    yield "Start-up", "`classify` of 200", "Its imports", partial(start_up, SMALL_JOB)

    for name, (library, _, _) in FORMATS.items():
        for n in (2000, 20_000):
            yield f"Read {name}", f"{n:,} rows", library, partial(reader, name, n)
    for n in (200, 20_000, 200_000):
        yield "`export`", f"{n:,} rows", "pandas", partial(output, "export", n)
        yield "`report`", f"{n:,} rows", "Loading the cube", partial(output, "report", n)
