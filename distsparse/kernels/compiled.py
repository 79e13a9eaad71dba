"""The one decorator that compiles hot loops."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event

from distsparse.kernels.cache import keep_on_disk

logger = logging.getLogger(__name__)


# Sums may be reordered and fused, which vectorises them; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use. It is serial, releases the GIL and is cached on disk."""
    dispatcher: Any = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    # With no writable folder, as in a read-only container, each process compiles for itself.
    with suppress(RuntimeError):
        keep_on_disk(dispatcher)
    return dispatcher


def load_compiler() -> None:
    """Do now what Numba does once in each process, before it runs the first kernel."""
    _nothing()


@kernel
def _nothing() -> None:
    pass


class _Announcer(event.Listener):
    """Explains the first wait. Numba sends this event only for what its cache lacks."""

    announced = False

    def on_start(self, compiling: event.Event) -> None:
        module = compiling.data["dispatcher"].__module__
        if not self.announced and module.startswith("distsparse.") and module != __name__:
            self.announced = True
            logger.info("Compiling kernels for this processor. They are kept for later runs.")

    def on_end(self, compiled: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
