from threadpoolctl import threadpool_limits

import distsparse.coding.dictionaries.base  # noqa: F401  It loads NumPy's BLAS and SciPy's.
from distsparse.kernels import threads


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
