"""The one decorator that compiles hot loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, which vectorises them; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use. It is serial, releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    # With no writable folder, as in a read-only container, each process compiles for itself.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher
