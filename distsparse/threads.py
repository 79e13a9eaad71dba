"""Spreading serial kernels over this machine's cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_SMALL = 2**22


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: all cores for None or -1, all but one for -2."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, _cores() + 1 + (n_jobs or -1))


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """Apply `function` to every item, in order, with BLAS held to one thread per item."""
    items = list(items)
    n_threads = min(thread_count(n_jobs), len(items))
    if n_threads <= 1:
        return [function(item) for item in items]
    with _serial_blas(), ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))


def blas_threads_for(n_values: int) -> AbstractContextManager[object]:
    """Hold BLAS to one thread on small data, where its idle threads only spin in the way."""
    return _serial_blas() if n_values <= _SMALL else nullcontext()


def _serial_blas() -> AbstractContextManager[object]:
    return _thread_pools().limit(limits=1, user_api="blas")


# Both look-ups take milliseconds, which is longer than one query.
_cores = cache(joblib.cpu_count)
_thread_pools = cache(ThreadpoolController)
