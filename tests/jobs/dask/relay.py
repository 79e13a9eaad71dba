"""A job whose partitions pass messages for as long as a test says."""

import os
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from distsparse.jobs.dask.teams import run_team
from distsparse.jobs.runtime.job import Job
from tests.jobs.squares import wait_until


@dataclass(frozen=True, kw_only=True)
class Relay(Job):
    """Its partitions go on while the file `hold` exists in the folder `script`."""

    kind = "clustering"
    script: Path
    n_partitions: int = 2
    n_bytes: float = 0
    program: object = None

    def inputs(self):
        return {}

    def parameters(self):
        return {}

    def check(self):
        return 0.0

    def execute(self, run):
        program = self.program or partial(_relay, self.script)
        bounds = np.arange(self.n_partitions + 1)
        return {"result": run_team(run, "relay", program, bounds, self.n_bytes)}

    def pids(self):
        """The process of each partition of the latest team, once one has started."""
        lines = wait_until(lambda: (self.script / "pids").exists() and self.teams())
        return [int(pid) for pid in lines[-1].split()]

    def teams(self):
        return (self.script / "pids").read_text().splitlines()


def _relay(script, partition):
    pids = partition.gather(np.array([os.getpid()])).tolist()
    if partition.rank == 0:
        with (script / "pids").open("a") as file:
            print(*pids, file=file)
    while partition.reduce((script / "hold").exists(), "max"):
        time.sleep(0.01)
    return pids
