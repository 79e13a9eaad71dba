"""`classify`, held against the estimator that it runs."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from sklearn.datasets import load_digits, load_iris

from distsparse import (
    InputError,
    Status,
    classify,
    convert,
    load_model,
    make_classifier,
    save_model,
)
from distsparse.jobs.classify import blocks, queries, training
from distsparse.stores.cubes import model_location, open_cube

# Given, so that no time goes into tuning.
SETTINGS = {"penalty": 0.1, "n_components": 20, "standardize": False, "whiten": False}
SETTINGS |= {"equalize": False, "deskew": False}
NAMES = np.array(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])
DIGITS = load_digits()
IMAGES, LABELS = DIGITS.images[150:250], NAMES[DIGITS.target[150:250]]


def data_set(images, labels=None, ids=None):
    data = xr.Dataset({"data": (("sample", "y", "x"), images)})
    data = data if labels is None else data.assign(label=("sample", labels))
    return data if ids is None else data.assign_coords(sample=ids)


TRAIN = data_set(DIGITS.images[:150], NAMES[DIGITS.target[:150]])


@pytest.fixture(scope="module")
def estimator():
    return make_classifier(**SETTINGS).fit(TRAIN["data"].values, TRAIN["label"].values)


@pytest.fixture(scope="module")
def expected(estimator):
    return estimator.predict(IMAGES).tolist()


@pytest.fixture(scope="module")
def model(estimator, tmp_path_factory):
    save_model(estimator, path := tmp_path_factory.mktemp("model") / "model.zarr")
    return path


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.zarr"


@pytest.fixture
def blocks_of(monkeypatch):
    return lambda size: monkeypatch.setattr(blocks, "block_size", lambda *_, **__: size)


def test_the_cube_holds_the_estimators_answers(estimator, expected, output, blocks_of):
    blocks_of(30)
    ids = [f"scan-{number}" for number in range(100, 0, -1)]
    classify(TRAIN, data_set(IMAGES, LABELS, ids), output, codes=True, **SETTINGS)

    with warnings.catch_warnings(action="error"):
        cube = xr.open_zarr(output).compute()
    explanation = estimator.explain(IMAGES)
    codes = explanation.codes.coef.toarray()
    assert cube["sample"].values.tolist() == ids
    assert cube["label"].values.tolist() == expected
    assert cube["class"].values.tolist() == sorted(NAMES)
    assert (cube["status"] == Status.DONE).all()
    np.testing.assert_allclose(cube["residual"], explanation.residual, rtol=1e-5)
    np.testing.assert_allclose(cube["confidence"], explanation.confidence, rtol=1e-5)
    np.testing.assert_array_equal(cube["atom"][:, 0], abs(codes).argmax(axis=1))
    assert cube.sizes["entry"] == np.count_nonzero(codes, axis=1).max()
    for code, atoms, values in zip(codes, cube["code_atom"], cube["code_coefficient"], strict=True):
        assert sorted(atoms.values[atoms >= 0]) == np.flatnonzero(code).tolist()
        np.testing.assert_allclose(values[atoms >= 0], code[atoms[atoms >= 0]], atol=1e-9)
    assert cube.attrs["summary"]["accuracy"] == np.mean(np.array(expected) == LABELS)


def test_a_shifted_training_image_is_explained_by_its_row_and_shift(output):
    labels = TRAIN["label"].values.copy()
    labels[:20] = ""  # Rows are counted in the input, unlabelled ones included.
    query = np.roll(TRAIN["data"].values[[42]], 1, axis=2)
    cube = classify(TRAIN.assign(label=("sample", labels)), query, output, **SETTINGS)

    assert cube["atom_sample"][0, 0] == 42
    assert abs(cube["atom_shift"][0, 0]).values.tolist() == [0, 1]


@pytest.mark.parametrize("size", [7, 100])
def test_labels_depend_on_neither_blocks_nor_workers(expected, output, client, blocks_of, size):
    blocks_of(size)
    assert classify(TRAIN, IMAGES, output, client=client, **SETTINGS)["label"].values.tolist() == (
        expected
    )


@pytest.mark.parametrize("chunks", [(100, 3, 5), ((1, 60, 39), 8, 8)])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_any_dask_chunks_give_the_same_labels(
    model, expected, output, client, blocks_of, chunks, on_cluster
):
    blocks_of(40)
    images = da.from_array(IMAGES, chunks=chunks)
    cube = classify(model, images, output, client=client if on_cluster else None)
    assert cube["label"].values.tolist() == expected
    assert cube["sample"].values.tolist() == list(range(100))


@pytest.mark.parametrize("writer", ["convert", "xarray"])
def test_a_long_store_is_read_in_blocks_by_the_workers(
    model, expected, tmp_path, client, blocks_of, monkeypatch, writer
):
    monkeypatch.setattr(queries, "_WHOLE_IDS", 10)
    blocks_of(30)
    ids = np.array([f"id{number}" for number in range(100)], object)
    data = data_set(IMAGES, np.where(np.arange(100) < 30, "", LABELS).astype(object), ids)
    if writer == "convert":
        convert(data, tmp_path / "queries.zarr")
    else:
        data.to_zarr(tmp_path / "queries.zarr", consolidated=False)

    cube = classify(model, tmp_path / "queries.zarr", tmp_path / "out.zarr", client=client)

    assert cube["label"].values.tolist() == expected
    assert cube["sample"].values.tolist() == ids.tolist()
    assert cube["true_label"].values.tolist() == data["label"].values.tolist()
    assert cube.attrs["summary"]["scored"] == 70


def test_a_large_input_in_memory_raises_no_large_graph_warning(tmp_path, client):
    random = np.random.default_rng(0)
    train = xr.Dataset({"data": (("sample", "feature"), random.random((20, 80_000)))})
    train["label"] = ("sample", np.arange(20) % 2)
    with warnings.catch_warnings(action="error", category=UserWarning):
        cube = classify(
            train, train, tmp_path / "out", method="src", n_components=19, client=client
        )
    assert cube.attrs["summary"]["accuracy"] == 1


def test_a_small_job_is_one_block_on_any_number_of_workers():
    assert blocks.block_size(200, 2e-4, n_threads=100, largest=10**6) == 200


@pytest.mark.parametrize("n_queries", [1, 257, 10**4, 10**8])
@pytest.mark.parametrize("seconds", [1e-4, 5e-3, 0.2])
def test_blocks_fit_their_limit_and_last_at_most_a_minute(n_queries, seconds):
    size = blocks.block_size(n_queries, seconds, n_threads=4, largest=5000)
    assert 1 <= size <= min(n_queries, 5000)
    assert size * seconds <= 60


def test_nan_is_refused_by_name_or_gets_its_own_status(
    model, expected, output, blocks_of, tmp_path, monkeypatch
):
    blocks_of(10)
    images = IMAGES.copy()
    images[73, 2, 2] = images[10:20] = np.nan
    np.save(queries := tmp_path / "queries.npy", images)
    monkeypatch.setattr("distsparse.io.samples.QUICK_BYTES", 0)  # Too large to check at first.
    with pytest.raises(InputError, match=r"samples '10', '11'.*on_invalid='skip'"):
        classify(model, queries, output)
    unfinished = open_cube(output, allow_incomplete=True)
    assert set(unfinished["label"].values[unfinished["status"] == Status.NOT_COMPUTED]) == {""}

    cube = classify(model, images, output, on_invalid="skip")

    invalid = np.isnan(images).any(axis=(1, 2))
    assert ((cube["status"] == Status.INVALID_INPUT) == invalid).all()
    assert cube["label"].values.tolist() == np.where(invalid, "", expected).tolist()


@pytest.mark.parametrize(
    "images",
    [
        IMAGES / 16,
        IMAGES * 16,
        IMAGES / np.linalg.norm(IMAGES, axis=(1, 2), keepdims=True),
        IMAGES - 5,
    ],
)
def test_queries_in_other_units_are_refused(model, output, images):
    for train in (TRAIN, model):
        with pytest.raises(InputError, match=r"other units.*training data's from 0 to 16"):
            classify(train, images, output)
    assert not output.exists()
    assert classify(model, images, output, unit_check=False).sizes["sample"] == 100


def test_one_dim_query_is_not_taken_for_other_units(model, output):
    assert classify(model, IMAGES[:1] / 2, output)["status"] == Status.DONE


def test_labels_keep_their_type_and_unknown_ones_are_counted_apart(output):
    iris = load_iris()
    classes = np.array([-1, 1, -2])[iris.target]
    table = pd.DataFrame(iris.data, columns=list("abcd")).assign(label=classes)
    shuffled = table[["label", "d", "b", "a", "c"]]

    cube = classify(table[:100], shuffled, output)

    assert cube["label"].values[:100].tolist() == classes[:100].tolist()
    assert cube["true_label"].values.tolist() == classes.tolist()
    assert cube.attrs["unlabeled_mark"] == -2
    summary = cube.attrs["summary"]
    assert (summary["accuracy"], summary["scored"], summary["unknown_class"]) == (1, 100, 50)


def test_sparse_queries_give_the_dense_result(tmp_path, client):
    train = xr.Dataset(
        {"data": (("sample", "feature"), DIGITS.data[:150]), "label": TRAIN["label"]}
    )
    dense = classify(train, DIGITS.data[150:200], tmp_path / "dense", **SETTINGS)
    matrix = sparse.csr_array(DIGITS.data[150:200])
    cube = classify(train, matrix, tmp_path / "sparse", client=client, **SETTINGS)
    np.testing.assert_allclose(cube["residual"], dense["residual"], rtol=1e-5)


def test_only_an_occlusion_job_keeps_its_model(tmp_path):
    classify(TRAIN, IMAGES[:3], tmp_path / "plain", **SETTINGS)
    classify(TRAIN, IMAGES[:3], tmp_path / "covered", occlusion=True, reject=0.05)

    assert not list((tmp_path / "plain" / "job").glob("work-*"))
    (tmp_path / "covered").rename(tmp_path / "moved")
    assert load_model(model_location(tmp_path / "moved")).occlusion


def test_rejected_queries_have_no_class(output):
    noise = np.random.default_rng(0).uniform(0, 12, (20, 8, 8))
    cube = classify(TRAIN, noise, output, reject=0.1, **SETTINGS)
    rejected = cube["status"].values == Status.REJECTED
    assert rejected.mean() > 0.8
    assert set(cube["label"].values[rejected]) == {""}


def test_threads_and_defaults_make_no_other_job(output):
    first = classify(TRAIN, IMAGES, output, method="nn")
    again = classify(TRAIN, IMAGES, output, method="NN", kappa=1, n_jobs=1, random_state=None)
    assert again.attrs["job_id"] == first.attrs["job_id"]
    with pytest.raises(InputError, match="kappa"):
        classify(TRAIN, IMAGES, output, method="nn", kappa=2)


def test_a_generator_seeds_a_job(output):
    cubes = [
        classify(TRAIN, IMAGES, output, method="nn", random_state=np.random.default_rng(5))
        for _ in range(2)
    ]
    assert cubes[0].attrs["job_id"] == cubes[1].attrs["job_id"]
    assert cubes[0].attrs["parameters"]["random_state"] > 0


def test_a_worker_builds_atoms_on_one_thread(model):
    assert training.open_model(str(model)).classifier.atoms_.shifted.n_jobs == 1


def test_a_saved_model_refuses_new_parameters(model, output):
    with pytest.raises(InputError, match="fitted model, whose penalty cannot change"):
        classify(model, IMAGES, output, penalty=0.2)


def test_inputs_model_and_output_on_an_object_store(expected, client, s3_url):
    convert(TRAIN, f"{s3_url}/train.zarr")
    convert(data_set(IMAGES), f"{s3_url}/queries.zarr")
    job = (f"{s3_url}/train.zarr", f"{s3_url}/queries.zarr", f"{s3_url}/out.zarr")

    assert classify(*job, client=client, **SETTINGS)["label"].values.tolist() == expected

    convert(data_set(IMAGES[::-1]), f"{s3_url}/queries.zarr", overwrite=True)
    with pytest.raises(InputError, match=r"changed input \(queries\)"):
        classify(*job, **SETTINGS)


def test_queries_with_a_gap_are_refused_before_the_old_result_is_replaced(tmp_path):
    samples, output = np.random.default_rng(0).normal(size=(400, 4)), tmp_path / "out"
    np.savez(train := tmp_path / "train.npz", X=samples[:20], y=np.arange(20) % 2)
    classify(train, train, output, method="nn")
    samples[-1, 0] = np.nan
    np.save(queries := tmp_path / "queries.npy", samples)
    with pytest.raises(InputError, match="missing or infinite"):
        classify(train, queries, output, method="nn", overwrite=True)
    assert open_cube(output).sizes["sample"] == 20
