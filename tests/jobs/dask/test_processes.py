"""Jobs whose client or cluster is a process of its own, which may be stopped at any moment."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, Security

from distsparse import job_status, open_cube
from distsparse.cli.app import main
from distsparse.jobs.dask.detaching import detach
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.coordinator import prepare
from tests.jobs.conftest import loopback_cluster
from tests.jobs.squares import Squares, wait_until

ROOT = Path(__file__).parents[3]
COMMAND = """
import sys, time
from distsparse.cli.options import RunOptions
from distsparse.cli.running import run_command
from tests.jobs.squares import Squares

folder, *scheduler = sys.argv[1:]
options = RunOptions(scheduler=scheduler[0], detach=True) if scheduler else RunOptions()
run_command(Squares(output=f"{folder}/out", script=folder), options)
time.sleep(300)
"""


@pytest.fixture
def start(tmp_path):
    """Starts a client whose job waits in its last round."""
    (tmp_path / "5").write_text("wait")
    processes = []

    def start(*arguments):
        command = [sys.executable, "-c", COMMAND, tmp_path, *arguments]
        processes.append(subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL))
        wait_until((tmp_path / "5.pid").exists)
        wait_until(lambda: job_status(tmp_path / "out").get("done") == 5)
        return processes[-1]

    yield start
    (tmp_path / "5").unlink(missing_ok=True)
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("fault", "state"), [(signal.SIGTERM, "interrupted"), (signal.SIGKILL, "dead")]
)
def test_a_stopped_client_leaves_a_job_that_resumes_at_once(start, tmp_path, fault, state):
    process = start()
    process.send_signal(fault)
    process.wait()
    assert job_status(tmp_path / "out")["state"] == state
    assert main(["status", "--watch", str(tmp_path / "out")]) == 1

    (tmp_path / "5").unlink()
    run_job(Squares(output=tmp_path / "out", script=str(tmp_path)))
    assert open_cube(tmp_path / "out").attrs["summary"]["computed"] == 1


def test_a_detached_job_finishes_after_its_client_is_killed(start, tmp_path, client):
    process = start(client.scheduler.address)
    process.kill()
    process.wait()
    (tmp_path / "5").unlink()

    assert main(["status", "--watch", str(tmp_path / "out")]) == 0
    assert open_cube(tmp_path / "out")["error"].values.tolist() == [[0, 1, 4, 9, 16, 25]]


def test_an_adaptive_cluster_with_no_workers_finishes_a_detached_job(tmp_path):
    with loopback_cluster(0) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="200ms", wait_count=10)
        with Client(cluster, set_as_default=False) as client:
            detach(prepare(Squares(output=tmp_path / "out", script=str(tmp_path))), client)
        assert main(["status", "--watch", str(tmp_path / "out")]) == 0


def test_the_commands_reach_a_scheduler_over_tls(tmp_path, capsys):
    security = Security.temporary()
    for name in ("ca_file", "client_cert", "client_key"):
        (tmp_path / name).write_text(getattr(security, f"tls_{name}"))
    np.savez(data := tmp_path / "data.npz", X=np.eye(6), y=np.arange(6) % 2)
    tls = {"ca-file": "ca_file", "cert": "client_cert", "key": "client_key"}
    with loopback_cluster(1, security=security, protocol="tls") as cluster:
        command = ["classify", str(data), str(data), "-o", str(tmp_path / "out"), "--method=nn"]
        command.append(f"--scheduler={cluster.scheduler_address}")
        assert main(command) == 2
        assert "--tls-cert" in capsys.readouterr().err
        assert main(command + [f"--tls-{o}={tmp_path / name}" for o, name in tls.items()]) == 0


def test_a_script_without_a_main_guard_starts_no_process(tmp_path):
    script = """
import numpy as np, psutil, xarray as xr, distsparse
data = xr.Dataset({"data": (("sample", "feature"), np.eye(6)), "label": ("sample", [0, 1] * 3)})
cube = distsparse.classify(data, data, "out", method="src")
print(cube.attrs["summary"]["accuracy"], psutil.Process().children())
"""
    (tmp_path / "script.py").write_text(script)
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed == "1.0 []\n"


@pytest.mark.parametrize("temporary", ["short", "too long for a socket " * 6])
def test_local_workers_start_in_any_folder_and_import_nothing_from_it(tmp_path, temporary):
    (tmp_path / "zarr.py").write_text("open('imported', 'w')")
    np.savez(tmp_path / "data.npz", X=np.eye(6), y=np.arange(6) % 2)
    command = "-P -m distsparse classify data.npz data.npz -o out --method nn --workers 1"
    with tempfile.TemporaryDirectory(temporary) as folder:
        environment = os.environ | {"TMPDIR": folder}
        subprocess.run(
            [sys.executable, *command.split()], cwd=tmp_path, env=environment, check=True
        )
    assert open_cube(tmp_path / "out").attrs["summary"]["accuracy"] == 1
    assert not (tmp_path / "imported").exists()
