import fsspec
import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from PIL import Image
from scipy.io import savemat

from distsparse import InputError, ReadOptions, open_dataset
from distsparse.io.fingerprints import fingerprint
from tests.rasters.scenes import few_labels, fields, placed

pytest.importorskip("rioxarray")

SCENE, TRUTH = fields(20, 30, side=5)
LABELS = few_labels(TRUTH, 4)


def read(scene, labels=(), **options):
    return open_dataset(scene, ReadOptions(labels=labels, **options), role="cluster")


def map_of(dataset):
    return np.where(dataset["labeled"], dataset["label"], 0).reshape(LABELS.shape)


def matlab_73(values, path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["values"] = values.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def a_variable_for_each_band(values, path):
    array = placed(values).rename(y="lat", x="lon")
    bands = (
        array.assign_coords(band=list("abcdef")).to_dataset("band") if values.ndim > 2 else array
    )
    bands.to_netcdf(path, engine="scipy")


WRITERS = {
    "a.tif": lambda values, path: placed(values).rio.to_raster(path, compress="deflate"),
    "A.TIFF": lambda values, path: placed(values).rio.to_raster(path, driver="GTiff", tiled=True),
    "a.img": lambda values, path: placed(values).rio.to_raster(path, driver="ENVI"),
    "a.nc": lambda values, path: placed(values).to_netcdf(path, engine="h5netcdf"),
    "classic.nc": lambda values, path: a_variable_for_each_band(values.astype("i2"), path),
    "a.zarr": lambda values, path: placed(values).to_zarr(path, consolidated=False),
    "plain.zarr": lambda values, path: zarr.create_array(path, data=values),
    "a.mat": lambda values, path: savemat(path, {"pavia": values}),
    "new.mat": matlab_73,
    "a.npy": lambda values, path: np.save(path, values),
    "first.npy": lambda values, path: np.save(path, placed(values).values),
    "a.npz": lambda values, path: np.savez(path, values),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_pixels_and_labels(name, tmp_path):
    WRITERS[name](SCENE, tmp_path / name)
    WRITERS[name](LABELS, tmp_path / f"map-{name}")
    dataset = read(tmp_path / name, tmp_path / f"map-{name}")
    np.testing.assert_array_equal(dataset["data"], SCENE.reshape(-1, 6))
    np.testing.assert_array_equal(map_of(dataset), LABELS)
    queries = open_dataset(tmp_path / name, role="queries", like=dataset)
    np.testing.assert_array_equal(queries["data"], dataset["data"])


def test_an_envi_scene_is_its_header_and_its_values(tmp_path):
    WRITERS["a.img"](SCENE, tmp_path / "a.img")
    np.testing.assert_array_equal(read(tmp_path / "a.hdr", LABELS)["data"], SCENE.reshape(-1, 6))
    before = fingerprint(tmp_path / "a.hdr")
    (tmp_path / "a.img").write_bytes(bytes(SCENE.nbytes))
    assert fingerprint(tmp_path / "a.hdr") != before


@pytest.mark.parametrize("name", ["a.tif", "a.img", "a.nc", "a.npy"])
def test_a_scene_is_read_from_an_object_store(name, tmp_path):
    WRITERS[name](SCENE, tmp_path / name)
    for path in tmp_path.iterdir():
        fsspec.filesystem("memory").put_file(path, f"/scenes/{path.name}")
    dataset = read(f"memory://scenes/{name}", LABELS)
    np.testing.assert_array_equal(dataset["data"], SCENE.reshape(-1, 6))


def test_a_file_may_hold_its_own_map_and_a_map_may_be_a_picture(tmp_path):
    np.savez(tmp_path / "both.npz", cube=SCENE, gt=TRUTH)
    np.testing.assert_array_equal(map_of(read(tmp_path / "both.npz")), TRUTH)
    picture = Image.fromarray(LABELS)
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255])
    picture.save(tmp_path / "map.png")
    np.testing.assert_array_equal(map_of(read(tmp_path / "both.npz", tmp_path / "map.png")), LABELS)


