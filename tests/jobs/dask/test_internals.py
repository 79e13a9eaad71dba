"""The contract with Dask: each private thing that we use does what we take it to do."""

import asyncio
import os
import time
from contextlib import ExitStack
from urllib.request import urlopen

import pytest
from distributed import Client, Event, LocalCluster, Worker, get_worker, secede, wait
from tornado import web

from distsparse.jobs.dask import internals
from distsparse.jobs.dask.executor import DaskExecutor
from tests.jobs.squares import wait_until


@pytest.fixture(scope="module")
def inside():
    """A client of six workers in this process, whose state the tests can therefore look at."""
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as stack:
        cluster = stack.enter_context(
            LocalCluster(n_workers=6, threads_per_worker=1, worker_class=Worker, **where)
        )
        yield stack.enter_context(Client(cluster, set_as_default=False))


def in_loop(client, function, *arguments):
    async def call():
        result = function(*arguments)
        return await result if asyncio.iscoroutine(result) else result

    return asyncio.run_coroutine_threadsafe(call(), internals.event_loop(client)).result(30)


def test_every_worker_is_listed(inside):
    records = in_loop(inside, internals.worker_records, inside)
    assert len(records) == internals.fixed_size(inside) == 6
    for record in records.values():
        assert record.keys() >= {"nthreads", "memory_limit", "status", "last_seen"}
    heard = internals.last_heard(inside.cluster.scheduler)
    wait_until(
        lambda: min(internals.last_heard(inside.cluster.scheduler).values()) > max(heard.values())
    )


def test_a_job_sees_all_workers_where_the_client_lists_only_five(inside, monkeypatch):
    """As it does from distributed 2025.4 to 2026.7.1, however many are asked for."""
    five = inside.scheduler_info(n_workers=5)
    monkeypatch.setattr(inside, "scheduler_info", lambda **_: five)
    assert len(five["workers"]) == 5
    assert len(DaskExecutor(inside, check=lambda: None, topic="").workers()) == 6


def test_a_worker_tells_what_it_is_doing(inside):
    def watch(may_secede):
        is_cancelled = internals.cancellation(get_worker())
        may_secede.wait()
        secede()
        wait_until(is_cancelled)
        os.environ["DISTSPARSE_TEST_CANCELLED"] = "yes"

    worker, event = inside.cluster.workers[0], Event(client=inside)
    assert (internals.threads_of(worker), internals.is_leaving(worker)) == (1, False)
    task = inside.submit(watch, event, workers=worker.address)
    wait_until(lambda: internals.is_busy(worker))
    event.set()
    wait_until(lambda: not internals.is_busy(worker))
    task.release()
    wait_until(lambda: os.environ.pop("DISTSPARSE_TEST_CANCELLED", None))


def test_workers_stream_to_one_another(inside):
    sender, receiver = inside.cluster.workers[0], inside.cluster.workers[1]
    received = internals.attach(receiver, "test", [])
    assert internals.attach(receiver, "test", []) is received

    async def receive(comm, heading):
        received.extend([heading, await comm.read()])

    async def send():
        comm = await internals.open_stream(sender, receiver.address, "test", heading="first")
        await comm.write("second")
        await comm.close()

    internals.accept_streams(receiver, "test", receive)
    in_loop(inside, send)
    assert wait_until(lambda: received) == ["first", "second"]


def test_a_result_is_withdrawn_and_computed_where_it_is_confined(inside):
    def address_after(_):
        return get_worker().address

    scheduler, (first, second, *_) = inside.cluster.scheduler, inside.nthreads()
    argument = inside.submit(time.time, pure=False)
    wait(future := inside.submit(address_after, argument, workers=first))
    task, behind = internals.tasks_behind(scheduler, future.key)
    assert (behind.key, internals.homes(task)) == (argument.key, {first})
    assert internals.is_on(task, {first})

    in_loop(inside, internals.confine, scheduler, task, [second])
    in_loop(inside, internals.withdraw, scheduler, task, {first})
    wait_until(lambda: task.state == "memory" and internals.is_on(task, {second}))
    assert future.result() == second
    assert "remove-worker" in inside.cluster.workers[0].stream_handlers


def test_pages_are_added_and_guarded(inside):
    class Page(web.RequestHandler):
        def get(self):
            self.write("here")

    scheduler, answers = inside.cluster.scheduler, [True, False]
    internals.add_pages(scheduler, web.Application([("/page", Page)]))
    in_loop(inside, internals.guard_pages, scheduler, lambda *ports: answers.pop(0))
    with urlopen(address := inside.dashboard_link.replace("/status", "/page")) as response:
        assert response.read() == b"here"
    with pytest.raises(OSError, match=r"reset|closed|pipe"):
        urlopen(address)


def test_a_worker_that_starts_no_more_tasks_says_so(inside):
    worker = inside.cluster.workers[5]
    in_loop(inside, internals.start_no_more_tasks, worker)
    assert internals.is_leaving(worker)
    records = lambda: in_loop(inside, internals.worker_records, inside)  # noqa: E731
    wait_until(lambda: records()[worker.address]["status"].startswith("closing"))


def test_an_adaptive_cluster_has_no_fixed_size(inside):
    inside.cluster.adapt(minimum=6, maximum=6)
    assert internals.fixed_size(inside) is None
