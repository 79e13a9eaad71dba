"""Both jobs under faults at seeded random moments. Each must end with the undisturbed labels.

    unshare --mount python faults.py [--namespaces]

The outputs go to a small tmpfs, so that a disk can really fill; hence root, or `unshare -rm`.
"""

import argparse
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from processes import Cluster, Loopback, Namespaces, kill, wait_until
from workloads import draw_per_class, mnist

import distsparse
from distsparse.jobs.runtime.lease import latest_attempt
from distsparse.stores import groups
from distsparse.stores.cubes import Cube

JOBS = {
    "classify": "classify train.npz queries --components 60 --penalty 0.05 --shifts 1",
    "regenerated": "classify train.npz few --components 60 --penalty 0.05 --shifts all",
    "cluster": "cluster points --unlabeled=-1 --partitions 2 --model exact --max-iter 60",
}


def make_inputs():
    images, labels, _, _ = mnist()
    rows = draw_per_class(labels, 300, seed=0)
    np.savez("train.npz", images=images[rows], labels=labels[rows])
    distsparse.convert(images[:12_000], "queries")
    distsparse.convert(images[:32], "few")
    rows = np.flatnonzero(np.isin(labels, (3, 5, 8)))[:5000]
    given = np.where(np.arange(len(rows)) < 100, labels[rows].astype(int), -1)
    np.savez("points.npz", X=images[rows, ::2, ::2].reshape(len(rows), -1), y=given)
    distsparse.convert("points.npz", "points")


class Trial:
    """One job and one fault. Each fault returns whether the job must finish without a rerun."""

    def __init__(self, cluster, line, output, random):
        self.cluster, self.output, self.random = cluster, output, random
        self.line = f"{line} -o {output}"

    def start(self, detach=False):
        self.client = self.cluster.submit(self.line + " --detach" * detach)
        wait_until(lambda: latest_attempt(self.output) or self.client.poll())

    def finish(self):
        """Wait for the job to end, and return its state."""
        wait_until(lambda: self.client.poll() is not None)
        wait_until(lambda: self.state() != "running")
        return self.state()

    def state(self):
        return distsparse.job_status(self.output)["state"]

    def any_worker(self):
        return self.random.choice(list(self.cluster.workers))

    def kill_worker(self):
        self.cluster.worker_process(self.any_worker()).kill()
        return True

    def lose_machine(self):
        kill(self.cluster.workers.pop(self.any_worker()))
        return True

    def stall_worker(self):
        self.cluster.worker_process(self.any_worker()).suspend()
        return True

    def add_worker(self):
        self.cluster.add_worker()
        return True

    def retire_worker(self):
        self.cluster.workers.pop(self.any_worker()).terminate()
        return True

    def unplug_worker(self):
        self.cluster.workers.pop(number := self.any_worker())
        self.cluster.network.unplug(number)
        return True

    def kill_detached_coordinator(self):
        processes = map(self.cluster.worker_process, self.cluster.workers)
        next(each for each in processes if each.pid == latest_attempt(self.output).pid).kill()
        return True

    def ctrl_c(self):
        self.client.send_signal(signal.SIGINT)

    def cancel(self):
        distsparse.cancel_job(self.output)

    def kill_client(self):
        self.client.kill()

    def kill_scheduler(self):
        self.cluster.scheduler.kill()
        self.finish()
        self.cluster.start()

    def fill_disk(self):
        ballast = Path(self.output).with_name("ballast")
        with ballast.open("wb", buffering=0) as file:
            while self.client.poll() is None:  # Take what the job frees, too.
                with suppress(OSError):
                    while True:
                        file.write(bytes(2**16))
                time.sleep(0.01)
        ballast.unlink()


FAULTS = [
    *("kill_worker", "lose_machine", "stall_worker", "add_worker", "retire_worker"),
    *(
        "kill_detached_coordinator",
        "ctrl_c",
        "cancel",
        "kill_client",
        "kill_scheduler",
        "fill_disk",
    ),
]


def count_premature(output, expected):
    """The labels that are wrong or missing where finished, or anything but final where not."""
    if "job_id" not in groups.store_attributes(output):
        return 0, 0
    cube = Cube(output)
    finished, labels = cube.read("status") != 0, cube.read("label")
    shown = finished | (labels != cube.fills["label"])
    return int(np.sum(shown & (labels != expected))), int(np.sum(shown & ~finished))


def run_trial(trial, fault, moment, expected):
    trial.start(detach="detached" in fault)
    time.sleep(moment)
    if trial.state() == "done":
        trial.finish()
        return None
    phase, began = distsparse.job_status(trial.output).get("phase"), time.monotonic()
    must_finish = getattr(trial, fault)()
    state = trial.finish()
    wrong, early = count_premature(trial.output, expected)
    log = (trial.cluster.folder / "client.log").read_text()
    if state != "done":
        trial.start()
    passed = (
        trial.finish() == "done"
        and (state == "done" or not must_finish)
        and not (wrong or early or "Traceback" in log)
        and np.array_equal(Cube(trial.output).read("label"), expected)
    )
    outcome = "finished" if state == "done" else f"{state}, resumed"
    print(
        f"{fault} at {moment:.1f} s ({phase}): {outcome} in {time.monotonic() - began:.1f} s",
        end="",
    )
    print("" if passed else f"  FAILED: {wrong} wrong, {early} early\n{log}", flush=True)
    return passed


@contextmanager
def small_disk(folder):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def main(folder, options):
    os.chdir(folder)
    os.environ.setdefault("DISTSPARSE_TIMEOUT", "5")
    # A shell's background command ignores Ctrl-C, and would pass that on to the clients.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    make_inputs()
    random, results = np.random.default_rng(options.seed), []
    outputs = (f"{folder}/disk/{number}" for number in itertools.count())
    network = Namespaces() if options.namespaces else Loopback()
    default = ["kill_worker", "unplug_worker"] if options.namespaces else FAULTS
    with small_disk(folder / "disk"), Cluster(folder, network) as cluster:
        for job in options.jobs:
            duration = float("inf")
            for _ in range(2):  # The first run pays for the workers' imports.
                (trial := Trial(cluster, JOBS[job], next(outputs), random)).start()
                began = time.monotonic()
                assert trial.finish() == "done", (folder / "client.log").read_text()
                duration = min(duration, time.monotonic() - began)
            expected = Cube(trial.output).read("label")
            print(f"{job}: {duration:.1f} s undisturbed", flush=True)
            for fault in (options.faults or default) * options.rounds:
                passed, moment = None, 0.9 * duration
                while passed is None:  # The job ended before the moment came.
                    trial = Trial(cluster, JOBS[job], next(outputs), random)
                    moment = random.uniform(0, moment)
                    passed = run_trial(trial, fault, moment, expected)
                    shutil.rmtree(trial.output, ignore_errors=True)
                results.append(passed)
                while len(cluster.workers) > 2:
                    kill(cluster.workers.popitem()[1])
                cluster.fill()
    print(f"{sum(results)} of {len(results)} faults survived")
    return all(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=["classify", "cluster"])
    parser.add_argument("--faults", nargs="+", choices=[*FAULTS, "unplug_worker"])
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--namespaces", action="store_true", help="give each worker its own address"
    )
    with tempfile.TemporaryDirectory() as name:
        raise SystemExit(not main(Path(name), parser.parse_args()))
