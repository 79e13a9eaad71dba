from types import SimpleNamespace

import numpy as np
from threadpoolctl import ThreadpoolController

from distsparse.jobs.runtime.executors import ThreadExecutor


def test_jobs_that_overlap_give_blas_its_threads_back():
    blas = ThreadpoolController().select(user_api="blas")
    executor = ThreadExecutor(SimpleNamespace(check=lambda: None))
    with blas.limit(limits=2):
        before = blas.info()
        first, second = (executor.map("root", np.sqrt, [4]) for _ in range(2))
        assert [next(first), next(second), *first, *second] == [2, 2]
        assert blas.info() == before
