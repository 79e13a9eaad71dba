import time

from threadpoolctl import threadpool_limits

import distsparse.coding.dictionaries.base  # noqa: F401  It loads NumPy's BLAS and SciPy's.
from distsparse.kernels import threads
from distsparse.kernels.threads import map_in_threads, shared_property


def blas_threads():
    return {pool["num_threads"] for pool in threads._thread_pools().select(user_api="blas").info()}


def test_overlapping_calls_give_blas_its_threads_back():
    with threadpool_limits(2, "blas"):
        # The first call ends before the second, as it may when two threads make them.
        (first := threads.blas_threads_for(1)).__enter__()
        (second := threads.blas_threads_for(1)).__enter__()
        first.__exit__(None, None, None)
        meanwhile = blas_threads()
        second.__exit__(None, None, None)
        assert (meanwhile, blas_threads()) == ({1}, {2})


def test_threads_that_ask_together_compute_a_shared_property_once():
    class Index:
        n_built = 0

        @shared_property
        def cells(self):
            self.n_built += 1
            time.sleep(0.05)
            return object()

    index = Index()
    assert len(set(map_in_threads(lambda _: index.cells, range(4), n_jobs=4))) == 1
    assert index.n_built == 1
