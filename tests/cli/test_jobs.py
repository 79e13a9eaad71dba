"""The commands classify, fit, status and cancel, as a user types them."""

import json
import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_digits

from distsparse import load_model, open_cube
from distsparse.cli.app import main
from tests.jobs.conftest import client  # noqa: F401


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    digits = load_digits()
    for name, rows in {"a": slice(100), "b": slice(100, 200), "q": slice(200, 300)}.items():
        np.savez(f"{name}.npz", images=digits.images[rows], labels=digits.target[rows])


@pytest.fixture
def run(capsys):
    def run(line):
        return main(line.split()), *capsys.readouterr()

    return run


def test_classify_prints_the_accuracy_and_a_rerun_prints_it_again(run):
    status, out, _ = run("classify a.npz q.npz -o out.zarr --method yang --components 20")
    right = int((open_cube("out.zarr")["label"].values == np.load("q.npz")["labels"]).sum())
    assert (status, out.splitlines()[-1]) == (0, f"Accuracy: {right}.00% ({right} of 100)")

    again = run("classify a.npz q.npz -o out.zarr --method yang --components 20 --workers 2")
    assert again[:2] == (0, out)
    assert "Dashboard" not in again[2]
    assert run("classify a.npz q.npz -o out.zarr --method src")[0] == 2


def test_fit_joins_its_inputs_into_a_model_that_classify_takes(run):
    assert run("fit a.npz b.npz -o model.zarr --shifts 0,1 --penalty 0.1")[0] == 0
    model = load_model("model.zarr")
    assert model.n_atoms_ == 600
    assert "already holds" in run("fit a.npz b.npz -o model.zarr --shifts 0,1 --penalty 0.1")[2]
    assert run("fit a.npz -o model.zarr")[0] == 2

    assert run("classify model.zarr q.npz -o out.zarr")[0] == 0
    expected = model.predict(np.load("q.npz")["images"])
    np.testing.assert_array_equal(open_cube("out.zarr")["label"], expected)


def test_a_detached_job_is_followed_by_status(run, client):  # noqa: F811
    where = f"--scheduler {client.scheduler.address} --detach"
    status, out, err = run(f"classify a.npz q.npz -o out.zarr {where}")
    assert (status, out) == (0, "")
    assert "/distsparse" in err

    status, out, _ = run("status out.zarr --watch --json")
    assert (status, json.loads(out)["summary"]["samples"]) == (0, 100)
    assert run("cancel out.zarr")[1].endswith("out.zarr: done\n")


def test_watching_a_refused_job_gives_its_cause_and_status(run, client, monkeypatch):  # noqa: F811
    monkeypatch.setattr("distsparse.io.samples.QUICK_BYTES", 0)  # Too large to check at first.
    np.save(
        "holes.npy",
        np.where(np.arange(100)[:, None, None] == 99, np.nan, np.load("q.npz")["images"]),
    )
    run(f"classify a.npz holes.npy -o out.zarr --scheduler {client.scheduler.address} --detach")
    status, out, _ = run("status out.zarr --watch")
    assert status == 2
    assert "missing or infinite values" in out


def test_a_cluster_run_tells_the_choices_and_saves_a_report(run, client, tmp_path):  # noqa: F811
    where = f"--scheduler {client.scheduler.address} --performance-report report.html"
    status, _, err = run(f"classify a.npz q.npz -o out.zarr {where}")
    assert (status, err.count("Chose ")) == (0, 1)
    assert "Dask Performance Report" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--method best", "no method 'best'"),
        ("--shifts many", "--shifts takes"),
        ("--penalty -1", "penalty"),
        ("--kappa 2", "does not take kappa"),
        ("--reject 5", "--reject"),
        ("--workers 0", "--workers"),
        ("--workers 1 --memory-limit 2", "--memory-limit takes"),
        ("--workers 1 --scheduler tcp://127.0.0.1:1", "Leave out one"),
        ("--detach", "give --scheduler"),
        ("--tls-cert a.npz", "give --scheduler"),
        ("--scheduler tcp://127.0.0.1:1 --tls-cert a.npz --tls-ca-file a.npz", "must be at tls://"),
        ("--scheduler 127.0.0.1:1 --tls-cert a.npz --tls-ca-file a.npz", "TLS"),
    ],
)
def test_bad_usage_exits_with_2_and_writes_nothing(run, tmp_path, arguments, message):
    status, _, err = run(f"classify a.npz q.npz -o out.zarr {arguments}")
    assert status == 2
    assert message in err
    assert not (tmp_path / "out.zarr").exists()


def imported_by(arguments):
    script = (
        "import sys; from distsparse.cli.app import main; main(sys.argv[1:]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, *arguments.split()]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_commands_import_only_what_they_need():
    assert not imported_by("--help") & {"numpy", "dask", "zarr"}
    small_job = imported_by("classify a.npz q.npz -o out.zarr")
    assert "Accuracy:" in small_job
    assert not small_job & {"distributed", "bokeh", "matplotlib"}
    assert not imported_by("status out.zarr") & {"distributed", "sklearn", "numba"}
