"""What commands print, and the files that they write beside their result."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest

from distsparse.cli.app import main

CLASSIFY = ["classify", "a.npz", "a.npz", "-o", "out.zarr", "--method", "nn"]
EVALUATE = ["evaluate", "a.npz", "-o", "out.zarr", "--methods", "knn", "--rounds", "1"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = np.random.default_rng(0).normal(size=(20, 3))
    np.savez("a.npz", X=samples, y=["γδ", "\x1b[2Jred"] * 10)


@pytest.mark.parametrize(("encoding", "greek"), [("utf-8", "γδ"), ("cp1252", r"\u03b3\u03b4")])
def test_labels_are_printed_as_text_that_any_console_can_spell(
    monkeypatch, capsys, encoding, greek
):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    assert main(CLASSIFY) == 0
    console.flush()
    assert rf"Classes: \x1b[2Jred: 10, {greek}: 10" in console.buffer.getvalue().decode(encoding)
    assert "\x1b" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments",
    [
        [*CLASSIFY, "--performance-report", "mine.html"],
        [*CLASSIFY, "--performance-report", "a.npz", "--overwrite"],
        [*EVALUATE, "--plot", "mine.html"],
    ],
)
def test_a_further_file_that_is_not_ours_is_refused_before_the_job(arguments):
    Path("mine.html").write_text("distsparse report")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert main(arguments) == 2
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_a_picture_that_has_the_default_plots_name_is_kept():
    Path("out.png").write_text("mine")
    assert main([*EVALUATE, "--overwrite"]) == 0
    assert Path("out.png").read_text() == "mine"
