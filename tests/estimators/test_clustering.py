import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from distsparse import FrameletClustering, InputError, Status, adjacency_from_edges

MODELS = ["quadratic", "exact", "robust", "least-squares"]
DIGITS, DIGIT = load_digits(return_X_y=True)
X, TRUTH = DIGITS[:400][DIGIT[:400] < 4], DIGIT[:400][DIGIT[:400] < 4]


def first(truth, per_class):
    """Keep the first few labels of each class."""
    rank = pd.Series(truth).groupby(truth).cumcount().to_numpy()
    return np.where(rank < per_class, truth, -1)


Y = first(TRUTH, 4)


@pytest.fixture(scope="module")
def fitted():
    return FrameletClustering().fit(X, Y)


@parametrize_with_checks([FrameletClustering(unlabeled=None, n_jobs=1)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("affinity", ["auto", "gaussian"])
@pytest.mark.parametrize("model", MODELS)
def test_every_model_labels_digits(model, affinity):
    result = FrameletClustering(model, affinity).fit(X, Y)
    assert np.mean(result.transduction_ == TRUTH) > 0.9
    assert (result.status_ == Status.DONE).all()
    assert result.n_iter_ > 1
    np.testing.assert_array_equal(result.label_distributions_.argmax(axis=1), result.transduction_)
    np.testing.assert_allclose(result.label_distributions_.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_confidence_is_near_the_accuracy_and_ranks_the_errors(seed):
    order = np.random.default_rng(seed).permutation(len(DIGIT))
    result = FrameletClustering().fit(DIGITS[order], first(DIGIT[order], 5))
    right = result.transduction_ == DIGIT[order]
    assert right.mean() > 0.9
    assert abs(result.confidence_.mean() - right.mean()) < 0.05
    assert result.confidence_[right].mean() > result.confidence_[~right].mean() + 0.05


def test_a_fully_labelled_input_is_audited():
    wrong = np.arange(len(DIGIT)) % 10 == 3
    given = np.where(wrong, (DIGIT + 1 + np.arange(len(DIGIT)) % 9) % 10, DIGIT)
    result = FrameletClustering().fit(DIGITS, given)
    assert result.suspect_[wrong].mean() > 0.93
    assert wrong[result.suspect_].mean() > 0.9
    assert np.mean(result.transduction_ == DIGIT) > 0.98
    assert len(result.suggest(5)) == 0


@pytest.mark.parametrize("model", MODELS)
def test_wrong_labels_are_overruled_unless_trusted(model):
    given = first(TRUTH, 15)
    given[0] = 1
    result = FrameletClustering(model).fit(X, given)
    assert result.suspicion_.argmax() == 0
    assert result.transduction_[0] == (1 if model == "exact" else 0)
    trusting = FrameletClustering(model, trust_labels=True).fit(X, given)
    np.testing.assert_array_equal(trusting.transduction_[given >= 0], given[given >= 0])
    assert not trusting.suspect_.any()


def test_one_blatant_flip_among_few_labels_is_flagged():
    truth = np.arange(90) % 3
    points = np.random.default_rng(0).normal(size=(90, 5)) + 12 * np.eye(5)[truth]
    result = FrameletClustering().fit(points, np.r_[1, truth[1:42], [-1] * 48])
    assert np.flatnonzero(result.suspect_).tolist() == [0]
    np.testing.assert_array_equal(result.transduction_, truth)


def test_rare_flips_among_many_classes_are_flagged():
    points, truth = load_digits(return_X_y=True)
    given, flipped = truth.copy(), np.arange(len(truth)) % 150 == 0
    given[flipped] = (truth[flipped] + 3) % 10
    suspect = FrameletClustering().fit(points, given).suspect_
    assert suspect[flipped].mean() >= 0.9
    assert suspect[~flipped].mean() <= 0.005


def test_the_papers_threshold():
    result = FrameletClustering("exact", "gaussian", threshold=0.3).fit(X, first(TRUTH % 2, 9))
    np.testing.assert_array_equal(result.transduction_, result.scores_[:, 1] >= 0.3)


def test_running_out_of_steps_is_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        result = FrameletClustering("exact", max_iter=3).fit(X, Y)
    assert result.n_iter_ == 3
    assert set(result.residuals_) == {"primal", "dual"}
    assert (result.status_ == Status.NOT_CONVERGED).all()


@pytest.mark.parametrize("n_samples", [300, 2400])
def test_class_sizes_are_met(n_samples):
    points = np.random.default_rng(0).random((n_samples, 2))
    given = np.full(n_samples, None)
    given[[points[:, 0].argmin(), points[:, 0].argmax()]] = "left", "right"
    found = FrameletClustering(class_sizes={"right": 1, "left": 4}).fit_predict(points, given)
    assert np.mean(found == "left") == pytest.approx(0.8, abs=0.01)


def test_a_small_class_is_found_and_an_unlabelled_one_suggested():
    points, truth = make_blobs([3000, 300, 60], centers=4.5 * np.eye(3, 12), random_state=0)
    given = np.where(np.arange(len(truth)) < 80, truth, first(truth, 3))
    found = FrameletClustering().fit_predict(points, given)
    assert min(np.mean(found[truth == label] == label) for label in range(3)) > 0.85
    picks = FrameletClustering().fit(points, np.where(given == 2, -1, given)).suggest(15)
    assert len(set(picks)) == 15
    assert 2 in truth[picks]


def test_labels_reach_far_along_thin_shapes():
    points, truth = make_circles(3000, noise=0.01, factor=0.5, random_state=0)
    assert np.mean(FrameletClustering().fit_predict(points, first(truth, 1)) == truth) > 0.99
    on_one_side = np.where(points[:, 0] > 0.1, truth, -1)
    assert np.mean(FrameletClustering().fit_predict(points, on_one_side) == truth) > 0.99
    path = adjacency_from_edges(np.c_[0:599, 1:600])
    found = FrameletClustering(affinity="precomputed").fit_predict(path, [0, *[-1] * 598, 1])
    assert np.mean(found == (np.arange(600) >= 300)) > 0.98


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X * 1e-8,
        lambda X: X * 1e8,
        lambda X: X + 1e6,
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.uint8),
        np.asfortranarray,
        read_only,
        sparse.csr_matrix,
        sparse.coo_array,
        pd.DataFrame,
        np.ndarray.tolist,
    ],
)
def test_the_form_of_the_features_changes_nothing(fitted, convert):
    converted = convert(X)
    before = pickle.dumps(converted)
    result = FrameletClustering().fit(converted, Y)
    np.testing.assert_array_equal(result.transduction_, fitted.transduction_)
    np.testing.assert_allclose(result.scores_, fitted.scores_, atol=0.03)
    assert pickle.dumps(converted) == before


