"""One job under one fault: how each fault is brought about, and what must hold after it."""

import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from processes import Gateway, kill, wait_until

import distsparse
from distsparse.jobs.runtime.lease import latest_attempt
from distsparse.stores import groups, locations, replacement
from distsparse.stores.cubes import Cube
from distsparse.stores.outages import patience

# The one thing that a processor shapes is the width of pricing's panels, and only AVX-512 changes
# that. Kernels of either width run anywhere, so this worker takes the width of the other kind.
UNLIKE = "from distsparse.kernels import simd; simd.HAS_WIDE_REGISTERS ^= True"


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
