import psutil
import pytest

from distsparse.kernels.memory import memory_limit

V1, V2 = "sys/fs/cgroup/memory", "sys/fs/cgroup"


@pytest.fixture(autouse=True)
def _outside_slurm(monkeypatch):
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {f"{V2}/memory.max": 5000, f"{V2}/memory.high": "max"}),
        (
            "0::/slurm/job_7/step_0/task_0",
            {
                f"{V2}/slurm/job_7/memory.max": 5000,
                f"{V2}/slurm/job_7/step_0/memory.max": 9000,
                f"{V2}/slurm/job_7/step_0/task_0/memory.max": "max",
                f"{V2}/slurm/job_8/memory.max": 10,
            },
        ),
        ("5:cpu:/other\n4:memory:/docker/abc\n0::/", {f"{V1}/memory.limit_in_bytes": 5000}),
        (
            "5:cpu:/other\n4:memory:/slurm/job_7/step_0",
            {
                f"{V1}/slurm/job_7/memory.limit_in_bytes": 5000,
                f"{V1}/slurm/job_7/step_0/memory.limit_in_bytes": 2**63 - 4096,
                f"{V1}/other/memory.limit_in_bytes": 10,
            },
        ),
    ],
)
def test_the_tightest_group_above_the_process_sets_its_limit(tmp_path, membership, limits):
    for name, content in {"proc/self/cgroup": membership, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert memory_limit(tmp_path) == 5000


def test_without_control_groups_it_is_the_machine_or_the_allocation(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")  # All of the node's.
    assert memory_limit(tmp_path) == psutil.virtual_memory().total
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "3")
    assert memory_limit(tmp_path) == 300 * 2**20
