"""The labels choose among the ways to make numbers of the samples."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from distsparse import FrameletClustering, make_classifier
from distsparse.features import catalogue
from distsparse.features.chain import Step
from distsparse.samples.blocks import dense

LABELS = np.arange(90) % 3
RANDOM = np.random.default_rng(0)
SIGNAL = np.eye(3)[LABELS] / 2 + RANDOM.random((90, 3)) / 9
IN_FRACTIONS = RANDOM.integers(0, 50, (90, 3)) + SIGNAL
IN_WHOLES = np.round(20 * SIGNAL) + RANDOM.random((90, 3))


@pytest.fixture(params=[False, True], ids=["offered", "presumed"])
def is_presumed(request):
    @dataclass(frozen=True, eq=False)
    class Fraction(Step):
        name, converts, presumed = "fraction", True, request.param

        def suits(self, data):
            return True

        def transform(self, block):
            return dense(block) % 1

    catalogue.STEPS.append(Fraction)
    yield request.param
    catalogue.STEPS.remove(Fraction)


def is_converted(samples, labels):
    return "conversion" in make_classifier(companions=None).fit(samples, labels).choices_


@pytest.mark.usefixtures("is_presumed")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_clear_evidence_decides(form):
    assert is_converted(form(IN_FRACTIONS), LABELS)
    assert not is_converted(form(IN_WHOLES), LABELS)


def test_the_presumed_conversion_wins_without_evidence(is_presumed):
    assert is_converted(SIGNAL, LABELS) == is_presumed
    assert is_converted(IN_FRACTIONS[:3], LABELS[:3]) == is_presumed
    assert "conversion" not in make_classifier("src").fit(SIGNAL, LABELS).choices_


@pytest.mark.usefixtures("is_presumed")
@pytest.mark.parametrize(("samples", "helps"), [(IN_FRACTIONS, True), (IN_WHOLES, False)])
def test_a_clustering_weighs_each_conversions_views(samples, helps):
    model = FrameletClustering().fit(samples[:80], np.where(np.arange(80) < 30, LABELS[:80], -1))
    weights = model.choices_["views"]
    assert ("fraction" in max(weights, key=weights.get)) == helps
    assert (model.predict(samples[80:]) == LABELS[80:]).all()