def test_booleans_count_as_numbers():
    found = [FrameletClustering().fit_predict(each, Y) for each in (X > 8, 1.0 * (X > 8))]
    np.testing.assert_array_equal(*found)


def test_images_gain_deskewed_views():
    result = FrameletClustering().fit(X.reshape(-1, 8, 8), Y)
    assert "deskewed root" in result.choices_["views"]
    assert np.mean(result.predict(X.reshape(-1, 8, 8)) == TRUTH) > 0.9


def test_wide_sparse_features_stay_sparse(monkeypatch):
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    rates = np.full((3, 5000), 0.01) + 0.4 * (np.arange(5000) // 100 == np.arange(3)[:, None])
    counts = sparse.csr_array(rng.poisson(rates[truth]))
    result = FrameletClustering().fit(counts, first(truth, 3))
    assert np.mean(result.transduction_ == truth) > 0.98
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    assert np.mean(result.predict(counts) == truth) > 0.98


@pytest.mark.parametrize("reduction", [None, "eigenmaps", "rs"])
def test_reductions(reduction):
    result = FrameletClustering(reduction=reduction, n_components=6).fit(X, Y)
    assert np.mean(result.transduction_ == TRUTH) > 0.85
    assert np.mean(result.predict(X) == result.transduction_) > 0.98


@pytest.mark.parametrize(
    ("names", "mark", "options"),
    [
        (["zero", "one", "two", "three"], -1, {}),
        (["d", "c", "b", "a"], None, {}),
        (["d", "c", "b", "a"], "?", {"unlabeled": "?"}),
        ([70, -5, 3, 0], -1, {}),
        ([-1, 1, 2, 3], 0, {"unlabeled": 0}),
        ([-1.0, 1.0, 2.0, 3.0], np.nan, {"unlabeled": None}),
    ],
)
def test_the_users_own_labels_come_back(fitted, names, mark, options):
    given = [[*names, mark][label] for label in Y]
    found = FrameletClustering(**options).fit_predict(X, given)
    assert found.tolist() == [names[label] for label in fitted.transduction_]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "features",
    [np.eye(2), np.zeros((6, 3)), np.ones((6, 200)), np.c_[np.r_[0 * X[:1], X[:7]], np.ones(8)]],
    ids=["two samples", "all zero", "all equal", "zero row and constant feature"],
)
def test_degenerate_features_give_a_result(features, model):
    result = FrameletClustering(model).fit(features, [0, 1, *[-1] * (len(features) - 2)])
    assert set(result.transduction_) <= {0, 1}
    for values in (result.scores_, result.confidence_, result.suspicion_):
        assert np.isfinite(values).all()
    assert np.isfinite(result.predict_proba(features + 1)).all()


