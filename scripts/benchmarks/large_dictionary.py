"""All 784 shifts of MNIST through `distsparse classify`, on two workers of 2 GB.

    python scripts/benchmarks/large_dictionary.py [all|tsrc]

"all" codes 256 queries over the 47 million atoms of all 60,000 images, beside the time of one
float32 product of those queries and atoms. "tsrc" is unrestricted tSRC on 100 digits per class.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from workloads import draw_per_class, float32_rate, mnist, use_own_blas_kernel

from distsparse import classify

N_QUERIES = 256


def main(name):
    train, labels, test, truth = mnist()
    if name == "all":
        settings = {"shifts": "all", "penalty": 0.1}
    else:
        chosen = draw_per_class(labels, 100, seed=0)
        train, labels, settings = train[chosen], labels[chosen], {"method": "tsrc"}
    product = 2 * N_QUERIES * len(train) * 784 * 100 / float32_rate()

    with tempfile.TemporaryDirectory() as temporary:
        inputs = Path(temporary, "train.npz"), Path(temporary, "queries.npz")
        np.savez(inputs[0], images=train, labels=labels)
        np.savez(inputs[1], images=test[:N_QUERIES], labels=truth[:N_QUERIES])
        start = time.perf_counter()
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with (
            LocalCluster(
                n_workers=2, threads_per_worker=1, memory_limit="2GB", **loopback
            ) as cluster,
            Client(cluster) as client,
        ):
            workers = set(client.nthreads())
            cube = classify(*inputs, Path(temporary, "out.zarr"), n_components=100, **settings)
            seconds = time.perf_counter() - start
            restarted = len(workers - set(client.nthreads()))
        summary = cube.attrs["summary"]
        print(f"{cube.attrs['plan']}: {seconds:.0f} s, {seconds / product:.1f}× one product")
        print(f"error {1 - summary['accuracy']:.2%}, worst gap {float(cube['gap'].max()):.0e}")
        print(f"{summary['status']}, {restarted} workers restarted; chose {cube.attrs['choices']}")


if __name__ == "__main__":
    use_own_blas_kernel()
    main(sys.argv[1] if len(sys.argv) > 1 else "all")
