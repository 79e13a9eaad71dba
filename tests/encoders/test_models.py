"""Finding and running the real models."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.distance import pdist

from distsparse import InputError
from distsparse.features.chain import FitData
from distsparse.features.encoding import DEFAULT_MODELS, offer_for
from distsparse.features.pretrained import sources
from distsparse.features.steps.encoders import PhotoEncoder, TextEncoder


def files_of(kind):
    return sources.folder_of(sources.pinned(DEFAULT_MODELS[kind]))


@pytest.fixture
def folder(extra, tmp_path):
    return shutil.copytree(files_of("text"), tmp_path / "model")


def test_texts_get_the_mean_that_the_models_card_describes(extra):
    from transformers import AutoModel, AutoTokenizer

    texts = ["My card is lost.", "Wo ist mein Geld? 💶", "again " * 400, "My card is lost."]
    tokens = AutoTokenizer.from_pretrained(files_of("text"))(
        texts, padding=True, truncation=True, max_length=256, return_tensors="pt"
    )
    states = AutoModel.from_pretrained(files_of("text"))(**tokens).last_hidden_state
    sums = (states * tokens["attention_mask"][..., None]).sum(axis=1).detach().numpy()

    step = TextEncoder(sources.pinned(DEFAULT_MODELS["text"]))
    vectors = step.transform(np.array([*texts, ""], object)[:, None])
    assert_allclose(vectors[:4], sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-5)
    assert not vectors[4].any()


def test_photos_get_the_class_token_whatever_their_units(extra, photos, monkeypatch):
    from transformers import AutoImageProcessor, AutoModel

    monkeypatch.setattr("distsparse.features.pretrained.networks.HAS_BFLOAT16", False)
    photo = np.array(Image.fromarray(photos[0][0]).resize((224, 224)))
    inputs = AutoImageProcessor.from_pretrained(files_of("photos"))(
        photo, do_resize=False, return_tensors="pt"
    )
    expected = AutoModel.from_pretrained(files_of("photos"))(**inputs).pooler_output.detach()

    for given in (photo, photo / 255, photo.astype(np.uint16) * 257):
        data = FitData(given[None], shape=(224, 224))
        step = PhotoEncoder(sources.pinned(DEFAULT_MODELS["photos"])).fit(data)
        assert_allclose(step.transform(given.reshape(1, -1)), expected.numpy(), atol=1e-3)


def test_16_bits_move_a_photo_little_and_alike_in_any_batch(extra, photos, monkeypatch):
    from distsparse.features.pretrained import networks

    if not networks.HAS_BFLOAT16:
        pytest.skip("This processor has no bfloat16")
    step = PhotoEncoder(sources.pinned(DEFAULT_MODELS["photos"]), (40, 40, 3))
    rounded = step.transform(flat := photos[0][:3].reshape(3, -1))
    assert_allclose(step.transform(flat[1:2]), rounded[1:2], atol=1e-3)
    monkeypatch.setattr(networks, "HAS_BFLOAT16", False)
    exact = step.transform(flat)
    assert np.linalg.norm(rounded - exact, axis=1).max() < 0.1 * pdist(exact).min()


def test_a_folder_is_pinned_by_its_contents(folder):
    model, text = sources.pinned(folder), np.array([["Some words"]], object)
    from_hub = TextEncoder(sources.pinned(DEFAULT_MODELS["text"]))
    assert_allclose(TextEncoder(model).transform(text), from_hub.transform(text), atol=1e-6)
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 3}')
    assert sources.pinned(folder) != model
    with pytest.raises(InputError, match=r"files have changed.*`encoder=None`"):
        sources.folder_of(model)


def test_pickled_weights_are_refused(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"model\.safetensors.*`encoder=None`"):
        sources.pinned(folder)


def test_a_models_own_code_is_not_run(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    (folder / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.A", "AutoModel": "own.B"}}'
    )
    with pytest.raises(InputError, match="`encoder=None`"):
        TextEncoder(sources.pinned(folder)).transform(np.array([["a"]], object))
    assert not (folder / "ran").exists()


def test_a_model_for_the_other_kind_is_refused(extra):
    with pytest.raises(InputError, match="no encoder of text"):
        TextEncoder(sources.pinned(DEFAULT_MODELS["photos"])).transform(np.array([["a"]], object))


def test_a_download_is_announced_and_its_failure_names_the_way_out(
    extra, monkeypatch, tmp_path, caplog
):
    caplog.set_level("INFO", "distsparse")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"dinov2-small cannot be used.*`encoder=None`"):
        sources.pinned(DEFAULT_MODELS["photos"])
    assert "Downloading the encoder facebook/dinov2-small" in caplog.text


def test_auto_is_only_for_colour_photos(extra, photos):
    def offer(images):
        return offer_for(FitData(images, shape=images.shape[1:3]), "auto")

    colour = photos[0]
    assert offer(colour).model == offer(colour / 255).model == DEFAULT_MODELS["photos"]
    centred = (colour - colour.mean()) / colour.std()
    for others in (colour[..., 0], colour[..., [0, 0, 0]], colour[:, :16, :16], centred):
        assert offer(others) is None


def test_torch_is_imported_only_to_encode(extra):
    program = """
import sys, numpy, distsparse
labels = numpy.arange(40) % 2
plain = numpy.random.default_rng(0).random((40, 32, 32, 3)) / 9 + labels[:, None, None, None] / 2
model = distsparse.make_classifier(n_components=5, companions=None).fit(plain, labels)
assert "encoder" not in model.choices_
assert not {"torch", "transformers", "huggingface_hub"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
