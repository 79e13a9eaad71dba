from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import datasets

from distsparse import InputError, load_model, make_classifier, save_model

DIGITS = datasets.load_digits()


@pytest.mark.parametrize(
    ("method", "params", "samples", "labels"),
    [
        ("auto", {"reject": 0.2, "deskew": True}, DIGITS.images, DIGITS.target.astype(str)),
        ("auto", {"occlusion": True}, DIGITS.images, DIGITS.target > 4),
        (
            "tsrc-1d",
            {"n_components": np.int64(9), "image_shape": (8, 8)},
            DIGITS.data,
            DIGITS.target,
        ),
        (
            "auto",
            {"whiten": True},
            sparse.csr_array(DIGITS.data),
            DIGITS.target.astype(str).astype(object),
        ),
    ],
)
def test_a_loaded_model_gives_the_same_answers(tmp_path, method, params, samples, labels):
    model = make_classifier(method, **params).fit(samples[:200], labels[:200])
    save_model(model, tmp_path / "model.zarr")
    loaded, queries = load_model(tmp_path / "model.zarr"), samples[200:230]
    assert loaded.get_params() == model.get_params()
    assert loaded.choices_ == model.choices_
    assert_array_equal(loaded.predict(queries), model.predict(queries))
    assert_array_equal(loaded.explain(queries).residual, model.explain(queries).residual)
    assert xr.open_zarr(tmp_path / "model.zarr").sizes["sample"] == 200


def test_plain_xarray_gives_the_features(tmp_path):
    X, y = DIGITS.data[:50], DIGITS.target[:50]
    model = make_classifier("yang", n_components=5).fit(X, y)
    save_model(model, tmp_path / "model.zarr")
    stored = xr.open_zarr(tmp_path / "model.zarr").compute()
    linear = (X - stored["mean"].values) @ stored["projection"].values
    expected = linear / np.linalg.norm(linear, axis=1, keepdims=True)
    np.testing.assert_allclose(stored["dictionary"], expected, atol=1e-12)


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_is_stored_as_its_seed(tmp_path, generator):
    model = make_classifier("nn", random_state=generator(3)).fit(np.eye(2), [0, 1])
    save_model(model, tmp_path / "model.zarr")
    seed = load_model(tmp_path / "model.zarr").random_state
    assert seed == model.training_.settings["random_state"] > 0


def test_further_state_is_stored_with_a_model(tmp_path):
    model = make_classifier("nn").fit(np.eye(2), [0, 1])
    extras = {"slope": 2.5, "trees": ({"cuts": np.eye(3)}, {"words": np.array(["é", "bb"])})}
    model.restore(model.classes_, replace(model.training_, extras=extras))
    save_model(model, tmp_path / "model.zarr")
    stored = load_model(tmp_path / "model.zarr").training_.extras
    np.testing.assert_equal({name: stored[name] for name in extras}, extras)


def test_column_names_are_kept(tmp_path):
    X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    save_model(make_classifier().fit(X, y), tmp_path / "model.zarr")
    assert load_model(tmp_path / "model.zarr").score(X[X.columns[::-1]], y) == 1


def test_a_model_is_replaced_only_on_request(tmp_path):
    model, path = make_classifier().fit(np.eye(2), ["a", "b"]), tmp_path / "model.zarr"
    save_model(model, path)
    with pytest.raises(InputError, match="already holds"):
        save_model(model.fit(np.eye(2), ["c", "d"]), path)
    assert load_model(path).classes_.tolist() == ["a", "b"]
    save_model(model, path, overwrite=True)
    assert load_model(path).classes_.tolist() == ["c", "d"]
