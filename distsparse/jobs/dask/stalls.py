"""Getting past a worker or a scheduler that has stopped answering, yet has not hung up.

The cluster may be shared, so a silent worker is left as it is. Only our own tasks move.
"""

import asyncio
import inspect
import logging
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import wait
from typing import Any

from dask.typing import Key
from distributed import Client, Scheduler, SchedulerPlugin
from distributed.comm import CommClosedError
from tornado.ioloop import PeriodicCallback

from distsparse.errors import JobError
from distsparse.jobs.dask import internals
from distsparse.jobs.runtime.executors import POLL_SECONDS
from distsparse.stores.outages import patience

logger = logging.getLogger(__name__)

LOST = "The connection to the scheduler was lost."

_MARK = "distsparse"
_TRIES = 3
_LOOK_MILLISECONDS = 500


def ask(client: Client, question: Callable[[], Any], seconds: float | None = None) -> Any:
    """The result of `question`, a call of `client` that Dask would wait for without limit."""

    async def put(n_tries: int = _TRIES) -> Any:
        try:
            answer = question()  # In its own event loop, a client returns awaitables.
            return await answer if inspect.isawaitable(answer) else answer
        except CommClosedError:  # One of the client's connections may break while it lives on.
            if n_tries == 1:
                raise
        return await put(n_tries - 1)

    if client.status != "running":
        raise JobError(LOST)
    seconds = seconds or patience()
    answer = asyncio.run_coroutine_threadsafe(put(), internals.event_loop(client))
    try:
        # Counting waits leaves out the time for which this process was itself asleep.
        for _ in range(math.ceil(seconds / POLL_SECONDS)):
            if wait([answer], POLL_SECONDS).done:
                return answer.result()
            if client.status != "running":
                raise JobError(LOST)
    except OSError as error:
        raise JobError(LOST) from error
    finally:
        answer.cancel()
    raise JobError(f"The scheduler has not answered for {seconds:g} s.")


def silent(last_heard: Mapping[str, float], seconds: float) -> set[str]:
    """The workers that were last heard `seconds` before another.

    When all fall quiet together, the cause is the scheduler, and there is nowhere to move to.
    """
    latest = max(last_heard.values(), default=0)
    return {address for address, heard in last_heard.items() if heard < latest - seconds}


def movable(group: str, number: int = 0) -> Key:
    """The key of a task that `Rescuer` may move. It carries this job's limit on silence."""
    return group, number, _MARK, patience()


class Rescuer(SchedulerPlugin):
    """Keeps movable tasks and their results off silent workers."""

    name = "distsparse-rescuer"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._limits: dict[Key, float] = {}
        self._confined: dict[Key, frozenset[str]] = {}
        self._moved: set[Key] = set()
        self._silent: dict[float, set[str]] = {}
        self._watch = PeriodicCallback(self._look, _LOOK_MILLISECONDS)
        self._watch.start()

    async def close(self) -> None:
        self._watch.stop()

    def update_graph(self, scheduler: Scheduler, *, keys: Iterable[Key], **_: Any) -> None:
        for key in keys:
            if isinstance(key, tuple) and key[2:3] == (_MARK,):
                self._limits[key] = limit = float(key[3])  # type: ignore[arg-type]
                if stalled := self._silent.get(limit):
                    self._keep_off(key, stalled)

    def _look(self) -> None:
        tasks, heard = self._scheduler.tasks, internals.last_heard(self._scheduler)
        self._limits = {key: limit for key, limit in self._limits.items() if key in tasks}
        self._moved = {key for key in self._moved if key in tasks}
        earlier = self._silent
        self._silent = {limit: silent(heard, limit) for limit in set(self._limits.values())}
        # Two looks, since heartbeats arrive one by one after the scheduler itself was paused.
        stalled = {limit: now & earlier.get(limit, set()) for limit, now in self._silent.items()}
        for key, limit in list(self._limits.items()):
            if stalled[limit] and key in tasks:
                self._rescue(key, stalled[limit])
        is_over = not any(self._silent.values())
        for key in [key for key in self._confined if is_over or key not in tasks]:
            del self._confined[key]
            if key in tasks:
                internals.confine(self._scheduler, tasks[key], None)

    def _keep_off(self, key: Key, stalled: set[str]) -> None:
        sound = frozenset(self._scheduler.workers.keys() - stalled)
        for task in internals.tasks_behind(self._scheduler, key):
            # A shard keeps the home that was chosen for it, while that is sound.
            has_home = task.key not in self._confined and internals.homes(task) & sound
            if has_home and not internals.is_on(task, stalled):
                continue
            if self._confined.get(task.key) != sound:
                self._confined[task.key] = sound
                internals.confine(self._scheduler, task, sound)

    def _rescue(self, key: Key, stalled: set[str]) -> None:
        self._keep_off(key, stalled)
        for task in list(internals.tasks_behind(self._scheduler, key)):
            if internals.is_on(task, stalled):
                logger.info("Moving %s from a silent worker.", task.key)
                internals.withdraw(self._scheduler, task, stalled)
                # A task that itself silences workers, by holding Python's lock, must end somewhere.
                if task.key in self._moved:
                    self._limits[key] *= 2
                self._moved.add(task.key)