def test_a_map_beside_the_bands_is_no_band():
    bands = placed(SCENE).assign_coords(band=list("abcdef")).to_dataset("band")
    both = bands.assign(ground_truth=placed(TRUTH))
    for dataset in (read(both), read(both, placed(LABELS))):
        np.testing.assert_array_equal(dataset["data"], SCENE.reshape(-1, 6))
    shuffled = open_dataset(bands[list("fedcba")], role="queries", like=dataset)
    np.testing.assert_array_equal(shuffled["data"], dataset["data"])


def test_a_map_is_turned_and_flipped_onto_its_scene():
    turned = placed(LABELS).transpose("x", "y").isel(y=slice(None, None, -1))
    np.testing.assert_array_equal(map_of(read(placed(SCENE).chunk(y=7), turned)), LABELS)
    np.testing.assert_array_equal(map_of(read(placed(SCENE).transpose("x", ...), LABELS.T)), LABELS)


@pytest.mark.parametrize("mark", [-1, 255, np.nan])
def test_zero_is_a_class_where_something_else_means_no_label(mark):
    dataset = read(SCENE, np.where(LABELS, LABELS.astype(int) - 1, mark))
    assert (dataset["labeled"] == (LABELS.ravel() > 0)).all()
    assert sorted(set(dataset["label"].values[dataset["labeled"]])) == [0, 1, 2]


def test_a_later_map_or_table_overrules_an_earlier_one(tmp_path):
    later, expected = np.zeros_like(LABELS), LABELS.copy()
    later[0, :3] = expected[0, :3] = 3
    expected[1, 2] = 2
    (tmp_path / "more.csv").write_text("sample,label\n32,2\n")
    dataset = read(SCENE, [LABELS, later, tmp_path / "more.csv"])
    np.testing.assert_array_equal(map_of(dataset), expected)


@pytest.mark.parametrize("fill", [0, -9999, -32768])
def test_fill_values_are_no_data_whether_declared_or_not(fill, tmp_path):
    scene = SCENE.copy()
    scene[:3] = fill
    placed(scene).rio.write_nodata(fill).rio.to_raster(tmp_path / "a.tif")
    for source in (scene, tmp_path / "a.tif"):
        values = read(source, LABELS)["data"].values
        assert np.isnan(values[:90]).all()
        np.testing.assert_array_equal(values[90:], SCENE[3:].reshape(-1, 6))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS[1:], "19x30 pixels, but the scene has 20x30"),
        (LABELS + 0.5, "no classes, such as 0.5"),
        (np.dstack([LABELS] * 3), "Colours are not read"),
        (np.zeros_like(LABELS), "no labels"),
        (np.where(np.arange(30) < 3, 255, TRUTH - 1), "If 0 means no label too"),
    ],
)
def test_a_bad_map_is_named(labels, message):
    with pytest.raises(InputError, match=message):
        read(placed(SCENE), labels)


def test_a_map_of_another_place_and_a_scene_without_one_are_refused(tmp_path):
    with pytest.raises(InputError, match="lies elsewhere"):
        read(placed(SCENE), placed(LABELS, east=500_060.0))
    WRITERS["a.tif"](SCENE, tmp_path / "a.tif")
    with pytest.raises(InputError, match="is a scene, and has no labels"):
        read(tmp_path / "a.tif")
    with pytest.raises(InputError, match="has 5 bands, but the training data has 6"):
        open_dataset(placed(SCENE[..., :5]), role="queries", like=read(SCENE, LABELS))


def test_square_images_with_one_hot_labels_are_no_scene():
    images, one_hot = np.ones((8, 3, 3)), np.eye(3)[np.arange(8) % 3]
    both = xr.Dataset({"X": (("n", "h", "w"), images), "labels": (("n", "k"), one_hot)})
    assert read(both)["data"].shape == (8, 3, 3)
