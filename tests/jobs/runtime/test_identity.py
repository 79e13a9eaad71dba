"""A result belongs to one version of each input."""

import json
import os
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

from distsparse import InputError, ReadOptions, classify, cluster, job_status, open_cube
from distsparse.errors import InputChanged
from distsparse.io import fingerprints, formats
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.coordinator import prepare
from distsparse.stores import groups
from distsparse.stores.cubes import Cube
from tests.jobs.squares import Squares, pid_of_round
from tests.stores.test_version_1 import ARCHIVE


def rewrite_unseen(file, text):
    """Change a file and keep its size and time, as `cp -p` and archives can."""
    before = file.stat()
    file.write_text(text)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def computed(job):
    return open_cube(job.output).attrs["summary"]["computed"]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "data.csv").write_text("1,2")
    return tmp_path / "data.csv"


@pytest.mark.parametrize("read_bytes", [0, 2**20])
def test_size_and_time_do_not_identify_a_file(job, source, monkeypatch, read_bytes):
    monkeypatch.setattr(fingerprints, "_READ_BYTES", read_bytes)
    run_job(job := replace(job, source=str(source), rounds=1))
    rewrite_unseen(source, "3,4")
    with pytest.raises(InputError, match="changed input"):
        run_job(job)


def test_a_small_file_saved_again_is_the_same_input(job, source):
    run_job(job := replace(job, source=str(source), rounds=1))
    source.write_text("1,2")
    assert prepare(job) is None


@pytest.mark.parametrize("change", [Path.write_text, rewrite_unseen])
def test_an_input_that_changes_mid_job_gives_no_result(job, source, script, background, change):
    (script / "1").write_text("wait")
    running = background(run_job, job := replace(job, source=str(source), rounds=2))
    pid_of_round(script, 1)
    change(source, "3,4")
    (script / "1").unlink()

    assert isinstance(running.exception(), InputChanged)
    assert job_status(job.output)["state"] == "refused"
    run_job(job)
    assert computed(job) == 2


def test_blocks_are_not_kept_if_the_input_was_changed_and_put_back(job, source, script):
    (script / "1").write_text("fail")
    with pytest.raises(RuntimeError):
        run_job(job := replace(job, source=str(source), rounds=2))
    (script / "1").unlink()
    rewrite_unseen(source, "3,4")
    rewrite_unseen(source, "1,2")
    run_job(job)
    assert computed(job) == 2


@dataclass(frozen=True, kw_only=True)
class Swapping(Squares):
    """Writes a block while another folder stands in for its input, and then puts that back."""

    def execute(self, run):
        cube = run.create_cube(coordinates={"method": ["a"], "round": [0]})
        folder = Path(self.source)
        folder.rename(aside := folder.with_name("aside"))
        folder.mkdir()
        (folder / "a.png").write_text("other")
        try:
            cube.write({}, status=1)
        finally:
            assert Cube(self.output).pending()
            folder.rename(folder.with_name("other"))
            aside.rename(folder)


def test_no_block_is_written_while_a_folder_is_swapped(job, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.png").write_text("a")
    with pytest.raises(InputChanged, match=r"a\.png changed"):
        run_job(Swapping(output=job.output, script=job.script, source=str(tmp_path / "photos")))


def test_a_folder_is_listed_twice_however_many_tasks_there_are(job, tmp_path, monkeypatch):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.png").write_text("a")
    listings, files_read = [], formats.files_read
    monkeypatch.setattr(formats, "files_read", lambda at: listings.append(at) or files_read(at))
    run_job(replace(job, source=str(tmp_path / "photos")))
    assert len(listings) == 2


@pytest.mark.parametrize(
    "load", [xr.open_zarr, lambda at: da.from_zarr(f"{at}/data")], ids=["xarray", "dask"]
)
def test_a_lazy_input_is_known_by_its_values_and_its_files(job, tmp_path, load):
    store = str(tmp_path / "lazy.zarr")
    xr.Dataset({"data": (("sample", "feature"), np.ones((4, 2)))}).to_zarr(store, zarr_format=2)
    run_job(replace(job, source=load(store), rounds=1))
    assert prepare(replace(job, source=load(store), rounds=1)) is None
    assert replace(job, source=load(store)).files()[0].startswith(store)

    zarr.open_group(store, mode="r+")["data"][3] = 2
    with pytest.raises(InputError, match="changed input"):
        run_job(replace(job, source=load(store), rounds=1))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_table_is_known_by_every_value_of_its_vectors(is_lazy):
    def fingerprint(middle):
        table = pd.DataFrame({"vector": [np.insert(np.zeros(2000), 1000, middle)], "label": "a"})
        if is_lazy:
            with dask.config.set({"dataframe.convert-string": False}):
                table = dd.from_pandas(table)
        return fingerprints.fingerprint(table)

    assert fingerprint(1) == fingerprint(1) != fingerprint(2)


def test_an_array_that_is_changed_mid_job_gives_no_result(job, script, background):
    (script / "0").write_text("wait")
    running = background(run_job, replace(job, source=(values := np.zeros((2, 2))), rounds=1))
    pid_of_round(script, 0)
    values[0] = 1
    (script / "0").unlink()
    assert isinstance(running.exception(), InputChanged)


def test_only_the_reading_options_that_are_given_identify_a_job(job):
    options = ReadOptions(on_invalid="refuse", header=False)
    assert prepare(replace(job, options=options)).identity["read_options"] == {"header": False}


@pytest.fixture
def version_1(tmp_path):
    """Makes a cube of the first release look as if its inputs were files in `tmp_path`."""
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(tmp_path)

    def adopt(name, complete):
        root = json.loads((file := tmp_path / name / "zarr.json").read_text())
        attributes = root["attributes"] | {"complete": complete}
        for role, url in attributes["inputs"].items():
            source = tmp_path / url.rpartition("/")[2]
            attributes["fingerprints"][role] = fingerprints.first_fingerprint(source, ReadOptions())
        file.write_text(json.dumps(root | {"attributes": attributes}))
        return tmp_path / name

    return adopt


def test_a_finished_version_1_job_is_recognised(version_1, tmp_path):
    inputs, output = (tmp_path / "train.npz", tmp_path / "queries.npz"), "classification.zarr"
    cube = classify(*inputs, version_1(output, True), shifts=1, codes=True)
    assert cube.attrs["format_version"] == 1
    with pytest.raises(InputError, match="a different shifts"):
        classify(*inputs, tmp_path / output, shifts=2, codes=True)
    cube = cluster(tmp_path / "few.npz", version_1("clustering.zarr", True), suggest=2)
    assert cube.attrs["format_version"] == 1


def test_an_unfinished_version_1_job_starts_over(job):
    run_job(job := replace(job, rounds=2))
    old = {"format_version": 1, "job_id": "old", "result_id": None, "complete": False}
    groups.publish(job.output, old)
    run_job(job)
    assert (open_cube(job.output).attrs["format_version"], computed(job)) == (2, 2)
