"""Cutting work into pieces, and spreading them over this machine's cores."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache, cached_property, wraps
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

_SMALL = 2**22
_MOST_AHEAD = 8  # Threads on a stream. Each holds a block, and beyond this the disk is the limit.


class shared_property[Value](cached_property[Value]):
    """A cached property that one thread computes while the others wait, for what is dear."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        lock = threading.RLock()

        @wraps(compute)
        def compute_once(owner: Any) -> Value:
            with lock:
                if compute.__name__ not in vars(owner):
                    vars(owner)[compute.__name__] = compute(owner)
                return vars(owner)[compute.__name__]

        super().__init__(compute_once)


def spans(size: int, step: int) -> list[slice]:
    """`range(size)` in slices of `step`, of which the last may be shorter."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: all cores for None or -1, all but one for -2."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, _cores() + 1 + (n_jobs or -1))


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """Apply `function` to every item, in order, with BLAS held to one thread per item."""
    items = list(items)
    n_threads = min(thread_count(n_jobs), len(items))
    if n_threads <= 1:
        return [function(item) for item in items]
    with serial_blas, ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, but threads work on the next few items while the caller uses a result."""
    n_threads = min(thread_count(None), _MOST_AHEAD)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def blas_threads_for(n_values: int) -> AbstractContextManager[object]:
    """Hold BLAS to one thread on small data, where its idle threads only spin in the way."""
    return serial_blas if n_values <= _SMALL else nullcontext()


class _SerialBlas:
    """Holds BLAS to one thread while any thread is inside it.

    The limit belongs to the process, so only the first to enter may note what is to be restored,
    and only the last to leave may restore it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_inside = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            self._n_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._limit.close()


serial_blas = _SerialBlas()

# Both look-ups take milliseconds, which is longer than one query.
_cores = cache(joblib.cpu_count)
_thread_pools = cache(ThreadpoolController)
