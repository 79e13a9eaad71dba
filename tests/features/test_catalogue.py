"""A step that is listed in the catalogue reaches the classifier, the graph and the store."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse

from distsparse import FrameletClustering, InputError, load_model, make_classifier, save_model
from distsparse.features import catalogue
from distsparse.features.chain import Step, transform_together
from distsparse.features.steps.table import Table
from distsparse.features.views import fit_views
from distsparse.stores.chains import read_chain, write_chain


@dataclass(frozen=True, eq=False)
class Fraction(Step):
    name = "fraction"

    def suits(self, data):
        return True

    def transform(self, block):
        return block % 1


@dataclass(frozen=True, eq=False)
class Words(Step):
    name, converts = "words", True
    vocabulary: np.ndarray = field(default_factory=lambda: np.zeros(0, str))

    def suits(self, data):
        return not catalogue.is_numeric(data.samples)

    def fit(self, data):
        return replace(self, vocabulary=np.unique(" ".join(data.whole()[:, 0]).split()))

    def transform(self, block):
        CONVERTED.append(len(block))
        rows = [np.isin(self.vocabulary, text.split()) for text in block[:, 0]]
        return sparse.csr_array(np.array(rows, float))


CONVERTED = []
LABELS = np.arange(120) % 3


@pytest.fixture
def listed():
    before = catalogue.STEPS[:]
    catalogue.STEPS.remove(Table)
    CONVERTED.clear()
    yield catalogue.STEPS
    catalogue.STEPS[:] = before


def fractions():
    random = np.random.default_rng(0)
    return random.integers(0, 50, (120, 3)) + np.eye(3)[LABELS] / 2 + random.random((120, 3)) / 9


def texts():
    random = np.random.default_rng(0)
    words = [[f"w{n}" for n in 6 * label + random.integers(0, 7, 5)] for label in LABELS]
    return np.array([[" ".join(each)] for each in words], object)


@pytest.mark.parametrize(
    ("step", "samples", "choice"),
    [(Fraction, fractions(), {"fraction": True}), (Words, texts(), {"conversion": "words"})],
)
def test_one_line_offers_a_step_everywhere(listed, tmp_path, step, samples, choice):
    listed.append(step)

    model = make_classifier().fit(samples[:90], LABELS[:90])
    assert choice.items() <= model.choices_.items()
    save_model(model, path := tmp_path / "model.zarr")
    assert load_model(path).score(samples[90:], LABELS[90:]) == 1
    assert xr.open_zarr(path).sizes["sample"] == 90

    assert any(step.name in view.name for view in fit_views(samples, 0))

    listed.remove(step)
    with pytest.raises(InputError, match=f"no feature step '{step.name}'"):
        load_model(path)


def test_the_labels_weigh_the_views_of_a_listed_step(listed):
    listed.append(Fraction)
    model = FrameletClustering().fit(fractions(), np.where(np.arange(120) < 30, LABELS, -1))
    assert "fraction" in max(model.choices_["views"], key=model.choices_["views"].get)
    assert (model.transduction_ == LABELS).mean() > 0.95


def test_each_sample_is_converted_once(listed, tmp_path):
    listed.append(Words)
    save_model(make_classifier().fit(texts(), LABELS), tmp_path / "model.zarr")
    load_model(tmp_path / "model.zarr")
    assert sum(CONVERTED) == 120
    views = fit_views(texts(), 0)
    CONVERTED.clear()
    assert len(transform_together(views, texts())) > 2
    assert sum(CONVERTED) == 120


def test_views_come_back_from_a_store():
    images, group = np.random.default_rng(0).random((30, 12, 12)), zarr.group()
    for number, view in enumerate(fit_views(images, 0)):
        write_chain(group, f"view_{number}", view)
        restored = read_chain(group, f"view_{number}")
        assert restored.name == view.name
        assert restored.transform(images[:0]).shape == (0, view.transform(images).shape[1])
        assert_array_equal(restored.transform(images), view.transform(images))
