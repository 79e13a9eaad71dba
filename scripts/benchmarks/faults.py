"""Both jobs under faults at seeded random moments. Each must end with the undisturbed labels.

    unshare --mount python faults.py

Outputs go to a small tmpfs, so that a disk can really fill; hence root, or `unshare -rm`. Those of
the job "s3" go to SeaweedFS, whose `weed` must be on PATH.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
from fault_trials import TooLate, Trial, labels_in, run_trial
from processes import Cluster, Fork, Gateway, Loopback, Namespaces
from workloads import draw_per_class, mnist

from distsparse.stores import groups, locations

# Each job's command, the input that it has two versions of, and the plan that it must get.
_CLASSIFY = "classify train.npz {} --method src --components 50 --penalty 0.1 --shifts "
_CLUSTER = (
    "cluster {} --labels given.npy --unlabeled=-1 --partitions 2 --affinity gaussian "
    "--model exact --nu 1 --max-iter 30"
)
JOBS = {
    "classify": (_CLASSIFY + "1", "many.npy", "held"),
    "sharded": (_CLASSIFY + "2", "some.npy", "sharded"),
    "regenerated": (_CLASSIFY + "3", "few.npy", "regenerated"),
    "cluster": (_CLUSTER, "points.npy", None),
    "s3": (_CLASSIFY + "1", "many.npy", "held"),
}
FAULTS = [
    *("kill_worker", "lose_machine", "stall_worker", "add_worker", "retire_worker"),
    *("kill_coordinator", "stall_coordinator", "ctrl_c", "cancel", "kill_client"),
    *("kill_scheduler", "stall_scheduler", "swap_input", "kill_overwrite", "kill_replacement"),
]
STORE_FAULTS = ["store_errors", "store_outage", "long_store_outage"]
FURTHER_FAULTS = {"s3": STORE_FAULTS, "sharded": ["fill_disk", "retire_to_unlike"]}

# A worker this small plans for 6 MB of atoms, so that small jobs get every plan. The limit only
# steers the plan: nothing enforces it.
WORKER_MEMORY = "120MB"
ENVIRONMENT = {
    "DISTSPARSE_TIMEOUT": "5",
    "OPENBLAS_NUM_THREADS": "1",
    **{
        f"DASK_DISTRIBUTED__WORKER__MEMORY__{name}": "False"
        for name in ("PAUSE", "SPILL", "TARGET")
    },
}

# Every fork imports this file. Small jobs thus get several blocks, as large ones do.
patch("distsparse.jobs.classify.blocks._SHORTEST_SECONDS", 0.01).start()
patch("distsparse.jobs.classify.job._QUERIES_PER_ROUND", 128).start()


def make_inputs():
    """Write the inputs. Those that jobs name are copied from `first/` or `second/`."""
    images, labels, _, _ = mnist()
    rows = draw_per_class(labels, 100, seed=0)
    np.savez("train.npz", images=images[rows], labels=labels[rows])
    rows = np.flatnonzero(np.isin(labels, (3, 5, 8)))[:2000]
    np.save("given.npy", np.where(np.arange(len(rows)) < 100, labels[rows].astype(int), -1))
    inputs = {"many": images[:3000], "some": images[:500], "few": images[:140]}
    inputs["points"] = images[rows, ::2, ::2].reshape(len(rows), -1)
    for version, step in (("first", 1), ("second", -1)):
        Path(version).mkdir()
        for name, data in inputs.items():
            np.save(f"{version}/{name}.npy", np.concatenate([data[:100], data[100:][::step]]))


class Workload:
    """A job, with what it gives undisturbed on each version of its input."""

    def __init__(self, name, cluster, folder):
        line, self.input, plan = JOBS[name]
        self.line, self.cluster = line.format(self.input), cluster
        self.outputs = (f"{folder}/{name}-{number}" for number in itertools.count())
        self.results, self.labels = {}, {}
        for version in ("second", "first"):  # The earlier run also pays for compiling.
            self.use(version)
            self.results[version], self.seconds = self.run()
            self.labels[version] = labels_in(self.results[version])
        assert groups.store_attributes(self.results["first"]).get("plan") == plan
        assert not np.array_equal(*self.labels.values())

    def use(self, version):
        shutil.copy(f"{version}/{self.input}", "incoming")
        Path("incoming").replace(self.input)

    def run(self):
        (trial := Trial(self)).start()
        began = time.monotonic()
        assert trial.finish(600) == "done", trial.log()
        return trial.output, time.monotonic() - began


def survives(workload, fault, random, gateway):
    moment, began, passed = 0.9 * workload.seconds, time.monotonic(), False
    for _ in range(6):
        trial, moment = Trial(workload, random, gateway), random.uniform(0, moment)
        try:
            outcome, passed = run_trial(trial, fault, moment), True
            break
        except TooLate:
            outcome = "FAILED: the job was always done before the fault"
        except Exception as error:
            outcome = f"FAILED: {error!r}\n{trial.log()}"
            workload.cluster.start()
            break
        finally:
            workload.use("first")
            locations.remove(trial.output)
            workload.cluster.fill()
    print(f"  {fault} at {moment:.1f} s {outcome} [{time.monotonic() - began:.0f} s]", flush=True)
    return passed


@contextmanager
def small_disk(folder):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def object_store(folder, cluster):
    """A bucket that this process reaches directly, and `cluster` through a gateway."""
    if not shutil.which("weed"):
        sys.exit("The job s3 needs SeaweedFS's `weed` on PATH.")
    sys.path.append(str(Path(__file__).parents[2]))
    from tests.jobs.object_store import BUCKET, serving_s3

    folder.mkdir()
    with serving_s3(folder) as environment:
        os.environ.update(environment)
        gateway = Gateway(int(environment["AWS_ENDPOINT_URL"].rpartition(":")[2]))
        cluster.environment |= environment
        cluster.environment["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{gateway.port}"
        yield f"s3://{BUCKET}", gateway


def faults_of(job, options):
    usual = [*FAULTS, *FURTHER_FAULTS.get(job, ["fill_disk"])]
    if options.namespaces:
        usual.append("unplug_worker")
    return [fault for fault in usual if fault in (options.faults or usual)] * options.rounds


def main(folder, options):
    os.chdir(folder)
    os.environ.update(ENVIRONMENT | os.environ)
    make_inputs()
    results, network = [], Namespaces() if options.namespaces else Loopback()
    cluster = Cluster(folder, network, launch=Fork, memory=WORKER_MEMORY)
    with ExitStack() as stack:
        disk, bucket, gateway = stack.enter_context(small_disk(folder / "disk")), None, None
        if "s3" in options.jobs:
            bucket, gateway = stack.enter_context(object_store(folder / "s3", cluster))
        stack.enter_context(cluster)
        for job in options.jobs:
            workload = Workload(job, cluster, bucket if job == "s3" else disk)
            print(f"{job}: {workload.seconds:.1f} s undisturbed", flush=True)
            for fault in faults_of(job, options):
                random = np.random.default_rng([options.seed, len(results)])
                results.append(survives(workload, fault, random, gateway))
    print(f"{sum(results)} of {len(results)} faults survived")
    return all(results)


if __name__ == "__main__":
    others = [*STORE_FAULTS, *FURTHER_FAULTS["sharded"], "unplug_worker"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--jobs", nargs="+", choices=JOBS, default=["classify", "sharded", "cluster", "s3"]
    )
    parser.add_argument("--faults", nargs="+", choices=[*FAULTS, *others])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--namespaces", action="store_true", help="give each worker its own address; not with s3"
    )
    with tempfile.TemporaryDirectory() as name:
        raise SystemExit(not main(Path(name), parser.parse_args()))
