"""What the job layer costs: `python cluster_jobs.py startup|scaling|mnist|memory`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import xarray as xr
from processes import Cluster, command
from workloads import draw_per_class, float32_rate, mnist, use_own_blas_kernel

import distsparse


def seconds(arguments):
    began = time.perf_counter()
    subprocess.run(arguments, check=True, capture_output=True)
    return time.perf_counter() - began


def summary(output):
    return json.loads(Path(output, "zarr.json").read_text())["attributes"]["summary"]


def startup():
    """A 200-sample job against importing the libraries that it needs."""
    images, labels, queries, _ = mnist()
    rows = draw_per_class(labels, 20, seed=0)
    np.savez("train.npz", images=images[rows], labels=labels[rows])
    np.savez("queries.npz", images=queries[:200])
    libraries = "import numba, sklearn.base, sklearn.utils.validation, xarray, zarr, fsspec"
    job = "classify train.npz queries.npz"
    untuned = "--method tsrc-2d --components 50 --penalty 0.1"
    runs = {
        "imports": lambda _: [sys.executable, "-c", libraries],
        "--help": lambda _: command("--help"),
        "classify": lambda i: command(f"{job} -o auto{i}"),
        "classify, tuning aside": lambda i: command(f"{job} -o given{i} {untuned}"),
    }
    times = {name: min(seconds(line(i)) for i in range(3)) for name, line in runs.items()}
    for name, taken in times.items():
        print(f"{name}: {taken:.2f} s, {taken / times['imports']:.2f} times the imports")


def scaling(n_queries="260000"):
    """One job through the estimator on two threads, and through the command on 2 and 1 workers."""
    images, labels, _, _ = mnist()
    rows = draw_per_class(labels, 1000, seed=0)
    queries = images[np.random.default_rng(0).integers(len(images), size=int(n_queries))]
    model = distsparse.make_classifier(n_components=100, penalty=0.05, shifts=1, n_jobs=2)
    distsparse.save_model(model.fit(images[rows], labels[rows]), "model")
    distsparse.convert(queries, "queries")
    distsparse.load_model("model").predict(queries[:10])

    began = time.perf_counter()
    expected = distsparse.load_model("model").predict(queries)
    estimator = time.perf_counter() - began
    print(f"{len(queries):,} queries, {model.n_atoms_:,} atoms. Estimator: {estimator:.1f} s")
    two = seconds(command("classify model queries -o two --workers 2"))
    print(f"Command, 2 workers: {two:.1f} s, {two / estimator - 1:+.1%}", flush=True)
    one = seconds(command("classify model queries -o one --workers 1"))
    print(f"Command, 1 worker: {one:.1f} s, {one / two:.2f} times as long")
    for output in ("one", "two"):
        print(f"In tasks, {output}: {summary(output)['core_seconds']:.1f} core-seconds")
        assert (distsparse.open_cube(output)["label"] == expected).all()


def all_of_mnist():
    """All of MNIST on two workers of 2 GB, against one product of the queries and the atoms."""
    data = Path(os.environ["DISTSPARSE_DATA"], "mnist.npz")
    product = 2 * 10_000 * 540_000 * 100 / (rate := float32_rate())
    method = "--shifts 1 --components 100 --penalty 0.1"
    taken = seconds(
        command(f"classify {data} {data} -o out {method} --workers 2 --memory-limit 2GB")
    )
    result = summary("out")
    print(f"One product: {product:.2f} s at {rate / 1e9:.0f} GFLOP/s")
    print(f"The command: {taken:.1f} s, {taken / product:.1f} times that")
    print(
        f"Error: {1 - result['accuracy']:.2%}; {result['status']}; {result['core_seconds']} core-s"
    )


def memory():
    """The client's and the scheduler's peak memory, from 200,000 to two million string ids."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(4, 16))

    def points(count):
        classes = random.integers(4, size=count)
        return (centres[classes] + random.normal(size=(count, 16))).astype(np.float32), classes

    classifier = distsparse.make_classifier(penalty=0.2)
    distsparse.save_model(classifier.fit(*points(100)), "model")
    for count in (200_000, 2_000_000):
        data, classes = points(count)
        ids = np.array([f"plate-{i // 384:05}/well-{i % 384:03}" for i in range(count)], object)
        variables = {"data": (("sample", "feature"), data), "label": ("sample", classes)}
        distsparse.convert(xr.Dataset(variables, {"sample": ids}), f"queries{count}")
        with Cluster(Path.cwd()) as cluster:
            job = cluster.submit(f"classify model queries{count} -o out{count}")
            peaks = dict.fromkeys(map(psutil.Process, (job.pid, cluster.scheduler.pid)), 0)
            while job.poll() is None:
                peaks = {each: max(peak, each.memory_info().rss) for each, peak in peaks.items()}
                time.sleep(0.02)
        assert summary(f"out{count}")["status"] == {"done": count}
        client, scheduler = (f"{peak / 1e6:.0f} MB" for peak in peaks.values())
        print(f"{count:,} queries: client {client}, scheduler {scheduler}", flush=True)


if __name__ == "__main__":
    use_own_blas_kernel()
    benchmarks = {"startup": startup, "scaling": scaling, "mnist": all_of_mnist, "memory": memory}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        benchmarks[sys.argv[1]](*sys.argv[2:])
