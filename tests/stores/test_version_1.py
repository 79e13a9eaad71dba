"""What release 0.1.0 stored still opens, whole. write_version_1.py made the archive."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import distsparse
from distsparse.io.samples import read_rows
from distsparse.stores import cubes, groups

ARCHIVE = Path(__file__).with_name("version_1.zip")
with zipfile.ZipFile(ARCHIVE) as archive:
    EXPECTED = json.loads(archive.read("expected.json"))


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version-1")
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder)
    assert {groups.store_attributes(each)["format_version"] for each in folder.glob("*.zarr")} == {
        1
    }
    return folder


def in_form(images, form):
    flat = images.reshape(len(images), -1)
    return {
        "images": images,
        "flat": flat.astype(float),
        "table": pd.DataFrame(flat.astype(float)).add_prefix("pixel_"),
        "sparse": sparse.csr_array(flat * (flat > 120)).astype(float),
    }[form]


def test_data_sets_hold_their_samples_and_labels(stores):
    source = np.load(stores / "train.npz")
    dense = distsparse.open_dataset(stores / "dense.zarr")
    np.testing.assert_array_equal(read_rows(dense), source["images"])
    assert dense["label"].values.tolist() == source["labels"].tolist()

    stored = read_rows(distsparse.open_dataset(stores / "sparse.zarr"))
    np.testing.assert_array_equal(stored.toarray(), in_form(source["images"], "sparse").toarray())


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_model_gives_the_labels_that_it_gave(stores, name):
    expected = EXPECTED["models"][name]
    queries = in_form(np.load(stores / "queries.npz")["images"], expected["form"])
    model = distsparse.load_model(stores / f"model-{name}.zarr")
    assert model.predict(queries).tolist() == expected["labels"]


@pytest.mark.parametrize("name", ["fitted", "regenerated"])
def test_a_job_classifies_with_a_model(stores, name, tmp_path):
    cube = distsparse.classify(stores / f"model-{name}.zarr", stores / "queries.npz", tmp_path)
    assert cube["label"].values.tolist() == EXPECTED["models"][name]["labels"]


def test_the_model_kept_for_occlusion_gives_its_error_images(stores):
    model = distsparse.load_model(cubes.model_location(stores / "occlusion.zarr"))
    images = model.error_images(np.load(stores / "queries.npz")["images"][:2])
    np.testing.assert_allclose(images, EXPECTED["error_images"], atol=0.01)


@pytest.mark.parametrize("name", EXPECTED["cubes"])
def test_a_cube_opens_exports_reports_and_has_a_status(stores, name, tmp_path):
    location, expected = stores / f"{name}.zarr", EXPECTED["cubes"][name]
    cube = distsparse.open_cube(location)
    for variable, values in expected.items():
        np.testing.assert_array_equal(cube[variable].values.tolist(), values)

    distsparse.export(location, tmp_path / "table.parquet")
    answer = "error" if name == "experiment" else "label"
    exported = pd.read_parquet(tmp_path / "table.parquet")[answer]
    assert exported.tolist() == np.ravel(expected[answer]).tolist()

    distsparse.write_report(location, tmp_path / "page.html")
    assert ("knn" if name == "experiment" else "yew") in (tmp_path / "page.html").read_text()
    status = distsparse.job_status(location)
    assert (status["state"], status["summary"]) == ("done", cube.attrs["summary"])
