"""Encoders in the estimators, the jobs and the reports."""

import logging
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import distsparse
from distsparse import FrameletClustering, InputError, make_classifier
from distsparse.cli.app import main
from distsparse.features import encoding
from distsparse.features.pretrained import sources
from distsparse.jobs import encoding as stage
from tests.jobs.conftest import client  # noqa: F401

TEXT_MODEL, PHOTO_MODEL = encoding.DEFAULT_MODELS["text"], encoding.DEFAULT_MODELS["photos"]


@pytest.fixture
def files(photos, questions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images, labels = photos
    np.savez("train.npz", X=images[:18], y=labels[:18])
    np.savez("new.npz", X=images[18:], y=labels[18:])
    questions[:27].to_csv("train.csv", index=False)
    questions[27:].to_csv("new.csv", index=False)
    questions.assign(label=questions["label"][:27]).to_csv("few.csv", index=False)


def test_the_labels_choose_the_encoder_and_each_photo_meets_it_once(files, encoded):
    cube = distsparse.classify("train.npz", "new.npz", "out.zarr")
    assert cube.attrs["choices"]["encoder"] == sources.pinned(PHOTO_MODEL)
    assert cube.attrs["summary"]["accuracy"] == 1
    distsparse.write_report(cube, "report.html")
    assert len(encoded) == len(set(encoded)) == 24


def test_a_clustering_of_photos_encodes_once_and_labels_new_ones(photos, encoded):
    images, labels = photos
    model = FrameletClustering().fit(images[:20], np.where(np.arange(20) < 14, labels[:20], -1))
    assert model.choices_["encoder"].startswith(PHOTO_MODEL)
    assert_array_equal([*model.transduction_, *model.predict(images[20:])], labels)
    assert len(encoded) == 24


def test_the_papers_methods_and_settings_for_pixels_keep_the_pixels(photos, encoded):
    images, labels = photos[0][:6], photos[1][:6]
    for model in (
        make_classifier("src"),
        make_classifier(encoder=None),
        make_classifier(shifts=1),
        FrameletClustering("least-squares", nu=1, n_neighbors=3),
    ):
        assert "encoder" not in model.fit(images, labels).choices_
    assert not encoded
    with pytest.raises(InputError, match="`shifts` works on pixels"):
        make_classifier(shifts=1, encoder=PHOTO_MODEL).fit(images, labels)
    with pytest.raises(InputError, match="needs images or free text"):
        make_classifier(encoder=PHOTO_MODEL).fit(np.eye(6), labels)


def test_a_saved_model_takes_photos_in_its_own_units_only(files, photos, encoded):
    assert main(["fit", "train.npz", "--encoder", PHOTO_MODEL, "-o", "model.zarr"]) == 0
    model = distsparse.load_model("model.zarr")
    assert model.encoder == sources.pinned(PHOTO_MODEL)
    assert_array_equal(model.predict(photos[0][18:]), photos[1][18:])
    np.save("dark.npy", photos[0][18:] / 255)
    with pytest.raises(InputError, match="other units"):
        distsparse.classify("model.zarr", "dark.npy", "out.zarr")
    assert len(encoded) == 24


def test_text_is_understood_beyond_its_words_and_shown_as_text(files, questions, encoded):
    new = questions[27:].assign(text=questions["text"][27:] + " <script>alert(1)</script>")
    new.to_csv("new.csv", index=False)
    cube = distsparse.classify("train.csv", "new.csv", "out.zarr")
    assert cube.attrs["summary"]["correct"] >= 8
    distsparse.write_report(cube, "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt;</h3>" in page
    assert any(f"<td>{text}</td>" in page for text in questions["text"][:27])
    assert len(encoded) == 36


def test_other_columns_count_beside_the_text(questions, encoded):
    table = questions.assign(size=np.tile([1.0, 2.0, 9.0, 10.0], 9))
    labels = np.where(table.pop("label") == "food", "food", "other") + np.where(
        table["size"] > 5, " large", " small"
    )
    model = make_classifier().fit(table[:27], labels[:27])
    assert model.score(table[27:], labels[27:]) >= 8 / 9
    assert len(encoded) == 36


def test_text_that_only_blurs_the_other_columns_is_not_encoded(questions, encoded):
    random = np.random.default_rng(0)
    table = questions[["text"]].assign(size=random.normal(size=36))
    labels = table["size"] > 0
    model = make_classifier().fit(table[:27], labels[:27])
    assert "encoder" not in model.choices_
    assert model.score(table[27:], labels[27:]) >= 8 / 9


def test_an_interrupted_job_encodes_no_finished_block_again(files, questions, encoded, monkeypatch):
    def save_three(location, vectors, plain=stage.save_block):
        if location.endswith("/3.npz"):
            raise KeyboardInterrupt
        plain(location, vectors)

    monkeypatch.setitem(encoding._BLOCK_ROWS, "text", 10)
    with monkeypatch.context() as patch:
        patch.setattr(stage, "save_block", save_three)
        with pytest.raises(KeyboardInterrupt):
            distsparse.cluster("few.csv", "out.zarr")
    encoded.clear()
    monkeypatch.setitem(encoding.DEFAULT_MODELS, "text", f"{TEXT_MODEL}@{'0' * 40}")  # An update.
    cube = distsparse.cluster("few.csv", "out.zarr")
    assert len(encoded) == 6
    assert cube.attrs["choices"]["encoder"] == sources.pinned(TEXT_MODEL)
    assert (cube["label"].to_numpy() == questions["label"]).sum() >= 35
    distsparse.write_report(cube, "report.html")
    assert len(encoded) == 6


def test_workers_encode_for_themselves(files, encoded, client):  # noqa: F811
    options = {"encoder": TEXT_MODEL, "client": client}
    cube = distsparse.classify("train.csv", "new.csv", "out.zarr", **options)
    assert cube.attrs["summary"]["correct"] >= 8
    assert cube.attrs["parameters"]["encoder"] == sources.pinned(TEXT_MODEL)
    assert not encoded
    with pytest.raises(InputError, match="another job, with a different encoder"):
        distsparse.classify("train.csv", "new.csv", "out.zarr", encoder=None)


def test_a_comparison_encodes_once_for_all_rounds(files, encoded):
    cube = distsparse.evaluate("train.csv", "out.zarr", methods="auto,knn,quadratic,nn", rounds=2)
    assert cube.attrs["choices"]["encoder"].startswith(TEXT_MODEL)
    assert cube["error"].sel(method="auto").mean() < 20
    assert len(encoded) == 27


def test_stored_vectors_are_the_same_and_ask_for_their_like(files, questions, encoded):
    for name in ("train", "new"):
        assert main(["convert", f"{name}.csv", "--encoder", "auto", "-o", f"{name}.zarr"]) == 0
    assert distsparse.classify("train.zarr", "new.zarr", "a.zarr").attrs["summary"]["correct"] >= 8
    assert len(encoded) == 36
    direct = make_classifier().fit(questions[["text"]][:27], questions["label"][:27])
    assert_allclose(
        distsparse.open_dataset("train.zarr")["data"], direct.training_.numbers, atol=1e-5
    )
    with pytest.raises(InputError, match=f"`distsparse convert` and `encoder='{TEXT_MODEL}@"):
        distsparse.classify("train.zarr", "new.csv", "b.zarr")
    with pytest.raises(InputError, match="besides its text"):
        distsparse.convert(questions.assign(age=np.arange(36) % 7), "c.zarr", encoder="auto")


def test_an_interrupted_conversion_encodes_only_what_is_left_or_new(
    files, questions, encoded, monkeypatch
):
    monkeypatch.setitem(encoding._BLOCK_ROWS, "text", 10)
    with monkeypatch.context() as patch:
        patch.setattr("distsparse.io.convert._write_description", Mock(side_effect=OSError))
        with pytest.raises(OSError):  # noqa: PT011
            distsparse.convert("train.csv", "out.zarr", encoder="auto")
    questions.iloc[[*range(26), 30]].to_csv("train.csv", index=False)
    encoded.clear()
    distsparse.convert("train.csv", "out.zarr", encoder="auto")
    assert len(encoded) == 7
    distsparse.convert("train.csv", "fresh.zarr", encoder="auto")
    assert_array_equal(*(distsparse.open_dataset(f"{n}.zarr")["data"] for n in ("out", "fresh")))
    assert not list(Path().glob("*.partial"))


def test_without_the_extra_a_job_says_what_it_would_bring(files, monkeypatch, caplog):
    monkeypatch.delenv("DISTSPARSE_ENCODER", raising=False)
    monkeypatch.setattr(sources, "find_spec", lambda name: None)
    with caplog.at_level(logging.INFO, "distsparse"):
        cube = distsparse.classify("train.csv", "new.csv", "out.zarr")
    assert "encoder" not in cube.attrs["choices"]
    assert caplog.text.count("distsparse[encoders]") == 1
    with pytest.raises(InputError, match=r"distsparse\[encoders\].*`encoder=None`"):
        distsparse.classify("train.npz", "new.npz", "named.zarr", encoder=PHOTO_MODEL)
