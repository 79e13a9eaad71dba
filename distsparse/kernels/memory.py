"""How much memory this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil


def memory_limit(root: Path = Path("/")) -> int:
    """In bytes: the least of the machine's memory, a container's limit and a SLURM job's.

    `root` is where `proc` and `sys` are found.
    """
    return min([psutil.virtual_memory().total, *_control_group_limits(root), *_slurm_limits()])


def _control_group_limits(root: Path) -> Iterator[int]:
    # Dask reads only the top group's limit, and a SLURM job's is several levels down.
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:  # Version 2.
                mount, names = root / "sys/fs/cgroup", ["memory.max", "memory.high"]
            elif "memory" in controllers.split(","):
                mount, names = root / "sys/fs/cgroup/memory", ["memory.limit_in_bytes"]
            else:
                continue
            # Every group above limits it too. A container sees its own group at the top.
            group = PurePosixPath(path.lstrip("/"))
            for file in (mount / each / name for each in (group, *group.parents) for name in names):
                with suppress(OSError, ValueError):  # No limit is "max", or no file.
                    yield int(file.read_text())


def _slurm_limits() -> Iterator[int]:
    """Some sites set no control group, and kill a job that they find above its allocation."""

    def number(name: str) -> int:
        return int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0

    if mebibytes := number("MEM_PER_NODE") or number("MEM_PER_CPU") * number("CPUS_ON_NODE"):
        yield mebibytes * 2**20
