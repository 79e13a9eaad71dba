"""`nearest_neighbors` beside faiss on one core, at 20 neighbours. Usage: neighbours.py [SHAPE ...]

faiss gets its exact index, IVF and HNSW. The last two search as narrowly as still reaches our
recall, or 0.99 if ours is higher; finding that setting is not counted. Building is counted, and the
time of faiss's search is scaled from a sample of the queries.
"""

import sys
import time

import faiss
import numpy as np
from curved_classes import curved_classes
from graph_data import archive, mnist
from threadpoolctl import threadpool_limits
from workloads import best_seconds, use_own_blas_kernel

from distsparse import nearest_neighbors

K = 20
N_QUERIES = 5000


def embeddings():
    names = ("banking77_minilm", "cifar10_dinov2s")
    return np.vstack([archive(name)["X"] for name in names])


SHAPES = {
    "digits-4-9": lambda: mnist((4, 9))[0],
    "embeddings": embeddings,
    "digits": lambda: mnist()[0][:60_000],
    "curved": lambda: curved_classes(300_000)[0],
}


def built(X, description):
    start = time.perf_counter()
    index = faiss.index_factory(X.shape[1], description)
    if description.startswith("IVF"):
        index.cp.niter, index.cp.max_points_per_centroid = 5, 40  # Quicker, and no worse here.
    index.train(X)
    index.add(X)
    return index, time.perf_counter() - start


def compare(X):
    rows = np.random.default_rng(0).choice(len(X), N_QUERIES, replace=False)

    def search(index):
        seconds, (squared, _) = best_seconds(lambda: index.search(X[rows], K + 1), at_most=1)
        return seconds * len(X) / N_QUERIES, squared[:, 1:]

    exact, building = built(X, "Flat")
    searching, true = search(exact)
    times = {"exact": (building + searching, 1.0)}

    def recall(squared):
        return np.mean(squared <= true[:, -1:] * (1 + 1e-4))

    nearest_neighbors(X[:9000], K, exact=False, n_jobs=1)
    ours, (_, distances) = best_seconds(lambda: nearest_neighbors(X, K, n_jobs=1), within=5)
    our_recall = recall(distances[rows] ** 2)
    knobs = {f"IVF{round(1.5 * len(X) ** 0.5)},Flat": ("nprobe", 4), "HNSW16": ("efSearch", K + 1)}
    for description, (knob, least) in knobs.items():
        index, building = built(X, description)
        for step in range(24):
            faiss.ParameterSpace().set_index_parameter(index, knob, round(least * 1.25**step))
            if recall(index.search(X[rows], K + 1)[0][:, 1:]) >= min(our_recall, 0.99):
                break
        searching, squared = search(index)
        times[description] = building + searching, recall(squared)
    print(f"{len(X):,} × {X.shape[1]}: {ours:.2f} s at a recall of {our_recall:.3f}")
    for name, (seconds, found) in times.items():
        print(f"  faiss {name}: {seconds:.2f} s at {found:.3f}, {seconds / ours:.2f}×", flush=True)


if __name__ == "__main__":
    use_own_blas_kernel()
    with threadpool_limits(1):
        for shape in sys.argv[1:] or SHAPES:
            compare(np.ascontiguousarray(SHAPES[shape](), np.float32))
