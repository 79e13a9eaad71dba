import numpy as np
import pytest
from scipy import sparse

from distsparse.jobs.cluster.storage import Checkpoints, SavedRows
from distsparse.labelling.progress import SolverState
from distsparse.samples.partition import run_partitioned
from distsparse.samples.rows import ArrayRows

NAME = "view 0/columns 16"


def test_a_solve_resumes_from_the_last_step_that_all_partitions_saved(tmp_path):
    def solve(partition):
        checkpoints = Checkpoints(str(tmp_path), partition, interval=0)
        assert checkpoints.saved(NAME) is None
        for step in (9, 10):
            block = np.full((3, 16), step + partition.rank, np.float32)
            checkpoints.offer(SolverState(NAME, {"block": block}, step, {"dual": 1 / step}, True))

    run_partitioned([0, 3, 6], solve)
    files = sorted(tmp_path.iterdir())
    assert len(files) == 2
    files[0].with_name(files[0].name.replace(".10.", ".11.")).write_bytes(files[0].read_bytes())

    states = run_partitioned(
        [0, 3, 6], lambda part: Checkpoints(str(tmp_path), part, 0).saved(NAME)
    )
    for rank, state in enumerate(states):
        assert (state.iteration, state.residuals, state.done) == (10, {"dual": 0.1}, True)
        np.testing.assert_array_equal(state.arrays["block"], np.full((3, 16), 10 + rank))
        assert state.arrays["block"].ctypes.data % 64 == 0


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_saved_rows_read_as_their_source(tmp_path, form):
    values = np.arange(69.0).reshape(23, 3)
    source = ArrayRows(form(values))
    source.block_rows = 5
    saved = SavedRows(source, str(tmp_path))
    for rows in (slice(0, 23), slice(4, 11), slice(5, 10), np.array([22, 0, 7])):
        assert abs(saved[rows] - values[rows]).max() == 0
