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
