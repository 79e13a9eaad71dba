"""A given graph, alone or beside the features."""

import numpy as np
import pytest
from scipy import sparse

from distsparse import FrameletClustering, InputError, Status, adjacency_from_edges
from tests.estimators.clustering.digits import MODELS, Y
from tests.labelling.communities import EDGES, FEATURES, GIVEN, MEMBERSHIP, SHUFFLE


@pytest.mark.parametrize("model", MODELS)
def test_what_no_label_reaches_is_undecided(model):
    graph = adjacency_from_edges([(0, 1), (1, 2), (2, 3), (4, 5)], n_vertices=8)
    given = np.array(["a", "", "", "b", "", "", "", "b"])
    result = FrameletClustering(model, "precomputed").fit(graph, given)
    assert result.transduction_.tolist() == ["a", "a", "b", "b", -1, -1, -1, "b"]
    assert (result.status_[4:7] == Status.UNDECIDABLE).all()
    assert not result.confidence_[4:7].any()
    assert result.predict(np.eye(8)[[1, 4]]).tolist() == ["a", -1]
    assert result.suggest(1)[0] in (4, 5, 6)


@pytest.mark.parametrize("factor", [1e-30, 1e-8, 1, 1e8, 1e38])
def test_a_given_graph_in_any_unit(fitted, factor):
    graph = fitted.affinity_matrix_
    for model in ("quadratic", "robust"):
        estimator = FrameletClustering(model, "precomputed")
        found = estimator.fit_predict(graph * factor + sparse.eye(len(Y)), Y)
        assert np.mean(found == estimator.fit_predict(graph, Y)) > 0.99


@pytest.mark.parametrize("model", MODELS)
def test_weights_that_span_all_of_float32_give_finite_scores(model):
    weights = 10.0 ** np.random.default_rng(0).uniform(-44, 38.4, 59)
    path = adjacency_from_edges(np.c_[0:59, 1:60], weights)
    result = FrameletClustering(model, "precomputed").fit(path, [0, *[-1] * 58, 1])
    assert np.isfinite(result.scores_).all()
    assert np.isfinite(result.confidence_).all()


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(("part", "value"), [("indices", 10**9), ("indices", -5), ("indptr", 99)])
def test_a_malformed_adjacency_is_refused(form, part, value):
    graph = form(1 - np.eye(3))
    getattr(graph, part)[1] = value
    with pytest.raises(InputError, match="no valid sparse matrix"):
        FrameletClustering(affinity="precomputed").fit(graph, [0, -1, 1])


def test_a_directed_graph_is_symmetrised_and_says_so(fitted):
    with pytest.warns(UserWarning, match="directed"):
        result = FrameletClustering(affinity="precomputed").fit(
            sparse.triu(fitted.affinity_matrix_), Y
        )
    assert result.choices_["symmetrized"]
    assert abs(result.affinity_matrix_ - fitted.affinity_matrix_).max() == 0


def test_cora(data_folder):
    cora = np.load(data_folder / "cora.npz")
    truth, test = cora["labels"], cora["idx_test"]
    given = np.where(np.isin(np.arange(len(truth)), cora["idx_train"]), truth, -1)
    graph = adjacency_from_edges(cora["edges"])
    found = FrameletClustering(affinity="precomputed").fit_predict(graph, given)[test]
    assert np.sum(found == -1) == 59
    assert np.mean((found != truth[test])[found != -1]) < 0.24


def accuracy(features, graph=None, affinity="auto", **options):
    found = FrameletClustering(affinity=affinity, **options).fit_predict(features, GIVEN, graph)
    return np.mean(found == MEMBERSHIP)


def test_a_graph_and_features_beat_either_and_a_useless_one_does_no_harm():
    features, graph = accuracy(FEATURES), accuracy(EDGES, affinity="precomputed")
    assert accuracy(FEATURES, EDGES) > max(features, graph) + 0.05
    assert accuracy(FEATURES[SHUFFLE], EDGES) > graph - 0.02
    assert accuracy(FEATURES, EDGES[SHUFFLE][:, SHUFFLE]) > features - 0.02


@pytest.mark.parametrize(
    "options", [{"model": "exact"}, {"trust_labels": True, "companions": None}]
)
def test_other_models_use_both_too(options):
    assert accuracy(FEATURES, EDGES, **options) > accuracy(FEATURES, **options) + 0.1


def test_what_no_edge_leads_to_a_label_is_decided_by_its_features():
    """Each of two rings is a class. The features tell only half of each, and the four outside."""
    ring = np.c_[0:30, (np.arange(30) + 1) % 30]
    chords = np.c_[0:30, (np.arange(30) + 7) % 30]
    graph = adjacency_from_edges([*ring, *chords, *ring + 30, *chords + 30, (62, 63)], None, 64)
    centres = np.repeat([-9, 0, 9, 0, -9, 9], [15, 15, 15, 15, 1, 3])
    places = centres[:, None] + np.random.default_rng(0).normal(size=(64, 2))
    given = np.where(np.arange(64) % 30 >= 14, np.arange(64) // 30, -1)
    result = FrameletClustering(n_neighbors=5, companions=None).fit(places, given, graph)
    assert result.transduction_.tolist() == [0] * 30 + [1] * 30 + [0, 1, 1, 1]
    assert result.predict([[-9, -8], [9, 8]]).tolist() == [0, 1]


def test_a_graph_with_no_edge_or_features_that_never_vary_leave_the_other():
    assert accuracy(FEATURES, 0 * EDGES) > accuracy(FEATURES) - 0.03
    assert accuracy(0 * FEATURES, EDGES) > accuracy(EDGES, affinity="precomputed") - 0.03


def test_a_graph_that_does_not_fit_the_features_is_refused():
    with pytest.raises(InputError, match="600 samples but `graph` has 599"):
        accuracy(FEATURES, EDGES[1:, 1:])
    with pytest.raises(InputError, match="X is the graph"):
        accuracy(EDGES, EDGES, "precomputed")


def test_cora_with_its_features(data_folder):
    cora = np.load(data_folder / "cora.npz")
    truth, test = cora["labels"], cora["idx_test"]
    given = np.where(np.isin(np.arange(len(truth)), cora["idx_train"]), truth, -1)
    graph = adjacency_from_edges(cora["edges"])
    found = FrameletClustering().fit_predict(cora["features"], given, graph)
    assert np.mean(found[test] == truth[test]) > 0.815
