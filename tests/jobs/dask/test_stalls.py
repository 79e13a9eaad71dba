"""Jobs on a shared cluster, of which a worker or the scheduler stops answering."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import pytest

from distsparse import job_status, open_cube
from distsparse.errors import JobError
from distsparse.jobs.dask.detaching import detach
from distsparse.jobs.dask.executor import DaskExecutor
from distsparse.jobs.dask.preflight import prepare_scheduler
from distsparse.jobs.dask.stalls import silent
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.coordinator import prepare
from distsparse.jobs.runtime.lease import latest_attempt
from tests.jobs.dask.stalling import stall  # noqa: F401
from tests.jobs.squares import Squares, wait_until

SQUARES = [[0, 1, 4, 9, 16, 25]]


@pytest.fixture
def job(tmp_path):
    """A job that waits in its last round while the file `5` exists."""
    (tmp_path / "5").write_text("wait")
    yield Squares(output=tmp_path / "out", script=str(tmp_path))
    (tmp_path / "5").unlink(missing_ok=True)


def pid_of_last_round(job):
    file = Path(job.script, "5.pid")
    return int(wait_until(lambda: file.exists() and file.read_text()))


def test_our_blocks_leave_a_stalled_worker_and_other_tasks_stay(job, client, stall):  # noqa: F811
    addresses = {pid: address for address, pid in client.run(os.getpid).items()}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_job, job, client=client)
        stalled = pid_of_last_round(job)
        with stall(stalled):
            where = {"workers": addresses[stalled], "allow_other_workers": True}
            theirs = client.submit(os.getpid, pure=False, **where)
            Path(job.script, "5").unlink()
            running.result()
    assert open_cube(job.output)["error"].values.tolist() == SQUARES
    assert theirs.result() == stalled


def test_values_that_a_stalled_worker_holds_are_computed_again(client, stall):  # noqa: F811
    prepare_scheduler(client)
    executor = DaskExecutor(client, check=lambda: None, topic="")
    workers, pids = executor.workers(), client.run(os.getpid)
    holder = executor.result(held := executor.place("held", workers[0], os.getpid))
    # A place is a preference, so the other worker may have taken the task.
    first, second = sorted(workers, key=lambda worker: pids[worker.address] != holder)
    with stall(pids[first.address]):
        # This one starts by asking the stalled worker for its argument.
        copy = executor.place("copy", second, int, held)
        lazy = dask.delayed(abs)(dask.delayed(os.getpid, pure=False)())
        found = [executor.result(copy), executor.call("lazy", int, lazy)]
        assert found == [pids[second.address]] * 2
        assert executor.workers() == [second]


def test_a_coordinator_leaves_a_stalled_worker(job, client, stall):  # noqa: F811
    client.run(lambda: os.environ.update(DISTSPARSE_TIMEOUT="3"))
    try:
        detach(prepare(job), client)
        pid_of_last_round(job)
        with stall(latest_attempt(job.output).pid):
            Path(job.script, "5").unlink()
            wait_until(lambda: job_status(job.output)["state"] == "done")
    finally:
        client.run(lambda: os.environ.pop("DISTSPARSE_TIMEOUT"))
    assert job_status(job.output)["attempt"] == 2
    assert open_cube(job.output)["error"].values.tolist() == SQUARES


def test_a_stalled_scheduler_ends_a_job_that_can_be_resumed(job, client, monkeypatch):
    async def never_answer(**_):
        await asyncio.sleep(20)

    monkeypatch.setenv("DISTSPARSE_TIMEOUT", "2")
    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as stalled:
        running = pool.submit(run_job, job, client=client)
        pid_of_last_round(job)
        for request in ("identity", "log_event"):
            stalled.setattr(client.scheduler, request, never_answer)
        try:
            error = running.exception(timeout=60)
        finally:
            Path(job.script, "5").unlink()
    assert isinstance(error, JobError)
    assert job_status(job.output)["state"] == "failed"
    assert "scheduler has not answered for 2 s" in job_status(job.output)["error"]

    run_job(job, client=client)
    assert open_cube(job.output)["error"].values.tolist() == SQUARES


def test_silence_is_measured_against_the_other_workers():
    long_ago = time.time() - 1000
    assert silent({"a": long_ago, "b": long_ago + 31, "c": long_ago + 2}, 30) == {"a"}
    assert silent({"a": long_ago, "b": long_ago + 1}, 30) == set()