@pytest.mark.parametrize("affinity", ["auto", "gaussian"])
def test_repeated_points(affinity):
    given = np.r_[Y, np.full(29 * len(Y), -1)]
    result = FrameletClustering(affinity=affinity).fit(np.tile(X, (30, 1)), given)
    assert not result.affinity_matrix_.diagonal().any()
    assert np.isfinite(result.scores_).all()
    assert (result.status_ == Status.DONE).all()
    assert affinity == "gaussian" or np.mean(result.transduction_ == np.tile(TRUTH, 30)) > 0.9


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("rule", [lambda ones: ones >= 2, lambda ones: ones % 2])
def test_equal_rows_vote(model, rule):
    rng = np.random.default_rng(0)
    answers = rng.integers(2, size=(2400, 4))
    truth = rule(answers.sum(axis=1)).astype(int)
    flipped = (rng.random(2400) < 0.15) & (np.arange(2400) < 800)
    given = np.where(np.arange(2400) < 800, truth ^ flipped, -1)
    result = FrameletClustering(model).fit(answers, given)
    np.testing.assert_array_equal(result.transduction_, truth)
    np.testing.assert_array_equal(result.predict(answers), truth)
    np.testing.assert_array_equal(result.suspect_, flipped)


def test_labels_that_were_copied_with_their_rows_do_not_vouch_for_each_other():
    given = first(TRUTH, 15)
    given[:4] = (given[:4] + 1) % 4
    once = FrameletClustering().fit(X, given)
    thrice = FrameletClustering().fit(np.tile(X, (3, 1)), np.tile(given, 3))
    assert thrice.choices_["flip_rate"] == pytest.approx(once.choices_["flip_rate"], rel=1e-3)
    np.testing.assert_allclose(thrice.scores_[: len(X)], once.scores_, atol=1e-4)


@pytest.mark.parametrize(("n_samples", "n_features"), [(900, 6), (5000, 13)])
def test_the_order_of_the_rows_changes_nothing(n_samples, n_features):
    rng = np.random.default_rng(0)
    answers = rng.integers(2, size=(n_samples, n_features))
    noisy = answers.sum(axis=1) + rng.normal(size=n_samples) > n_features / 2
    given, order = np.where(np.arange(n_samples) < 200, noisy, -1), rng.permutation(n_samples)
    before = FrameletClustering().fit(answers, given)
    after = FrameletClustering().fit(answers[order], given[order])
    np.testing.assert_array_equal(after.transduction_, before.transduction_[order])
    np.testing.assert_allclose(after.suspicion_, before.suspicion_[order], atol=1e-6)


def test_each_sample_finds_its_neighbours_in_the_affinity_matrix():
    places = np.random.default_rng(0).permutation(np.r_[:200, :50])
    result = FrameletClustering(n_neighbors=2).fit(places[:, None], [0, 1, *[-1] * 248])
    place_of_vertex = np.empty(200, int)
    place_of_vertex[result.vertex_] = places
    assert np.ptp(place_of_vertex[np.array(result.affinity_matrix_.nonzero())], axis=0).max() == 2


