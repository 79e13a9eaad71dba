"""An earlier result stays whole until the next one is."""

import errno
import itertools
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from distsparse import InputError, classify, job_status, load_model, open_cube
from distsparse.cli.app import main
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.lease import latest_attempt
from distsparse.stores import cubes, groups, locations, replacement
from tests.jobs.squares import errors


def answers(job):
    return open_cube(job.output)["error"].values.tolist()[0]


def computed(job):
    return open_cube(job.output).attrs["summary"]["computed"]


def refuse_links(*arguments):
    raise OSError(errno.EOPNOTSUPP, "Operation not supported")


@pytest.mark.parametrize("fault", ["fail", "refuse"])
def test_a_failed_overwrite_keeps_the_old_result_and_resumes(job, script, fault):
    run_job(replace(job, rounds=2))
    (script / "5").write_text(fault)
    with pytest.raises((RuntimeError, InputError)):
        run_job(job, overwrite=True)
    assert xr.open_zarr(job.output)["error"].values.tolist() == [[0, 1]]
    assert job_status(job.output)["has_result"]

    (script / "5").unlink()
    run_job(job, overwrite=True)
    assert (answers(job), computed(job)) == ([0, 1, 4, 9, 16, 25], 1)
    assert all(name.startswith("attempt") for name in locations.list_names(f"{job.output}/job"))


def test_overwrite_recomputes_a_finished_job(job, script):
    run_job(job := replace(job, rounds=2))
    (script / "1").write_text("fail")
    with pytest.raises(RuntimeError):
        run_job(job, overwrite=True)
    assert job_status(job.output)["state"] == "failed"
    (script / "1").unlink()
    run_job(job, overwrite=True)
    run_job(job, overwrite=True)
    assert (answers(job), computed(job)) == ([0, 1], 2)


@pytest.mark.parametrize("store", ["disk", "disk without links", "object store"])
def test_a_swap_that_stops_at_any_step_leaves_a_whole_result(job, tmp_path, monkeypatch, store):
    if store == "object store":
        job = replace(job, output=f"memory://{tmp_path.name}/out.zarr")
    if store == "disk without links":
        monkeypatch.setattr(os, "link", refuse_links)
    old, new = replace(job, rounds=2), replace(job, rounds=1)
    run_job(old)
    seen, steps_left = [], 0

    def stopping(step):
        def stepped(location, *arguments, **options):
            nonlocal steps_left
            is_lease = "/attempt-" in location or location.endswith("reserve")
            if not is_lease and replacement.is_swapping(job.output):
                steps_left -= 1
                if steps_left < 0:
                    raise KeyboardInterrupt
            step(location, *arguments, **options)
            if not is_lease:
                seen.append(answers(job))

        return stepped

    for module, name in [(locations, "write_json"), (locations, "copy_file")]:
        monkeypatch.setattr(module, name, stopping(getattr(module, name)))
    monkeypatch.setattr(replacement, "remove_files", stopping(replacement.remove_files))
    monkeypatch.setattr(replacement, "_PARALLEL_REQUESTS", 1)
    for steps in itertools.chain([0, 1, 4], itertools.repeat(100)):
        steps_left = steps
        try:
            run_job(new, overwrite=True)
            break
        except KeyboardInterrupt:
            assert answers(job) == [0]
            assert job_status(job.output)["state"] == "interrupted"
            assert not xr.open_zarr(groups.chunk_store(job.output)).variables

    assert set(map(tuple, seen)) <= {(0, 1), (0,)}
    assert len(Path(job.script, "loads").read_text().split()) == 2, "each job was computed once"
    assert xr.open_zarr(job.output)["error"].values.tolist() == [[0]]
    assert latest_attempt(job.output).state == "done"


def test_a_first_result_is_written_in_place(job, monkeypatch):
    monkeypatch.delattr(locations, "copy_file")
    run_job(replace(job, rounds=2))
    assert errors(job) == [[0, 1]]


def test_files_that_a_user_put_in_the_store_are_kept(job, script):
    (script / "1").write_text("fail")
    with pytest.raises(RuntimeError):
        run_job(replace(job, rounds=2))
    (script / "1").unlink()
    added = [Path(job.output, name) for name in ("notes.txt", "error/notes.txt", "plots/a.png")]
    for file in added:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")

    run_job(replace(job, rounds=1), overwrite=True)
    run_job(replace(job, rounds=2), overwrite=True)
    with groups.new_store(job.output, "model", overwrite=True):
        pass

    assert [file.read_text() for file in added] == ["mine"] * 3
    assert locations.list_names(job.output) == ["error", "notes.txt", "plots", "zarr.json"]


def test_nothing_that_the_job_reads_is_replaced(job):
    run_job(job := replace(job, rounds=1))
    labels = Path(job.output, "labels.csv")
    labels.write_text("a")
    with_labels = replace(job, source=job.script, options=replace(job.options, labels=labels))
    for reader in (with_labels, replace(job, source=xr.open_zarr(job.output))):
        with pytest.raises(InputError, match="overlaps the input"):
            run_job(reader, overwrite=True)


def test_models_are_replaced_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = np.random.default_rng(0).random((8, 3, 3))
    for name, n_classes in {"two.npz": 2, "four.npz": 4}.items():
        np.savez(name, images=images, labels=np.arange(8) % n_classes)
        assert main(["fit", name, "-o", "model.zarr", "--penalty", "0.1", "--overwrite"]) == 0
        assert len(load_model("model.zarr").classes_) == n_classes

    def kept_classes():
        return len(load_model(cubes.model_location("out.zarr")).classes_)

    classify("two.npz", images, "out.zarr", occlusion=True)
    with monkeypatch.context() as patch:
        patch.delattr(cubes.Cube, "write")
        with pytest.raises(AttributeError):
            classify("four.npz", images, "out.zarr", occlusion=True, overwrite=True)
    assert kept_classes() == 2
    classify("four.npz", images, "out.zarr", occlusion=True, overwrite=True)
    assert kept_classes() == 4
    assert len(list(Path("out.zarr/job").glob("work-*"))) == 1
