"""Graph clustering beside its peers, on one core. Usage: graph_speed.py [SECTION ...]

DISTSPARSE_DATA names the folder of data sets. Times are the best of a few warm runs.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from graph_data import draw, error, mnist
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits
from workloads import use_own_blas_kernel

from distsparse import FrameletClustering, GraphFramelet, nearest_neighbors
from distsparse.graph.laplacian import Graph
from distsparse.labelling.admm import PrimalDual
from distsparse.labelling.penalties import Penalty
from distsparse.labelling.progress import Watcher
from distsparse.labelling.settings import Settings
from distsparse.samples.partition import Partition


def timed(function: Callable, repeats: int = 1):
    """The least time in seconds, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def show(name: str, ours: float, theirs: float, note: str = "") -> None:
    print(f"{name:52} {ours:9.4g} s {theirs:9.4g} s {theirs / ours:6.1f}×  {note}", flush=True)


def four_nine_graph(affinity: str) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    X, truth = mnist((4, 9))
    given = draw(truth, 500, 0)
    fitted = FrameletClustering(affinity=affinity, trust_labels=True, n_jobs=1).fit(X, given)
    return fitted.affinity_matrix_, truth, given


def transform() -> None:
    import pygsp

    adjacency, _, _ = four_nine_graph("gaussian")
    frame = GraphFramelet(adjacency, n_jobs=1)
    graph = pygsp.graphs.Graph(sparse.csr_matrix(adjacency, dtype=float))
    graph.estimate_lmax()
    masks = [lambda x: np.sin(frame.scale * x / 2), lambda x: np.cos(frame.scale * x / 2)]
    bank = pygsp.filters.Filter(graph, masks)
    for shape in ((graph.N,), (graph.N, 16)):
        f = np.random.default_rng(0).normal(size=shape)
        ours, bands = timed(lambda f=f: frame.analyze(f), 30)
        theirs, expected = timed(lambda f=f: bank.filter(f, order=7), 10)
        difference = np.abs(np.moveaxis(bands, 0, -1) - expected).max()
        show(f"analyze {shape}, PyGSP", ours, theirs, f"largest difference {difference:.0e}")


def scipy_admm_step(adjacency, given: np.ndarray, n_problems: int) -> Callable:
    """Equation 3.6 as printed: eight terms, and a recurrence for each band in each direction."""
    degree = adjacency.sum(axis=1, dtype=float)[:, None]
    laplacian = sparse.diags_array(degree[:, 0]) - adjacency.astype(float)
    shifted = (laplacian / degree.max() - sparse.eye_array(len(degree))).tocsr()
    series = [
        np.polynomial.chebyshev.chebinterpolate(lambda x, m=mask: m(np.pi * (x + 1) / 4), 7)
        for mask in (np.sin, np.cos)
    ]
    known = np.flatnonzero(given != -1)
    f = np.repeat(given[known, None], n_problems, axis=1)
    d, b = np.zeros((2, 2, len(degree), n_problems))
    b_labels = np.zeros(f.shape)

    def filtered(terms: np.ndarray, x: np.ndarray) -> np.ndarray:
        previous, current = x, shifted @ x
        result = terms[0] * previous + terms[1] * current
        for term in terms[2:]:
            previous, current = current, 2 * (shifted @ current) - previous
            result += term * current
        return result

    def step() -> None:
        u = sum(filtered(terms, band) for terms, band in zip(series, d - b, strict=True))
        u[known] = (u[known] + f - b_labels) / 2
        b[:] += [filtered(terms, u) for terms in series]
        d[0], d[1] = np.sign(b[0]) * np.maximum(np.abs(b[0]) - degree / 50, 0), b[1]
        b[:] -= d
        b_labels[:] += u[known] - f

    return step


def admm() -> None:
    adjacency, _, given = four_nine_graph("gaussian")
    known = np.flatnonzero(given != -1)
    graph = Graph(Partition.whole(len(given)), adjacency)
    solver = PrimalDual(Penalty.of(graph, Settings(), error=0), "exact", 1e-12, 400)
    for n_problems in (1, 16):
        targets, clock = np.repeat(given[known, None], n_problems, axis=1), []
        watcher = Watcher(lambda state, clock=clock: clock.append(time.perf_counter()))
        solver.solve(known, np.ones(targets.shape), targets, watcher)
        ours = (clock[-1] - clock[-301]) / 300
        one, _ = timed(scipy_admm_step(adjacency, given, 1), 30)
        show(f"ADMM step, {n_problems} problems, SciPy one at a time", ours, n_problems * one)
    batched, _ = timed(scipy_admm_step(adjacency, given, 16), 10)
    show("ADMM step, 16 problems, SciPy as columns", ours, batched)


