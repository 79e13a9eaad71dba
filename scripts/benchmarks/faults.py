"""Both jobs under faults at seeded random moments. Each must end with the undisturbed labels.

    unshare --mount python faults.py

Outputs go to a small tmpfs, so that a disk can really fill; hence root, or `unshare -rm`. Those of
the job "s3" go to SeaweedFS, whose `weed` must be on PATH.
"""

import argparse
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from processes import Cluster, Fork, Gateway, Loopback, Namespaces, kill, wait_until
from workloads import draw_per_class, mnist

import distsparse
from distsparse.jobs.runtime.lease import latest_attempt
from distsparse.stores import groups, locations, replacement
from distsparse.stores.cubes import Cube
from distsparse.stores.outages import patience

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
# The one thing that a processor shapes is the width of pricing's panels, and only AVX-512 changes
# that. Kernels of either width run anywhere, so this worker takes the width of the other kind.
UNLIKE = "from distsparse.kernels import simd; simd.HAS_WIDE_REGISTERS ^= True"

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


class TooLate(Exception):
    """The job ended before the fault could come."""


class Trial:
    """One job and one fault. Each fault returns whether the job must finish without a rerun."""

    def __init__(self, workload, random=None, gateway=None):
        self.workload, self.cluster = workload, workload.cluster
        self.random, self.gateway = random, gateway
        self.output = next(workload.outputs)
        self.line = f"{workload.line} -o {self.output}"
        self.expected = workload.labels.get("first")
        self.undo = ExitStack()

    def start(self, options=""):
        def attempts():
            return getattr(latest_attempt(self.output), "number", 0)

        self.is_detached = "--detach" in options
        before, self.client = attempts(), self.cluster.submit(f"{self.line} {options}")
        wait_until(lambda: attempts() > before or self.client.poll() is not None)

    def finish(self, seconds=120):
        """Wait for the job to end, and return its state."""
        wait_until(lambda: self.client.poll() is not None, seconds)
        # A detached job seems dead if its scheduler is slow to start it again.
        passing = ("running", "dead") if self.is_detached else ("running",)
        wait_until(lambda: self.state() not in passing, seconds)
        return self.state()

    def state(self):
        return distsparse.job_status(self.output)["state"]

    def log(self):
        return (self.cluster.folder / "client.log").read_text()

    def prepare(self, fault):
        if fault in ("kill_overwrite", "kill_replacement"):
            copy_store(self.workload.results["second"], self.output)
            self.line += " --overwrite"
        if fault == "retire_to_unlike":
            kill(self.cluster.workers.popitem()[1])
            self.cluster.add_worker(UNLIKE)
            self.undo.callback(self.cluster.start)
            self.cluster.fill()
            locations.remove(self.workload.run()[0])  # It compiles its kernels.

    def any_worker(self):
        return self.random.choice(list(self.cluster.workers))

    def coordinator(self):
        pid = latest_attempt(self.output).pid
        return next(number for number, each in self.cluster.workers.items() if each.pid == pid)

    def hold_still(self, process):
        """Stop `process` until the job has ended. Waking must then spoil nothing."""
        process.send_signal(signal.SIGSTOP)
        self.undo.callback(lambda: check(process.poll() is None, "a stalled process was closed"))
        self.undo.callback(time.sleep, 1)
        self.undo.callback(process.send_signal, signal.SIGCONT)

    def kill_worker(self):
        return self.lose_machine() and self.add_worker()

    def lose_machine(self):
        kill(self.cluster.workers.pop(self.any_worker()))
        return True

    def stall_worker(self):
        self.hold_still(self.cluster.workers[self.any_worker()])
        return True

    def add_worker(self):
        self.cluster.add_worker()
        return True

    def retire_worker(self):
        (worker := self.cluster.workers.pop(self.any_worker())).terminate()
        self.undo.callback(kill, worker)
        return True

    def retire_to_unlike(self):
        """Shards that have been priced go from one kind of processor to the other."""
        wait_until(lambda: self.state() != "running" or has_finished_samples(self.output))
        if self.state() != "running":
            raise TooLate
        return self.retire_worker()

    def unplug_worker(self):
        self.undo.callback(kill, self.cluster.workers.pop(number := self.any_worker()))
        self.cluster.network.unplug(number)
        return True

    def kill_coordinator(self):
        kill(self.cluster.workers.pop(self.coordinator()))
        return self.add_worker()

    def stall_coordinator(self):
        self.hold_still(self.cluster.workers[self.coordinator()])
        return True

    def ctrl_c(self):
        self.client.send_signal(signal.SIGINT)

    def cancel(self):
        distsparse.cancel_job(self.output)

    def kill_client(self):
        self.client.kill()

    def kill_scheduler(self):
        self.cluster.scheduler.kill()
        self.undo.callback(self.cluster.start)

    def stall_scheduler(self):
        self.hold_still(self.cluster.scheduler)
        check(self.finish() == "done" or "has not answered" in self.log(), "no cause was named")

    def swap_input(self):
        self.workload.use("second")
        if self.finish() == "done":
            check(np.array_equal(labels_in(self.output), self.expected), "two versions were mixed")
            raise TooLate  # If that is so at every moment, the trial fails.
        self.expected = self.workload.labels["second"]

    def kill_overwrite(self):
        """Kill a job that replaces another's result. One of the two must be there, whole."""
        self.client.kill()
        self.finish()
        found, either = labels_in(self.output), self.workload.labels.values()
        check(any(np.array_equal(found, labels) for labels in either), "neither result is whole")

    def kill_replacement(self):
        """The same, in the instant when the new result takes the old one's place."""
        while not replacement.is_swapping(self.output):
            if self.client.poll() is not None:
                raise TooLate
            time.sleep(0.001)
        time.sleep(self.random.uniform(0, 0.01))
        self.kill_overwrite()
        if not replacement.is_swapping(self.output):
            raise TooLate

    def fill_disk(self):
        ballast = Path(self.output).with_name("ballast")
        with ballast.open("wb", buffering=0) as file:
            while self.client.poll() is None:  # Take what the job frees, too.
                with suppress(OSError):
                    while True:
                        file.write(bytes(2**16))
                time.sleep(0.01)
        ballast.unlink()

    def store_errors(self):
        return self.store_outage(Gateway.SERVER_ERROR)

    def store_outage(self, answer=b""):
        self.gateway.fail(answer)
        time.sleep(0.4 * patience())
        self.gateway.fail(None)
        return True

    def long_store_outage(self):
        self.gateway.fail(b"")
        try:
            wait_until(lambda: self.client.poll() is not None)
        finally:
            self.gateway.fail(None)


