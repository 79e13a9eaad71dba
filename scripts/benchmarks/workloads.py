"""Data and clocks for the classifiers' benchmarks."""

import os
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
from llvmlite import binding
from threadpoolctl import threadpool_info


def use_own_blas_kernel():
    """Run this script, and every process that it starts, on the processor's own BLAS kernel.

    An inherited setting can halve OpenBLAS's rate, and the copy inside the SPAMS wheel does not
    recognise new processors. OpenBLAS chooses as it loads, so the script starts again. Where
    `NUMBA_CPU_FEATURES` holds our kernels to AVX2, it holds the peers to that too.
    """
    features = os.environ.get("NUMBA_CPU_FEATURES") or binding.get_host_cpu_features().flatten()
    own = "SkylakeX" if "+avx512f" in features else "Haswell" if "+avx2" in features else None
    if own and os.environ.get("OPENBLAS_CORETYPE") != own:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"OPENBLAS_CORETYPE": own})
    print(f"BLAS kernel: {blas_kernels()}", flush=True)


def blas_kernels():
    """What the BLAS libraries that are loaded say they run."""
    libraries = [each for each in threadpool_info() if each["user_api"] == "blas"]
    return ", ".join(sorted({each.get("architecture", each["internal_api"]) for each in libraries}))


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
    import spams

    return spams.lasso(queries.T, D=atoms.T, lambda1=penalty, mode=2, numThreads=n_threads).T


def float32_rate():
    """Floating-point operations per second of a large matrix product, on all allowed threads."""
    square = np.ones((4000, 4000), np.float32)
    return 2 * len(square) ** 3 / best_seconds(lambda: square @ square)[0]
