"""Messages between partitions, over connections to Dask's own worker ports.

Those carry the cluster's TLS, and need no further opening in a network policy.
"""

import asyncio
import pickle
import queue
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from distributed import Worker, get_worker
from distributed.comm import Comm
from distributed.metrics import context_meter
from distributed.protocol import to_serialize

from distsparse.jobs.dask import internals
from distsparse.jobs.runtime.executors import POLL_SECONDS

_OPERATION = "distsparse_messages"
_HUNG_UP = object()
_REPORT_SECONDS = 0.05


class PartitionLost(Exception):
    """A partition has gone, so the others cannot go on."""


class PostOffice:
    """A worker's queues of incoming messages: one for each team, sender and receiver."""

    def __init__(self) -> None:
        self.turn = threading.Lock()  # Held by the team whose partitions compute on this worker.
        self._lock = threading.Lock()
        self._queues: weakref.WeakValueDictionary[tuple[str, int, int], queue.SimpleQueue] = (
            weakref.WeakValueDictionary()
        )

    def queue(self, team: str, sender: int, receiver: int) -> queue.SimpleQueue:
        with self._lock:
            return self._queues.setdefault((team, sender, receiver), queue.SimpleQueue())

    async def receive(self, comm: Comm, team: str, sender: int, receiver: int) -> None:
        messages = self.queue(team, sender, receiver)
        with suppress(OSError):
            while True:
                messages.put(await comm.read())
        messages.put(_HUNG_UP)


def post_office() -> PostOffice:
    """That of the worker which runs this task. From the first call on, it accepts messages."""
    worker = get_worker()
    office = internals.attach(worker, _OPERATION, PostOffice())
    internals.accept_streams(worker, _OPERATION, office.receive)
    return office


class CommTransport:
    """One partition's end of its team's messages. `addresses` has each partition's worker.

    While it waits it calls `check`, which raises to give up.
    """

    def __init__(
        self, team: str, rank: int, addresses: Sequence[str], check: Callable[[], None]
    ) -> None:
        worker, office = get_worker(), post_office()
        peers = [peer for peer in range(len(addresses)) if peer != rank]
        self._check = check
        self._unreported = 0.0
        self._inboxes = {peer: office.queue(team, peer, rank) for peer in peers}
        self._outboxes: dict[int, queue.SimpleQueue | _Connection] = {}
        for peer in peers:
            if addresses[peer] == addresses[rank]:
                self._outboxes[peer] = office.queue(team, rank, peer)
            else:
                heading = {"team": team, "sender": rank, "receiver": peer}
                self._outboxes[peer] = _Connection(worker, addresses[peer], heading)

    def swap(self, outgoing: Mapping[int, Any], sources: Sequence[int]) -> dict[int, Any]:
        began = time.perf_counter()
        self._check()
        for peer, message in outgoing.items():
            self._outboxes[peer].put(_Parcel(message))
        received = {peer: self._receive(peer) for peer in sources}
        # Dask keeps each report until the task ends, and a solve may swap millions of times.
        self._unreported += time.perf_counter() - began
        if self._unreported > _REPORT_SECONDS:
            context_meter.digest_metric("exchange", self._unreported, "seconds")
            self._unreported = 0.0
        return received

    def close(self) -> None:
        for outbox in self._outboxes.values():
            outbox.put(_HUNG_UP)

    def _receive(self, peer: int) -> Any:
        while True:
            with suppress(queue.Empty):
                parcel = self._inboxes[peer].get(timeout=POLL_SECONDS)
                if parcel is _HUNG_UP:
                    raise PartitionLost(f"Partition {peer} has stopped.")
                return parcel.message if isinstance(parcel, _Parcel) else _unpack(*parcel)
            self._check()
            for outbox in self._outboxes.values():
                if isinstance(outbox, _Connection) and outbox.failure:
                    raise PartitionLost(outbox.failure)


class _Parcel:
    def __init__(self, message: Any) -> None:
        self.message = message

    def pack(self) -> list[Any]:
        """A pickle, and beside it the memory of its arrays, which is sent without a copy."""
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(self.message, protocol=5, buffer_callback=buffers.append)
        return [outline, *(to_serialize(buffer.raw()) for buffer in buffers)]


def _unpack(outline: bytes, *frames: memoryview) -> Any:
    # Kernels need aligned arrays, and frames lie at any offset in what was read.
    return pickle.loads(
        outline, buffers=[np.frombuffer(frame, np.uint8).copy() for frame in frames]
    )


class _Connection:
    """Sends parcels to one partition, in order, from the worker's event loop."""

    def __init__(self, worker: Worker, address: str, heading: Mapping[str, Any]) -> None:
        self.failure: str | None = None
        self._loop = internals.event_loop(worker)
        self._parcels: asyncio.Queue[Any] = asyncio.Queue()
        self._sending = asyncio.run_coroutine_threadsafe(
            self._send(worker, address, heading), self._loop
        )

    def put(self, parcel: Any) -> None:
        packed = parcel if parcel is _HUNG_UP else parcel.pack()
        with suppress(RuntimeError):  # The worker has closed.
            self._loop.call_soon_threadsafe(self._parcels.put_nowait, packed)

    async def _send(self, worker: Worker, address: str, heading: Mapping[str, Any]) -> None:
        try:
            comm = await internals.open_stream(worker, address, _OPERATION, **heading)
            try:
                while (packed := await self._parcels.get()) is not _HUNG_UP:
                    await comm.write(packed)
                    del packed
            finally:
                await comm.close()
        except OSError as error:
            self.failure = f"Worker {worker.address} cannot reach {address}: {error}"
