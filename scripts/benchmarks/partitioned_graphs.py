"""Clustering over partitions: growth to two million points, speed-up, and the cost of exchange.

    python scripts/benchmarks/partitioned_graphs.py scale FOLDER 200000 2000000
    python scripts/benchmarks/partitioned_graphs.py scale FOLDER 2000000 --exact-steps 20
    python scripts/benchmarks/partitioned_graphs.py admm FOLDER 400000
    python scripts/benchmarks/partitioned_graphs.py agree FOLDER 10000
    python scripts/benchmarks/partitioned_graphs.py exchange
    python scripts/benchmarks/partitioned_graphs.py halos 200000
    python scripts/benchmarks/partitioned_graphs.py project FOLDER 2000000

FOLDER keeps the generated data between runs. Peak memory is read from Linux's /proc.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import cyclopts
import numpy as np
from curved_classes import curved_classes, write_curved_classes
from distributed import Client, get_task_stream, get_worker
from workloads import use_own_blas_kernel

import distsparse
from distsparse.graph.coarsening import Coarsening
from distsparse.graph.ordering import order_by_edges, order_by_points
from distsparse.graph.weights import graph_from_points
from distsparse.jobs.dask import transport
from distsparse.jobs.dask.connecting import local_cluster
from distsparse.jobs.dask.teams import run_team
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.job import Job
from distsparse.jobs.runtime.run import Run
from distsparse.samples.partition import Partition, run_partitioned

N_LABELS = 1000

app = cyclopts.App()


@app.command
def scale(folder: Path, *sizes: int, exact_steps: int | None = None, memory: str = "3GB") -> None:
    """From zarr to labels on two workers, by default or by steps of the exact model."""
    seconds = []
    for size in sizes:
        with warm_cluster(folder, 2, memory) as client:
            seconds.append(measure(client, folder, size, **exact_model(exact_steps))["total"])
            workers = ", ".join(f"{peak:.2f}" for peak in client.run(peak_gigabytes).values())
            print(f"  peak GB: workers {workers}; client and scheduler {peak_gigabytes():.2f}")
    print(f"Time of the last size over the first: {seconds[-1] / seconds[0]:.1f}")


@app.command
def admm(folder: Path, size: int, *, steps: int = 80) -> None:
    """The exact model on one worker and on two."""
    seconds = []
    for n_workers in (1, 2):
        with warm_cluster(folder, n_workers) as client:
            seconds.append(measure(client, folder, size, **exact_model(steps)))
    for stage in ("build", "solve", "total"):
        print(f"Two workers over one, {stage}: {seconds[0][stage] / seconds[1][stage]:.2f}")


@app.command
def agree(folder: Path, size: int) -> None:
    """How far the scores of two to four partitions are from those of one, on one graph."""
    data, _ = data_set(folder, size)
    graph, _ = graph_from_points(Partition.whole(size), curved_classes(size)[0])
    steps = {"tol": 1e-9, "max_iter": 50, "nu": 0.5}
    models = {"quadratic": {"tol": 1e-6, "trust_labels": True}, "exact": steps, "robust": steps}
    for model, settings in (models | {"least-squares": steps}).items():
        scores = []
        for count in (1, 2, 3, 4):
            with tempfile.TemporaryDirectory(dir=folder) as output:
                options = {"graph": graph, "model": model, "partitions": count, **settings}
                cube = distsparse.cluster(data, output, unlabeled=-1, **options)
                scores.append(cube["score"].to_numpy())
        print(f"{model}: {np.abs(scores[1:] - scores[0]).max():.1e}")


@app.command
def exchange() -> None:
    """The time for two workers to send each other one message."""
    with local_cluster(2) as client:
        swap_seconds(client)


def swap_seconds(client: Client) -> dict[int, float]:
    with tempfile.TemporaryDirectory() as folder:
        run_job(job := ExchangeJob(output=f"{folder}/out.zarr"), client=client)
    for n_bytes, seconds in job.seconds.items():
        print(f"{n_bytes:>10,} bytes: {1e3 * seconds:.2f} ms, {n_bytes / seconds / 1e9:.2f} GB/s")
    return job.seconds


@app.command
def project(folder: Path, size: int, *, halo_size: int = 200_000) -> None:
    """The default solve's speed-up on many workers, each with half of `size`, as a projection.

    The solve on the coarse graph stays serial. Each worker's bytes grow as the largest halo does,
    and each of its messages waits for every peer in turn.
    """
    with warm_cluster(folder, 2) as client:
        solve = measure(client, folder, size)["solve"]
        tallies = client.run(lambda dask_worker: dask_worker.tally).values()
        swaps = swap_seconds(client)
    serial, n_bytes, n_messages = (
        max(tally[name, "solve"] for tally in tallies) for name in ("serial", "bytes", "messages")
    )
    print(f"Serial: {serial:.1f} s. Each sends {n_bytes / 1e6:.1f} MB in {n_messages} messages.")
    shapes = halo_shapes(halo_size)
    for n_workers, (halo, peers) in shapes.items():
        exchanging = n_bytes * halo / shapes[2][0] * swaps[max(swaps)] / max(swaps)
        exchanging += n_messages * peers * swaps[min(swaps)]
        speed_up = (n_workers * (solve - serial) + serial) / (solve + exchanging)
        print(f"{n_workers} workers: exchange {exchanging:.1f} s, speed-up {speed_up:.0f}")


@app.command
def halos(size: int, *, given: bool = False) -> None:
    """The cut and the halos of one graph, ordered by its points or, as if `given`, by its edges."""
    halo_shapes(size, given)


def halo_shapes(size: int, given: bool = False) -> dict[int, tuple[float, int]]:
    """For each count of partitions, the largest halo over its partition, and the most peers."""
    points, whole = curved_classes(size)[0], Partition.whole(size, n_jobs=None)
    if not given:
        points = order_by_points(whole, points).move(points)
    adjacency, _ = graph_from_points(whole, points)
    if given:
        found = run_partitioned(
            [0, size // 2, size],
            lambda part: order_by_edges(part, adjacency[part.start : part.stop]).new_ids,
        )
        order = np.argsort(np.concatenate(found))
        adjacency = adjacency[order][:, order]
    print(f"{adjacency.nnz / size:.1f} entries a vertex")
    shapes = {}
    for n_partitions in (2, 4, 16, 100):
        bounds = np.arange(n_partitions + 1) * size // n_partitions
        cut, halo, peers = [], [], []
        for start, stop in pairwise(bounds):
            columns = adjacency[start:stop].indices
            outside = columns[(columns < start) | (columns >= stop)]
            cut.append(len(outside))
            halo.append(len(np.unique(outside)))
            peers.append(len(np.unique(np.searchsorted(bounds, outside, "right"))))
        print(
            f"{n_partitions} partitions: cut {sum(cut) / adjacency.nnz:.1%}; largest halo "
            f"{max(halo) * n_partitions / size:.2f} of a partition; at most {max(peers)} peers"
        )
        shapes[n_partitions] = max(halo) * n_partitions / size, max(peers)
    return shapes


def exact_model(steps: int | None) -> dict[str, Any]:
    if steps is None:
        return {}
    return {"model": "exact", "trust_labels": True, "max_iter": steps, "tol": 1e-9}


@contextmanager
def warm_cluster(folder: Path, n_workers: int, memory: str = "3GB") -> Iterator[Client]:
    """Workers that have imported the libraries and loaded the kernels."""
    with local_cluster(n_workers, memory_limit=memory) as client:
        data, _ = data_set(folder, 20_000)
        with tempfile.TemporaryDirectory(dir=folder) as output:
            options = {"partitions": n_workers, "model": "exact", "max_iter": 2}
            distsparse.cluster(data, output, unlabeled=-1, client=client, **options)
        client.run(keep_tally)
        yield client


def keep_tally(dask_worker: Any) -> None:
    """From now on, this worker adds up by stage what it sends, and its time on coarse graphs."""
    tally, pack, run = Counter(), transport._Parcel.pack, Coarsening.run

    def add(name: str, amount: float) -> None:
        tally[name, stage_of(get_worker().get_current_task())] += amount

    def counted(parcel: Any) -> list:
        outline, *frames = packed = pack(parcel)
        add("bytes", len(outline) + sum(frame.data.nbytes for frame in frames))
        add("messages", 1)
        return packed

    def timed(coarsening: Coarsening, solver: Any) -> Any:
        began, found = time.perf_counter(), run(coarsening, solver)
        add("serial", time.perf_counter() - began)
        return found

    dask_worker.tally, transport._Parcel.pack, Coarsening.run = tally, counted, timed


def stage_of(key: object) -> str:
    return str(key).strip("('").partition("-")[0]


def data_set(folder: Path, size: int) -> tuple[Path, np.ndarray]:
    data, truth = folder / f"points-{size}.zarr", folder / f"truth-{size}.npy"
    if not truth.exists():
        np.save(truth, write_curved_classes(str(data), size, N_LABELS))
    return data, np.load(truth)


def measure(client: Client, folder: Path, size: int, **settings: Any) -> dict[str, float]:
    """Run one job and print its figures. Return the seconds of each stage and of the whole."""
    data, truth = data_set(folder, size)
    workers, before = client.nthreads().keys(), activities(client)
    with tempfile.TemporaryDirectory(dir=folder) as output, get_task_stream(client) as stream:
        began = time.perf_counter()
        cube = distsparse.cluster(data, output, unlabeled=-1, client=client, **settings)
        seconds = {"total": time.perf_counter() - began}
        error = np.mean((cube["label"].to_numpy() != truth)[N_LABELS:])
    for task in stream.data:
        stage, (*_, times) = stage_of(task["key"]), task["startstops"]
        seconds[stage] = max(seconds.get(stage, 0), times["stop"] - times["start"])
    choices = cube.attrs["choices"]
    print(
        f"{size:,} points in {choices['partitions']} partitions: {seconds['total']:.1f} s (graph "
        f"{seconds['build']:.1f}, solve {seconds['solve']:.1f}); error {error:.3%}; recall "
        f"{choices['neighbor_recall']:.3f}; cut {choices['edge_cut']:.1%}\n"
        f"  views {choices['views']}; {choices['n_iter']} steps; residuals {choices['residuals']}; "
        f"{len(workers - client.nthreads().keys())} workers lost"
    )
    tally = sum(client.run(lambda dask_worker: dask_worker.tally).values(), Counter())
    print("  MB sent:", {stage: tally["bytes", stage] / 1e6 for stage in ("build", "solve")})
    spent = (activities(client) - before).most_common(8)
    print("  core-seconds:", ", ".join(f"{name} {value:.1f}" for name, value in spent), flush=True)
    return seconds


def activities(client: Client) -> Counter[str]:
    """Dask's fine performance metrics, by stage and activity."""
    time.sleep(1)  # They travel with the heartbeats.
    totals: Counter[str] = Counter()
    for key, value in client.cluster.scheduler.cumulative_worker_metrics.items():
        if key[0] == "execute" and key[-1] == "seconds":
            totals[f"{key[-3].partition('-')[0]}/{key[-2]}"] += value
    return totals


def peak_gigabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


@dataclass(frozen=True, kw_only=True)
class ExchangeJob(Job):
    kind = "clustering"
    seconds: dict[int, float] = field(default_factory=dict)

    def inputs(self) -> dict:
        return {}

    def parameters(self) -> dict:
        return {}

    def check(self) -> float:
        return 0

    def execute(self, run: Run) -> dict:
        self.seconds.update(run_team(run, "exchange", time_swaps, np.arange(3), 0))
        return {}


def time_swaps(partition: Partition) -> dict[int, float]:
    medians = {}
    for n_bytes in (8, 8_000, 1_000_000, 16_000_000):
        message, seconds = np.ones(n_bytes, np.uint8), []
        for _ in range(30 if n_bytes > 1e6 else 300):
            began = time.perf_counter()
            partition.all_to_all([message] * 2)
            seconds.append(time.perf_counter() - began)
        medians[n_bytes] = float(np.median(seconds))
    return medians


if __name__ == "__main__":
    use_own_blas_kernel()
    app()