def compare_neighbors(name: str, X: np.ndarray, n_queries: int, algorithm: str = "brute") -> None:
    """scikit-learn's time is linear in the queries, so a long one is scaled from `n_queries`."""
    X = X.astype(np.float32)
    nearest_neighbors(X[:9000], 20, exact=False, n_jobs=1)
    ours, (_, found) = timed(lambda: nearest_neighbors(X, 20, n_jobs=1))
    peer = NearestNeighbors(n_neighbors=21, algorithm=algorithm)
    theirs, (true, _) = timed(lambda: peer.fit(X).kneighbors(X[:n_queries]))
    recall = np.mean(found[:n_queries] <= true[:, -1:] * (1 + 1e-6))
    show(
        f"neighbours, {name}, scikit-learn",
        ours,
        theirs * len(X) / len(true),
        f"recall {recall:.4f}",
    )


def neighbors() -> None:
    compare_neighbors("13,782 × 784", mnist((4, 9))[0], 13_782)
    compare_neighbors("70,000 × 784", mnist()[0], 7_000)


def other_shapes() -> None:
    rng = np.random.default_rng(0)
    compare_neighbors("100,000 × 5", rng.normal(size=(100_000, 5)), 100_000, "auto")
    compare_neighbors("20,000 × 12", rng.normal(size=(20_000, 12)), 20_000, "auto")
    compare_neighbors("3,000 × 5,000", rng.normal(size=(3_000, 5_000)), 3_000)
    compare_neighbors("40,000 × 100 of noise", rng.normal(size=(40_000, 100)), 8_000)


def compare_clustering(name: str, X: np.ndarray, truth: np.ndarray, given: np.ndarray) -> None:
    import graphlearning as gl

    known = np.flatnonzero(given != -1)
    FrameletClustering(n_jobs=1).fit(X[:9000, :20], truth[:9000] % 2)
    ours, found = timed(lambda: FrameletClustering(n_jobs=1).fit_predict(X, given))

    def poisson_mbo() -> np.ndarray:
        graph = gl.weightmatrix.knn(X.astype(float), 10)
        return gl.ssl.poisson_mbo(graph, gl.utils.class_priors(truth)).fit_predict(
            known, given[known]
        )

    theirs, expected = timed(poisson_mbo)
    errors = f"errors {error(found, truth, given):.2f} and {error(expected, truth, given):.2f}"
    show(f"{name}, graph and Poisson MBO", ours, theirs, errors)


def from_features() -> None:
    X, truth = mnist((4, 9))
    compare_clustering("4/9, 500 labels", X, truth, draw(truth, 500, 0))
    X, truth = mnist()
    compare_clustering("MNIST, 50 labels", X, truth, draw(truth, [5] * 10, 0))


def other_clusterings() -> None:
    for n, width, n_classes, spread in (
        (20_000, 5, 5, 2),
        (4000, 5000, 5, 40),
        (10_000, 30, 500, 3),
    ):
        X, truth = make_blobs(n, width, centers=n_classes, cluster_std=spread, random_state=0)
        given = draw(truth, [3] * n_classes, 0)
        compare_clustering(f"{n} × {width}, {n_classes} classes", X, truth, given)


def given_graph() -> None:
    import graphlearning as gl

    for affinity in ("gaussian", "auto"):
        adjacency, truth, given = four_nine_graph(affinity)
        graph, known = sparse.csr_matrix(adjacency, dtype=float), np.flatnonzero(given != -1)
        model = FrameletClustering(affinity="precomputed", trust_labels=True, n_jobs=1)
        ours, found = timed(partial(model.fit_predict, graph, given), 5)
        theirs, expected = timed(
            lambda g=graph, k=known, t=truth: gl.ssl.laplace(g).fit_predict(k, t[k]), 5
        )
        errors = f"errors {error(found, truth, given):.2f} and {error(expected, truth, given):.2f}"
        show(f"4/9, given {affinity} graph, Laplace learning", ours, theirs, errors)


SECTIONS = {
    section.__name__: section
    for section in (
        transform,
        admm,
        neighbors,
        from_features,
        given_graph,
        other_shapes,
        other_clusterings,
    )
}

if __name__ == "__main__":
    use_own_blas_kernel()
    print(f"{'':52} {'distsparse':>11} {'peer':>11}")
    with threadpool_limits(1):
        for name in sys.argv[1:] or SECTIONS:
            SECTIONS[name]()
