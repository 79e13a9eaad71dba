"""How local workers start: as forks of one template process, which does their imports once.

Importing this loads nothing heavy, so a command can start the template before its own imports.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver

ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    # Dask's default makes the allocator return memory at once, which halves NumPy's speed.
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
}


def start_template() -> bool:
    """Start the template unless it is running, and say whether workers can be forked from it.

    This does not wait for its imports. It ends when this process does.
    """
    if sys.platform != "linux":  # Elsewhere, the system's own libraries do not survive a fork.
        return False
    forkserver.set_forkserver_preload(["distsparse.jobs.worker_template"])
    with restoring_environment():
        # Without the safe path, it would import from the current folder.
        os.environ.update(ENVIRONMENT, PYTHONSAFEPATH="1")
        try:
            forkserver.ensure_running()
        except OSError:  # The temporary folder's path is too long for a socket's.
            return False
    return True


@contextmanager
def restoring_environment() -> Iterator[None]:
    """Workers inherit their variables from this process, whose own BLAS must keep its threads."""
    before = os.environ.copy()
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