def check(condition, failure):
    if not condition:
        raise AssertionError(failure)


def labels_in(output):
    return distsparse.open_cube(output)["label"].to_numpy()


def copy_store(source, target):
    (files, old), (_, new) = map(locations.filesystem, (source, target))
    for name in files.find(old):
        if locations.is_local(target):
            Path(new + name.removeprefix(old)).parent.mkdir(parents=True, exist_ok=True)
        files.pipe_file(new + name.removeprefix(old), files.cat_file(name))


def has_finished_samples(output):
    return "job_id" in groups.store_attributes(output) and Cube(output).read("status").any()


def check_unfinished(output, expected):
    """A finished sample must have its final label, and an unfinished one none."""
    if "job_id" in (groups.store_attributes(output) or {}):
        cube = Cube(output)
        finished, labels = cube.read("status") != 0, cube.read("label")
        check(np.array_equal(labels[finished], expected[finished]), "a finished label is wrong")
        check(np.all(labels[~finished] == cube.fills["label"]), "an unfinished sample has a label")


def run_trial(trial, fault, moment):
    """Say how the job got past the fault. Raise if it did not."""
    with trial.undo:
        trial.prepare(fault)
        trial.start("--detach" * ("coordinator" in fault))
        time.sleep(moment)
        status = distsparse.job_status(trial.output)
        try:
            if status["state"] == "done":
                raise TooLate
            must_finish = getattr(trial, fault)()
        finally:
            state = trial.finish()
    check("Traceback" not in trial.log(), "it printed a traceback")
    check(trial.client.poll() != 2 or fault == "swap_input", "it blamed the input")
    check(state == "done" or not must_finish, f"its state is {state}")
    if state != "done":
        draft = "/job/next" * ("--overwrite" in trial.line)
        check_unfinished(trial.output + draft, trial.expected)
        trial.cluster.fill()
        trial.start()
        check(trial.finish() == "done", "it did not resume")
    wrong = np.count_nonzero(labels_in(trial.output) != trial.expected)
    check(not wrong, f"{wrong} labels differ")
    if state == "done" and not must_finish:  # A fault that should have stopped it never met it.
        raise TooLate
    return f"({status.get('phase')}): " + ("finished" if state == "done" else f"{state}, resumed")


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
