import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from distributed import Client, Security
from distributed.core import Status
from scipy import sparse

from distsparse.errors import JobError, Stopped
from distsparse.jobs.dask.detaching import detach
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.coordinator import prepare
from distsparse.jobs.runtime.lease import latest_attempt, request_cancel
from distsparse.stores.groups import store_attributes
from tests.jobs.conftest import loopback_cluster
from tests.jobs.dask.relay import Relay
from tests.jobs.dask.stalling import stall  # noqa: F401
from tests.jobs.squares import wait_until


def held_job(folder):
    folder.mkdir()
    (folder / "hold").touch()
    return Relay(output=folder / "out.zarr", script=folder)


def release(job):
    (job.script / "hold").unlink(missing_ok=True)


def result_of(job):
    return store_attributes(job.output)["result"]


def is_idle(client):
    return "relay" not in str(client.run(lambda dask_worker: list(dask_worker.state.tasks)))


@pytest.fixture
def job(tmp_path):
    return held_job(tmp_path / "first")


@pytest.fixture
def start(tmp_path):
    """Runs a job in the background. No job outlives the test."""
    with ThreadPoolExecutor(2) as pool:
        yield partial(pool.submit, run_job)
        for hold in tmp_path.glob("*/hold"):
            hold.unlink()


def message(sender, receiver, turn):
    rng = np.random.default_rng([sender, receiver, turn])
    odd_bytes = rng.integers(255, size=turn, dtype=np.uint8)
    columns = np.asfortranarray(rng.random((turn * 3000, 7)))
    return [odd_bytes, columns, columns[::2], sparse.csr_array(columns[:5]), ("text", None)]


def swap_messages(partition):
    ranks = range(partition.n_partitions)
    for turn in (0, 1, 63, 3):
        received = partition.all_to_all([message(partition.rank, peer, turn) for peer in ranks])
        for peer, (*arrays, matrix, rest) in enumerate(received):
            *sent_arrays, sent_matrix, sent_rest = message(peer, partition.rank, turn)
            for array, sent in zip(arrays, sent_arrays, strict=True):
                np.testing.assert_array_equal(array, sent, strict=True)
                assert (array.flags.aligned, array.flags.writeable) == (True, True)
            assert ((matrix != sent_matrix).nnz, rest) == (0, sent_rest)
    return int(partition.reduce(1))


def fail_in_the_last(partition):
    if partition.rank == partition.n_partitions - 1:
        raise OSError("No space left on device")
    partition.reduce(1)


def test_messages_arrive_whole_and_in_order_within_and_between_workers(job, client):
    run_job(replace(job, n_partitions=5, program=swap_messages), client=client)
    assert result_of(job) == 5


def test_a_detached_job_runs_its_team_beside_its_coordinator(job, client):
    release(job)
    detach(prepare(job), client)
    wait_until(lambda: latest_attempt(job.output).state != "running")
    assert len(set(result_of(job))) == 2


def test_the_cause_of_a_failure_is_raised_and_not_its_echoes(job, client):
    with pytest.raises(OSError, match="No space left"):
        run_job(replace(job, n_partitions=3, program=fail_in_the_last), client=client)
    wait_until(lambda: is_idle(client))


def test_two_jobs_take_turns_and_a_cancelled_one_gives_way(job, client, start, tmp_path):
    first = start(job, client=client)
    job.pids()
    other = replace(held_job(tmp_path / "second"), n_partitions=3)
    release(other)
    second = start(other, client=client)
    wait_until(lambda: sum(map(len, client.processing().values())) == 5)
    time.sleep(0.3)
    assert not (other.script / "pids").exists()

    request_cancel(job.output, latest_attempt(job.output))
    assert isinstance(first.exception(), Stopped)
    second.result()
    assert len(result_of(other)) == 3
    wait_until(lambda: is_idle(client))


def test_a_graph_that_no_worker_can_hold_fails_with_its_size(job, client, monkeypatch):
    monkeypatch.setattr("distsparse.jobs.dask.placement.patience", lambda: 0.1)
    with pytest.raises(JobError, match=r"10\.00 GiB for each of 2 partitions"):
        run_job(replace(job, n_bytes=20 * 2**30), client=client)


def test_a_worker_that_stays_paused_is_named(job, client, monkeypatch):
    def set_paused(paused, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = False
        dask_worker.status = Status.paused if paused else Status.running

    monkeypatch.setattr("distsparse.jobs.dask.teams.patience", lambda: 0.1)
    monkeypatch.setattr("distsparse.jobs.dask.preflight.check_workers", lambda *arguments: None)
    address = min(client.nthreads())
    client.run(set_paused, True, workers=[address])
    try:
        with pytest.raises(JobError, match=f"{address} is paused"):
            run_job(job, client=client)
    finally:
        client.run(set_paused, False, workers=[address])


def test_a_team_leaves_a_stalled_worker_as_it_is(job, client, start, stall):  # noqa: F811
    running = start(job, client=client)
    stalled = job.pids()[1]
    with stall(stalled):
        release(job)
        running.result()
    assert stalled not in result_of(job)


def test_partitions_leave_a_retired_worker_and_spread_to_an_added_one(job, client, start):
    running = start(job, client=client)
    retired, staying = job.pids()
    address = next(address for address, pid in client.run(os.getpid).items() if pid == retired)
    client.retire_workers([address])
    wait_until(lambda: job.pids() == [staying, staying])

    cluster = client.cluster
    cluster.scale(len(cluster.worker_spec) + 1)
    wait_until(lambda: len(set(job.pids())) == 2)
    release(job)
    running.result()
    assert len(set(result_of(job)) - {retired}) == 2


def test_an_adaptive_cluster_with_tls_grows_from_nothing_to_what_memory_needs(job):
    release(job)
    with (
        loopback_cluster(0, security=Security.temporary()) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        # One worker has threads enough for both partitions, and memory for only one.
        cluster.new_spec["options"]["nthreads"] = 2
        cluster.adapt(minimum=0, maximum=2, interval="200ms", wait_count=25)
        run_job(replace(job, n_bytes=4e9), client=client)
        assert all(address.startswith("tls://") for address in client.nthreads())
    assert len(set(result_of(job))) == 2
