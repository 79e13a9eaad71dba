import numpy as np
import pytest
import xarray as xr
from zarr.storage import LocalStore

from distsparse.stores import groups, locations
from distsparse.stores.cubes import VARIABLES, create_cube, open_cube
from distsparse.stores.summary import summarise_samples


def clustering_cube(location, classes, **layout):
    locations.write_json(location / "zarr.json", groups.empty_store_metadata("clustering"))
    return create_cube(
        location,
        "clustering",
        attributes={"job_id": "a"},
        coordinates={"class": classes},
        sizes={"sample": 10},
        chunks={"sample": 4},
        **layout,
    )


@pytest.mark.parametrize(
    "classes", [[0, 1], [-1, 1], np.uint8([0, 255]), [False, True], [0.5, 1.5], ["a", "-1", "é"]]
)
def test_an_unwritten_label_is_no_class(tmp_path, classes):
    cube = clustering_cube(tmp_path, classes)
    cube.write({"sample": slice(4, 8)}, label=cube.labels([0, 1, 1, -1]), status=[1, 1, 1, 4])

    labels = xr.open_zarr(tmp_path)["label"].values.tolist()
    assert labels[4:7] == [classes[0], classes[1], classes[1]]
    assert not set(labels[:4] + labels[7:]) & set(classes)
    assert cube.pending() == [{"sample": slice(0, 4)}, {"sample": slice(8, 10)}]


@pytest.mark.parametrize("rows", [slice(1, 4), slice(0, 5)])
def test_part_of_a_chunk_is_never_written(tmp_path, rows):
    with pytest.raises(ValueError, match="not whole chunks"):
        clustering_cube(tmp_path, [0, 1]).write({"sample": rows}, status=1)


def test_status_is_written_only_if_all_else_was(tmp_path):
    cube = clustering_cube(tmp_path, [0, 1])
    with pytest.raises(ValueError, match="could not convert"):
        cube.write({"sample": slice(0, 4)}, status=1, label=1, score=np.full((4, 2), "text"))
    assert not cube.read("status").any()
    assert (cube.read("label") == -1).all()


def test_labels_are_taken_back_if_the_status_cannot_be_written(tmp_path, monkeypatch):
    cube, store = clustering_cube(tmp_path, [0, 1]), LocalStore.set

    async def fill_up(self, key, value):
        if key.startswith("status/"):
            raise OSError("No space left on device")
        await store(self, key, value)

    monkeypatch.setattr(LocalStore, "set", fill_up)
    with pytest.raises(OSError, match="No space"):
        cube.write({"sample": slice(0, 4)}, status=1, label=1)
    assert (cube.read("label") == -1).all()


def test_text_truth_is_scored_against_numeric_classes(tmp_path):
    cube = clustering_cube(tmp_path, [0, 1], optional=["true_label"], true_labels=["x"])
    truth = ["0", "1", "1", "x", *[""] * 6]
    cube.write({}, label=[0, 1, 0, 0, *[1] * 6], true_label=truth, status=1)

    summary = summarise_samples(cube, np.array([1, 3]), 4)
    assert (summary["correct"], summary["scored"], summary["unknown_class"]) == (2, 3, 1)
    assert summary["guessing_error"] == 0.25
    assert summary["classes"] == {"0": 3, "1": 7}


def test_every_variable_is_described(tmp_path):
    clustering_cube(tmp_path, [0, 1], optional=VARIABLES["clustering"])
    cube = open_cube(tmp_path, allow_incomplete=True)
    assert {name for name in cube if cube[name].attrs["description"]} == {*VARIABLES["clustering"]}
