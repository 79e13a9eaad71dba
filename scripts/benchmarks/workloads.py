"""Data and clocks for the classifiers' benchmarks."""

import os
import time
from functools import cache
from pathlib import Path

import numpy as np
from llvmlite import binding


@cache
def data_set(name):
    return dict(np.load(Path(os.environ["DISTSPARSE_DATA"]) / f"{name}.npz"))


def mnist():
    return tuple(data_set("mnist")[key] for key in ("x_train", "y_train", "x_test", "y_test"))


def draw_per_class(labels, count, seed):
    random = np.random.default_rng(seed)
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.sort(np.concatenate([random.choice(rows, count, replace=False) for rows in members]))


def best_seconds(function, within=1.5, at_most=5):
    """The least time of a few calls, repeated while `within` seconds last, and the result."""
    times = []
    while len(times) < at_most and sum(times) < within:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def spams_lasso(atoms, queries, penalty, n_threads=-1):
    return _spams().lasso(queries.T, D=atoms.T, lambda1=penalty, mode=2, numThreads=n_threads).T


@cache
def _spams():
    # The OpenBLAS inside the SPAMS wheel does not recognise new processors.
    is_wide = binding.get_host_cpu_features().get("avx512f")
    os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX" if is_wide else "Haswell")
    import spams

    return spams


def float32_rate():
    """Floating-point operations per second of a large matrix product, on all allowed threads."""
    square = np.ones((4000, 4000), np.float32)
    return 2 * len(square) ** 3 / best_seconds(lambda: square @ square)[0]
