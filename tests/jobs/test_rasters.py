from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import distsparse
from distsparse import InputError
from distsparse.cli.app import main
from distsparse.jobs.classify import blocks
from distsparse.status import Status
from tests.rasters.scenes import CRS, few_labels, fields, placed

rasterio = pytest.importorskip("rasterio")

SCENE, TRUTH = fields()
SCENE[:5, :9] = -1
HAS_DATA = SCENE[..., 0] != -1
LABELS = few_labels(TRUTH)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    placed(SCENE).rio.write_nodata(-1).rio.to_raster("scene.tif")
    placed(LABELS).rio.to_raster("labels.tif")


def run(line):
    assert not main(line.split())


def accuracy(cube, truth=TRUTH):
    return (cube["label"].values == truth)[HAS_DATA].mean()


@pytest.mark.parametrize("job", ["classify scene.tif", "cluster"])
def test_a_scene_and_a_map_give_a_map_in_the_scenes_projection(job):
    run(f"{job} scene.tif --labels labels.tif -o out.zarr")
    cube = xr.open_zarr("out.zarr")
    assert cube["label"].dims == cube["confidence"].dims == ("y", "x")
    assert cube.rio.crs == CRS
    np.testing.assert_array_equal(cube["x"], placed(LABELS)["x"])
    assert accuracy(cube) > 0.88  # Each pixel alone gives about 0.65.
    assert ((cube["status"] == Status.INVALID_INPUT) == ~HAS_DATA).all()

    run("export out.zarr -o map.tif")
    with rasterio.open("map.tif") as written, rasterio.open("scene.tif") as scene:
        assert (written.crs, written.transform) == (scene.crs, scene.transform)
        label, confidence = written.read(masked=True)
    assert (label.mask == ~HAS_DATA).all()
    assert (label == cube["label"].values).all()
    assert (confidence == cube["confidence"].values).all()

    run("export out.zarr -o pixels.csv")
    table = pd.read_csv("pixels.csv")
    np.testing.assert_array_equal(table["label"], label.filled(np.nan).ravel())
    assert table.loc[61, ["sample", "y", "x"]].tolist() == [61, cube["y"][1], cube["x"][1]]

    run("report out.zarr -o report.html")
    assert 'id="maps"' in Path("report.html").read_text()


def test_the_size_of_the_blocks_changes_no_answer(monkeypatch):
    whole = distsparse.classify("scene.tif", "scene.tif", "a.zarr", labels="labels.tif", codes=True)
    monkeypatch.setattr(blocks, "block_size", lambda *_, **__: 7 * 60 + 11)
    cut = distsparse.classify("scene.tif", "scene.tif", "b.zarr", labels="labels.tif", codes=True)
    assert cut["label"].encoding["chunks"] == (7, 60)
    for name in ("label", "confidence", "code_coefficient"):
        np.testing.assert_allclose(cut[name], whole[name], atol=1e-3)


def test_a_saved_model_labels_another_scene_as_the_job_does():
    other, truth = fields(seed=1)
    np.save("other.npy", other)
    np.save("truth.npy", truth)
    run("fit scene.tif --labels labels.tif -o model.zarr")
    saved = distsparse.classify("model.zarr", "other.npy", "a.zarr", labels="truth.npy")
    direct = distsparse.classify("scene.tif", "other.npy", "b.zarr", labels="labels.tif")
    np.testing.assert_array_equal(saved["label"], direct["label"])
    assert saved.attrs["summary"]["accuracy"] == (saved["label"] == truth).mean() > 0.85
    assert "accuracy" not in direct.attrs["summary"]
    with pytest.raises(InputError, match="fitted to a scene"):
        distsparse.load_model("model.zarr")


def test_a_clustered_scene_takes_more_labels_and_labels_another_scene():
    more, (other, truth) = few_labels(TRUTH, seed=1), fields(seed=1)
    placed(more).rio.to_raster("more.tif")
    placed(other, east=0.0).rio.to_raster("other.tif")
    run("cluster scene.tif --labels labels.tif -o first.zarr")
    run("cluster first.zarr --labels more.tif -o second.zarr")
    cube = distsparse.open_cube("second.zarr")
    np.testing.assert_array_equal(cube["given_label"].clip(0), np.where(more, more, LABELS))
    assert cube.rio.crs == CRS
    assert accuracy(cube) > 0.88
    extended = distsparse.classify("second.zarr", "other.tif", "other.zarr")
    assert extended["x"][0] == 0
    assert accuracy(extended, truth) > 0.85


def test_a_table_of_spectra_labels_a_scene():
    scene, truth = fields(noise=0.2)
    np.savez("spectra.npz", X=scene[::5, ::5].reshape(-1, 6), y=truth[::5, ::5].ravel())
    placed(scene).rio.to_raster("clean.tif")
    assert accuracy(distsparse.classify("spectra.npz", "clean.tif", "out.zarr"), truth) == 1


def test_arrays_in_memory_run_on_workers_and_an_empty_band_is_passed_over(client):
    scene = np.where(HAS_DATA[..., None], SCENE, np.nan)
    scene = placed(np.dstack([scene, np.full(TRUTH.shape, np.nan)]))
    options = {"labels": placed(LABELS), "client": client}
    for cube in (
        distsparse.cluster(scene, "a.zarr", partitions=2, **options),
        distsparse.classify(scene, scene, "b.zarr", **options),
        distsparse.classify("scene.tif", "scene.tif", "c.zarr", **options),
    ):
        assert accuracy(cube) > 0.88
        assert ((cube["status"] == Status.INVALID_INPUT) == ~HAS_DATA).all()
    with pytest.raises(InputError, match="overwrite"):
        distsparse.cluster(scene, "a.zarr", labels=few_labels(TRUTH, seed=1))
