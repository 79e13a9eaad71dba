"""What a clustering keeps in its work folder: graphs, checkpoints, and inputs for workers."""

import time
from collections import Counter
from dataclasses import dataclass
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from distsparse.kernels.simd import aligned_zeros
from distsparse.labelling.progress import SolverState
from distsparse.samples.partition import Partition
from distsparse.samples.rows import Rows
from distsparse.samples.types import Block
from distsparse.stores import locations
from distsparse.stores.blocks import BlockFiles, load_arrays, load_block, save_arrays, save_block

_MOST_OVERHEAD = 0.05  # The share of a solve's time that may go into its checkpoints.


class SavedRows(BlockFiles):
    """A copy in `folder` of samples that workers could not read where they were."""

    def __init__(self, source: Rows, folder: str) -> None:
        super().__init__(folder, source.shape, source.dtype, source.block_rows)
        self.sparse = source.sparse
        for number, block in enumerate(source.blocks()):
            save_block(f"{folder}/{number}.npz", block)


@dataclass(frozen=True)
class Folder:
    """A shelf that keeps each array in a file, in the folder `name` within `work`."""

    work: str
    name: str

    def __getitem__(self, array: str) -> Block:
        return load_block(f"{self.work}/{self.name}/{array}.npz")

    def __setitem__(self, array: str, values: Block) -> None:
        save_block(f"{self.work}/{self.name}/{array}.npz", values)


class Checkpoints:
    """The solvers' states, in a file for each solve, step and partition.

    A state counts once all partitions have written it, and only then is the one before removed.
    """

    def __init__(self, folder: str, partition: Partition, interval: float) -> None:
        self._folder, self._partition, self._interval = folder, partition, interval
        self._began: dict[str, float] = {}
        self._seconds_to_save = 0.0
        names = partition.broadcast(locations.list_names(folder) if partition.rank == 0 else None)
        written = Counter(tuple(name.split(".")[:2]) for name in names if name.endswith(".npz"))
        whole = [
            (int(step), solve)
            for (solve, step), n in written.items()
            if n == partition.n_partitions
        ]
        self._steps = {solve: step for step, solve in sorted(whole)}

    def saved(self, name: str) -> SolverState | None:
        solve = _file_name(name)
        self._began[solve] = time.monotonic()
        if (step := self._steps.get(solve)) is None:
            return None
        arrays = load_arrays(self._location(solve, step))
        names, values = arrays.pop("residual names"), arrays.pop("residual values")
        residuals, done = (
            dict(zip(names.tolist(), values.tolist(), strict=True)),
            arrays.pop("done"),
        )
        aligned = {key: _aligned(arrays.pop(key)) for key in list(arrays)}
        return SolverState(name, aligned, step, residuals, bool(done))

    def offer(self, state: SolverState) -> None:
        """Save `state` if enough work would be lost without it. All partitions decide alike."""
        solve = _file_name(state.name)
        interval = self._interval / 10 if state.done else self._interval
        seconds = time.monotonic() - self._began[solve]
        is_due = seconds > max(
            interval, 0 if state.done else self._seconds_to_save / _MOST_OVERHEAD
        )
        if self._partition.reduce(is_due, "max"):
            self._save(solve, state)

    def _save(self, solve: str, state: SolverState) -> None:
        began = time.monotonic()
        facts: dict[str, ArrayLike] = {
            "residual names": np.array(list(state.residuals), str),
            "residual values": list(state.residuals.values()),
            "done": state.done,
        }
        save_arrays(self._location(solve, state.iteration), state.arrays | facts)
        self._seconds_to_save = self._partition.reduce(time.monotonic() - began, "max")
        if solve in self._steps:
            locations.remove(self._location(solve, self._steps[solve]))
        self._steps[solve], self._began[solve] = state.iteration, time.monotonic()

    def _location(self, solve: str, step: int) -> str:
        return f"{self._folder}/{solve}.{step}.{self._partition.rank}.npz"


def _file_name(solve: str) -> str:
    return quote(solve.replace("/", "_").replace(" ", "-").replace(".", "-"))


def _aligned(array: np.ndarray) -> np.ndarray:
    """A copy that begins on a cache line, as the solvers' own blocks do."""
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy
