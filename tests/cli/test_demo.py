import shlex

import pytest

from distsparse.cli.app import main
from tests.jobs.conftest import client  # noqa: F401


@pytest.fixture
def demo(client, tmp_path, monkeypatch, capsys):  # noqa: F811
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(["demo", "--scheduler", client.scheduler.address, *arguments])
        return status, *capsys.readouterr()

    return run


def test_the_demo_runs_both_jobs_well_and_leaves_nothing(demo, tmp_path):
    status, out, _ = demo()
    accuracies = [float(line.split()[1][:-1]) for line in out.splitlines() if "Accuracy" in line]
    assert (status, len(accuracies)) == (0, 2)
    assert min(accuracies) > 90
    assert list(tmp_path.iterdir()) == []


def test_what_the_demo_says_to_open_and_try_is_there(demo, tmp_path, monkeypatch):
    status, out, _ = demo("-o", "kept")
    assert status == 0
    reports = [word for word in out.split() if word.startswith("kept/")]
    assert [(tmp_path / report).read_text().count("<img") > 2 for report in reports] == [True] * 2

    monkeypatch.chdir(tmp_path / "kept")
    commands = [shlex.split(line) for line in out.splitlines() if line.startswith("  distsparse")]
    assert {main(command[1:]) for command in commands} == {0}


def test_the_demo_keeps_a_file_of_the_users(demo, tmp_path):
    (tmp_path / "few-labels.csv").write_text("mine")
    status, _, error = demo("-o", ".")
    assert (status, "--overwrite" in error) == (2, True)
    assert (tmp_path / "few-labels.csv").read_text() == "mine"
