"""The job seam, on threads and on Dask: reruns, the lease, cancelling and detaching."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import Client

from distsparse.errors import InputError, JobError, Stopped
from distsparse.jobs.dask import preflight
from distsparse.jobs.dask.detaching import detach
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.control import cancel_job, job_status
from distsparse.jobs.runtime.coordinator import prepare
from distsparse.jobs.runtime.lease import Attempt, Lease, latest_attempt
from distsparse.stores import groups, locations
from distsparse.stores.cubes import Cube, open_cube
from tests.jobs.conftest import loopback_cluster
from tests.jobs.squares import Squares, errors, pid_of_round, wait_until

SQUARES = [[0, 1, 4, 9, 16, 25]]


@pytest.fixture(params=["threads", "dask"])
def where(request):
    return request.getfixturevalue("client") if request.param == "dask" else None


def test_a_finished_job_is_not_run_again(job, script, where):
    run_job(job, client=where)
    loads = (script / "loads").read_text().split()
    run_job(job, client=where)

    assert errors(job) == SQUARES
    assert (script / "loads").read_text().split() == loads
    assert len(loads) == len(set(loads)), "each process loads a shared value once"
    assert job_status(job.output)["state"] == "done"


def test_a_failed_job_names_the_cause_and_resumes(job, script, where):
    (script / "5").write_text("fail")
    with pytest.raises(RuntimeError, match="Round 5"):
        run_job(job, client=where)
    status = job_status(job.output)
    assert (status["state"], status["error"]) == ("failed", "RuntimeError: Round 5 is scripted.")
    with pytest.raises(InputError, match="unfinished"):
        open_cube(job.output)

    (script / "5").unlink()
    run_job(job)

    assert errors(job) == SQUARES
    assert open_cube(job.output).attrs["summary"]["computed"] < 6


def test_another_job_needs_overwrite(job):
    run_job(job)
    with pytest.raises(InputError, match=r"a different rounds.*`overwrite=True`"):
        run_job(replace(job, rounds=3))
    assert errors(job) == SQUARES

    run_job(replace(job, rounds=3), overwrite=True)
    assert errors(job) == [[0, 1, 4]]


def test_changed_data_under_an_old_path_is_another_job(job, tmp_path):
    source = tmp_path / "data.csv"
    source.write_text("1,2\n")
    run_job(job := replace(job, source=str(source)))
    source.write_text("1,2\n3,4\n")
    with pytest.raises(InputError, match="changed input"):
        run_job(job)


def test_overwrite_never_replaces_foreign_files_or_an_input(job, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "cat.png").write_text("cat")
    with pytest.raises(InputError, match="not a distsparse store"):
        run_job(replace(job, output=tmp_path / "photos"), overwrite=True)
    with pytest.raises(InputError, match="not a distsparse store"):
        run_job(replace(job, output=tmp_path / "photos" / "cat.png"), overwrite=True)
    assert (tmp_path / "photos" / "cat.png").read_text() == "cat"

    run_job(job)
    with pytest.raises(InputError, match="overlaps the input"):
        run_job(replace(job, source=job.output), overwrite=True)


def test_a_job_refused_at_its_start_leaves_the_output_as_it_was(job, script):
    (script / "start").touch()
    with pytest.raises(InputError):
        run_job(job)
    assert not Path(job.output).exists()

    (script / "start").unlink()
    run_job(job)
    (script / "start").touch()
    with pytest.raises(InputError):
        run_job(replace(job, rounds=3), overwrite=True)
    assert open_cube(job.output)["error"].values.tolist() == SQUARES


def test_a_job_that_can_never_finish_gives_way_to_its_correction(job, script):
    (script / "5").write_text("refuse")
    with pytest.raises(InputError):
        run_job(job)
    run_job(replace(job, rounds=3))
    assert errors(job) == [[0, 1, 4]]


def test_a_running_job_keeps_its_output_until_it_is_cancelled(job, script, where, background):
    (script / "5").write_text("wait")
    running = background(run_job, job, client=where)
    pid_of_round(script, 5)

    with pytest.raises(InputError, match="A running job is writing"):
        run_job(replace(job, rounds=3), overwrite=True)
    wait_until(lambda: job_status(job.output)["done"] == 5)
    assert job_status(job.output)["rate"] > 0
    assert cancel_job(job.output)["state"] == "cancelled"
    assert isinstance(running.exception(), Stopped)

    (script / "5").unlink()
    run_job(job, client=where)
    assert errors(job) == SQUARES


def test_of_many_claims_at_once_one_wins(tmp_path):
    def claim(number):
        try:
            lease = Lease(str(tmp_path), Attempt(job_id="a", submission=str(number)))
        except InputError:
            return False
        for _ in range(10):
            time.sleep(0.05)
            lease.renew()
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(claim, range(8))) == 1


def test_the_lease_of_a_job_on_a_lost_machine_expires(job, monkeypatch):
    monkeypatch.setenv("DISTSPARSE_TIMEOUT", "0.5")
    locations.write_json(f"{job.output}/zarr.json", groups.empty_store_metadata("experiment"))
    lost = Lease(job.output, Attempt(job_id="a", submission="a", machine="elsewhere"))

    run_job(job)

    assert time.time() > lost.attempt.expires
    assert lost.is_superseded()
    assert errors(job) == SQUARES


def test_a_task_that_outlives_its_job_cannot_write_into_the_next(job):
    run_job(job)
    old = Cube(job.output)
    run_job(replace(job, rounds=3), overwrite=True)
    with pytest.raises(OSError, match="replaced by another job"):
        old.write({"round": slice(0, 1)}, error=[[99]])


def test_two_jobs_share_one_cluster(job, script, client, background, tmp_path):
    (script / "0").write_text("wait")
    first = background(run_job, job, client=client)
    pid_of_round(script, 0)
    other = Squares(output=tmp_path / "other.zarr", script=str(tmp_path), rounds=1)
    second = background(run_job, other, client=client)
    (script / "0").unlink()

    first.result(), second.result()
    assert (errors(job), errors(other)) == (SQUARES, [[0]])


def test_a_killed_worker_is_survived(job, script, client, background):
    (script / "2").write_text("wait")
    running = background(run_job, job, client=client)
    os.kill(pid_of_round(script, 2), signal.SIGKILL)
    (script / "2").unlink()

    running.result()
    assert errors(job) == SQUARES


def test_a_task_that_kills_every_worker_fails_the_job(job, script, client, monkeypatch):
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    (script / "0").write_text("exit")
    with pytest.raises(JobError, match="ran out of memory"):
        run_job(replace(job, rounds=1), client=client)


def test_workers_that_stay_paused_fail_the_job(job, client, monkeypatch):
    def set_memory_limit(limit, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = limit

    monkeypatch.setenv("DISTSPARSE_TIMEOUT", "1")
    client.run(set_memory_limit, 1e-6)
    try:
        wait_until(lambda: not client.cluster.scheduler.running)
        with pytest.raises(JobError, match="paused for lack of memory"):
            run_job(job, client=client)
    finally:
        client.run(set_memory_limit, 0.8)


def test_workers_that_cannot_see_an_input_are_refused_before_any_work(job, script, client):
    # Each process has a memory file system of its own.
    locations.write_json("memory://data/table.csv", 1)
    with pytest.raises(InputError, match=r"Worker tcp://.* cannot see memory://data/table.csv"):
        run_job(replace(job, source="memory://data/table.csv"), client=client)
    assert not Path(job.output).exists()
    assert not (script / "loads").exists()


def test_workers_of_another_version_are_refused_before_any_work(job, client, monkeypatch):
    monkeypatch.setitem(preflight.versions(), "zarr", "2.0.0")
    with pytest.raises(InputError, match=r"has zarr 3.*and the client has 2\.0\.0"):
        run_job(job, client=client)
    assert not Path(job.output).exists()


def test_a_detached_job_outlives_its_client_and_its_coordinator(job, script, client):
    (script / "5").write_text("wait")
    with Client(client.scheduler.address, set_as_default=False) as own_client:
        detach(prepare(job), own_client)
    pid_of_round(script, 5)

    os.kill(latest_attempt(job.output).pid, signal.SIGKILL)
    (script / "5").unlink()

    wait_until(lambda: job_status(job.output)["state"] != "running")
    assert job_status(job.output)["attempt"] == 2
    assert errors(job) == SQUARES


def test_a_job_runs_on_an_object_store(script, client, s3_url):
    job = Squares(output=f"{s3_url}/out[1].zarr", script=str(script))
    (script / "5").write_text("fail")
    with pytest.raises(RuntimeError):
        run_job(job, client=client)
    assert np.isnan(errors(job)[0][5])
    with pytest.raises(FileExistsError):
        locations.write_json(f"{job.output}/job/attempt-0001.json", {}, exclusive=True)

    (script / "5").unlink()
    run_job(job, client=client)
    assert errors(job) == SQUARES
    run_job(replace(job, rounds=2), overwrite=True)
    assert errors(job) == [[0, 1]]


def test_a_lost_scheduler_fails_the_job_at_once(job, script, background):
    (script / "5").write_text("wait")
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),
        loopback_cluster(1) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        running = background(run_job, job, client=client)
        pid_of_round(script, 5)
        cluster.sync(cluster.scheduler.close)
        assert isinstance(running.exception(), JobError)
        (script / "5").unlink()
    assert "scheduler was lost" in job_status(job.output)["error"]