@pytest.mark.parametrize("model", MODELS)
def test_a_cluster_without_a_label_goes_to_the_nearest(model):
    points, blob = make_blobs(
        200, centers=[[0, 0], [90, 90], [120, 120], [-30, -30]], random_state=0
    )
    given = first(np.where(blob < 2, blob, -1), 5)
    found = FrameletClustering(model, "gaussian").fit_predict(points, given)
    np.testing.assert_array_equal(found, np.array([0, 1, 1, 0])[blob])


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


def test_new_points(fitted):
    fresh = DIGIT[400:] < 4
    assert fitted.score(DIGITS[400:][fresh], DIGIT[400:][fresh]) > 0.85
    np.testing.assert_array_equal(fitted.predict(X), fitted.transduction_)
    for distance in (1e6, 1e100):
        assert fitted.predict_proba(X[:2] + distance).sum(axis=1) == pytest.approx(1)


def test_columns_are_matched_by_name():
    table = pd.DataFrame(X).add_prefix("pixel")
    result = FrameletClustering().fit(table, Y)
    np.testing.assert_array_equal(result.predict(table.iloc[:, ::-1]), result.transduction_)


def test_cross_validation_scores_only_labelled_rows():
    assert cross_val_score(FrameletClustering(), X, first(TRUTH, 12), cv=3).min() > 0.85


def test_threads_change_nothing():
    points, truth = make_blobs(3200, 12, centers=20, cluster_std=3, random_state=0)
    one, two = (FrameletClustering(n_jobs=n).fit(points, first(truth, 3)) for n in (1, 2))
    np.testing.assert_array_equal(one.transduction_, two.transduction_)
    assert len(one.choices_["views"]) <= 2


@pytest.mark.parametrize(
    ("options", "features", "given", "message"),
    [
        ({}, X, np.full(len(X), -1), "No sample has a label"),
        ({}, X, np.where(Y == 1, 1, -1), "one class, 1.*unlabeled=None"),
        ({}, X, Y[1:], "samples but y has"),
        ({}, X, Y + 0.5, "continuous"),
        ({}, np.where(np.arange(64) == 5, np.nan, X), Y, "row 0, column 5"),
        ({"model": "lasso"}, X, Y, "`model` must be 'quadratic', or"),
        ({"nu": 0}, X, Y, "`nu` must be"),
        ({"class_sizes": [1, 2]}, X, Y, "one positive number for each"),
        ({"class_sizes": {9: 1}}, X, Y, "labelled classes are"),
        ({"model": "exact", "family": [np.sin, np.cos]}, X, Y, "zero at frequency 0"),
        ({"affinity": "precomputed"}, X, Y, "square"),
        ({"affinity": "precomputed"}, [[0, 1e300], [1, 0]], [0, 1], r"1e\+300 in row 0"),
        ({"affinity": "precomputed"}, [[0, -1], [-1, 0]], [0, 1], "row 0, column 1"),
        ({"affinity": "precomputed"}, [[0, np.nan], [1, 0]], [0, 1], "finite"),
    ],
)
def test_refusals(options, features, given, message):
    with pytest.raises(InputError, match=message):
        FrameletClustering(**options).fit(features, given)


def test_banknotes(data_folder):
    table = np.loadtxt(data_folder / "banknote.csv", delimiter=",")
    truth = table[:, 4].astype(int)
    given = np.where(np.arange(len(truth)) % 27 == 0, truth, -1)
    assert np.mean(FrameletClustering().fit_predict(table[:, :4], given) != truth) < 0.0145


def test_cora(data_folder):
    cora = np.load(data_folder / "cora.npz")
    truth, test = cora["labels"], cora["idx_test"]
    given = np.where(np.isin(np.arange(len(truth)), cora["idx_train"]), truth, -1)
    graph = adjacency_from_edges(cora["edges"])
    found = FrameletClustering(affinity="precomputed").fit_predict(graph, given)[test]
    assert np.sum(found == -1) == 59
    assert np.mean((found != truth[test])[found != -1]) < 0.24
