import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits

from distsparse import FrameletClustering, load_model, make_classifier, save_model
from distsparse.features.chain import FitData
from distsparse.features.steps.counts import LogCounts
from tests.io.made_cells import GENES, TYPES, counts, made_cells

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_formula_holds_and_an_empty_cell_stays_empty(form):
    block = form([[1, 0, 3], [0, 0, 0], [-20, 20, 60]])
    found = LogCounts().transform(block)
    assert sparse.issparse(found) == sparse.issparse(block)
    expected = np.log([[2501, 1, 7501], [1, 1, 1], [1 / 2001, 2001, 6001]])
    assert_allclose(sparse.csr_array(found).toarray(), expected, rtol=1e-6)
    assert block[2, 2] == 60


@pytest.mark.parametrize(
    ("samples", "suits"),
    [
        (counts(0), True),
        (counts(0, depth=0.3), True),
        (sparse.csr_array(counts(0, depth=1000).astype("f4")), True),
        (counts(0)[:, :30], False),
        (np.log1p(counts(0)), False),
        (counts(0) - 1, False),
        (load_digits().data, False),
        (np.tile(load_digits().data, 4), False),
        (RANDOM.exponential(60, (80, 200)).astype(int).clip(max=255), False),
        (RANDOM.integers(0, 2, (80, 200)), False),
        (np.c_[RANDOM.integers(0, 2, (80, 200)), RANDOM.integers(0, 10**5, (80, 3))], False),
    ],
)
def test_only_counts_are_taken_for_counts(samples, suits):
    assert LogCounts().suits(FitData(samples)) == suits
    assert not LogCounts().suits(FitData(samples, shape=samples.shape[1:]))


@pytest.mark.parametrize("n_labels", [3, 60])
def test_a_saved_model_answers_cells_of_any_depth_and_gene_order(tmp_path, n_labels):
    cells = made_cells(0)
    cells.X, cells.obs = cells.X[:n_labels], cells.obs[:n_labels]
    save_model(make_classifier().fit(cells, cells.obs["cell_type"]), tmp_path / "model.zarr")
    model = load_model(tmp_path / "model.zarr")
    assert model.choices_["conversion"] == "log_counts"
    assert_array_equal(model.feature_names_in_, GENES)
    queries = made_cells(1, depth=30, genes=slice(None, 10, -1))
    assert_array_equal(model.predict(queries), TYPES)
    assert not model.explain(queries).unfamiliar.any()


def test_counts_are_left_alone_where_the_total_is_what_tells_the_classes_apart():
    classes = np.arange(120) % 2
    samples = RANDOM.poisson(np.outer(1 + classes, RANDOM.gamma(1, 2000, 120)))
    assert LogCounts().suits(FitData(samples))
    assert "conversion" not in make_classifier().fit(samples, classes).choices_


def test_a_clustering_weighs_the_normalised_views():
    cells = made_cells(0, depth=np.geomspace(0.5, 50, 60)[:, None])
    model = FrameletClustering().fit(cells, np.where(np.arange(60) < 12, TYPES, ""))
    assert any("log_counts" in name for name in model.choices_["views"])
    assert_array_equal(model.transduction_, TYPES)
