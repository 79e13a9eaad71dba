"""This checkout beside another version of distsparse, on the same inputs and cores.

    git worktree add ../older COMMIT
    python scripts/benchmarks/versions.py ../older [CASE ...]

Each version runs a case in a process of its own, after a small run that loads its kernels. Coding
includes preparing the dictionary, and is also set beside one float32 product of its queries and
atoms. Clustering goes from features to labels.
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import graph_data
import numpy as np
from curved_classes import curved_classes
from survey_data import few_labels, table
from workloads import float32_rate, mnist, use_own_blas_kernel

HERE = Path(__file__).parents[2]


def unit_rows(rows):
    return (rows / np.linalg.norm(rows, axis=1)[:, None]).astype(np.float32)


def shifted_digits():
    """The MNIST job's 540,000 atoms and 10,000 queries."""
    from distsparse import make_classifier

    train, labels, test, _ = mnist()
    model = make_classifier(shifts=1, n_components=100, penalty=0.1, companions=None)
    model.fit(train, labels)
    queries = model.training_.features_of(test).astype(np.float32)
    return model.atoms_.shifted.held().atoms, queries, 0.1, None, [1]


def embeddings(n_atoms=1_000_000, n_queries=2000, width=384):
    """Unit vectors about 2,000 topics, with a spectrum that decays as a text encoder's does."""
    random = np.random.default_rng(0)
    spectrum = np.arange(1, width + 1, dtype=np.float32) ** -0.5
    topics = random.standard_normal((2000, width), np.float32)
    rows = random.standard_normal((n_atoms + n_queries, width), np.float32)
    rows *= 0.6
    rows += topics[random.integers(len(topics), size=len(rows))]
    rows = unit_rows(rows * spectrum)
    return rows[n_queries:], rows[:n_queries], 0.1, None, [1]


def noise(n_atoms=300_000, n_queries=2000):
    rows = unit_rows(np.random.default_rng(0).normal(size=(n_atoms + n_queries, 100)))
    return rows[n_queries:], rows[:n_queries], 0.1, None, [1]


def code(atoms, queries, *problem):
    from distsparse import sparse_code

    sparse_code(atoms[:110_000], queries[:8], *problem)
    start = time.perf_counter()
    codes = sparse_code(atoms, queries, *problem)
    seconds = time.perf_counter() - start
    product = 2 * atoms.size * len(queries) / float32_rate()
    norm = abs(codes.coef).sum() / len(queries)
    return seconds, f"{seconds / product:.2f} products, ‖x‖₁ {norm:.6f}, gap {codes.gap.max():.0e}"


def curved(n_points):
    X, truth = curved_classes(n_points)
    return X, truth, np.where(np.arange(n_points) < 1000, truth, -1)


def digits():
    X, truth = graph_data.mnist()
    return X, truth, graph_data.draw(truth, [100] * 10, 0)


def overlapping():
    X, truth = table(10_000)
    return X, truth, few_labels(truth)


def cluster(X, truth, given, **settings):
    from distsparse import FrameletClustering

    steps = {"max_iter": 2} if settings else {}
    FrameletClustering(**settings, **steps).fit(X[:15_000], given[:15_000])
    start = time.perf_counter()
    model = FrameletClustering(**settings).fit(X, given)
    seconds = time.perf_counter() - start
    remarks = f"error {graph_data.error(model.transduction_, truth, given):.2f}"
    if settings:
        remarks += f", ν {model.choices_['nu']:.3g}, objective {objective(model, given):.5g}"
    return seconds, remarks


def objective(model, given):
    """That of the robust or least-squares model, with the default frame."""
    from distsparse import GraphFramelet

    graph, known = model.affinity_matrix_, given >= 0
    degree, vertex = graph.sum(axis=1), getattr(model, "vertex_", np.arange(len(given)))
    scores = np.empty_like(model.scores_)
    scores[vertex] = model.scores_
    high_pass = GraphFramelet(graph).analyze(scores)[0]
    misses = np.abs(model.scores_[known] - (given[known, None] == model.classes_))
    fit = degree[vertex[known]] @ (misses if model.model == "robust" else misses**2 / 2)
    return (model.choices_["nu"] * degree @ np.abs(high_pass) + fit).sum()


CASES = {
    "shifted-digits": (shifted_digits, code),
    "embeddings": (embeddings, code),
    "noise": (noise, code),
    "mnist": (digits, cluster),
    "600k": (partial(curved, 600_000), cluster),
    "2m": (partial(curved, 2_000_000), cluster),
    "robust": (overlapping, partial(cluster, model="robust")),
    "least-squares": (overlapping, partial(cluster, model="least-squares")),
}


def in_version(checkout, work, inputs):
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, import_first_from, (checkout,)) as process:
        return process.submit(work, *inputs).result()


def import_first_from(checkout):
    sys.path.insert(0, str(checkout))


def main(other, *names):
    for name in names or CASES:
        prepare, work = CASES[name]
        inputs = prepare()
        theirs, ours = (in_version(checkout, work, inputs) for checkout in (other, HERE))
        print(f"{name}: {theirs[0] / ours[0]:.2f} times as fast")
        for version, (seconds, remarks) in (("this", ours), ("other", theirs)):
            print(f"  {version:6}{seconds:7.1f} s; {remarks}", flush=True)


if __name__ == "__main__":
    use_own_blas_kernel()
    main(*sys.argv[1:])
