"""The smallest job there is, with scripted faults, for testing the seam by itself."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from distsparse.errors import InputError
from distsparse.jobs.runtime.job import Job
from distsparse.stores.cubes import open_cube


@dataclass(frozen=True, kw_only=True)
class Squares(Job):
    """Writes round² for each round. While the file `script/N` exists, round N does as it says."""

    kind = "experiment"
    script: str
    rounds: int = 6
    source: object = None

    def inputs(self):
        return {} if self.source is None else {"data": self.source}

    def parameters(self):
        return {"rounds": self.rounds}

    def check(self):
        return 0.0

    def execute(self, run):
        if Path(self.script, "start").exists():
            raise InputError("A bad start.")
        cube = run.cube or run.create_cube(
            coordinates={"method": ["square"], "round": range(self.rounds)}, chunks={"round": 1}
        )
        pending = cube.pending()
        script = run.share("script", _load, self.script)
        with run.phase("squaring", self.rounds, "rounds", self.rounds - len(pending)):
            # Dask may start any round first, and others would queue behind a last one that waits.
            last_waits = _read(Path(self.script, str(self.rounds - 1))) == "wait"
            for regions in (pending[:-1], pending[-1:]) if last_waits else (pending,):
                for _ in run.map("square", _square, regions, cube, script, run.link):
                    run.link.advance()
        return {"summary": {"computed": len(pending)}}


def _load(script):
    with Path(script, "loads").open("a") as loads:
        print(os.getpid(), file=loads)
    return Path(script)


def _square(region, cube, script, link):
    number = region["round"].start
    order = script / str(number)
    (script / f"{number}.pid").write_text(str(os.getpid()))
    link.record("root", number + 1)
    while (action := _read(order)) == "wait":
        link.check()
        time.sleep(0.02)
    if action == "exit":
        os._exit(1)
    if action:
        raise {"fail": RuntimeError, "refuse": InputError}[action](f"Round {number} is scripted.")
    cube.write(region, error=[[number**2]], seconds=[[0]], status=[[1]])


def _read(file):
    try:
        return file.read_text()
    except FileNotFoundError:
        return None


def errors(job):
    return open_cube(job.output, allow_incomplete=True)["error"].values.tolist()


def pid_of_round(script, number):
    file = script / f"{number}.pid"
    return int(wait_until(lambda: file.exists() and file.read_text()))


def wait_until(condition, seconds=120):
    """The first true value of `condition()`. It counts polls, so that a paused machine is fine."""
    for _ in range(int(seconds / 0.05)):
        if value := condition():
            return value
        time.sleep(0.05)
    raise TimeoutError
