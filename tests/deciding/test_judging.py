import numpy as np
import pytest
from scipy.special import softmax

from distsparse.deciding import judging
from distsparse.deciding.audit import audit, fit_flips
from distsparse.deciding.calibration import calibrate, slope_for
from distsparse.deciding.judging import Record, _Bench, choose_weights, judge
from distsparse.deciding.pool import Pool
from distsparse.samples.labels import Labels


def drawn(logits, seed=0):
    return (logits + np.random.default_rng(seed).gumbel(size=logits.shape)).argmax(axis=1)


def record_of(scores, classes, cluster_slope=None):
    rows = np.arange(len(classes))
    return Record("main", Labels(rows, classes, scores.shape[1]), rows, scores, cluster_slope)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_calibration_recovers_the_slope_and_shares_that_made_the_labels(unit):
    scores, shares = np.random.default_rng(0).normal(size=(20_000, 3)), np.array([0.8, 0.15, 0.05])
    classes = drawn(2.5 * scores + np.log(shares))
    found = calibrate(unit * scores, classes, shares, slope_for(unit * scores))
    assert found.slope * unit == pytest.approx(2.5, rel=0.04)
    np.testing.assert_allclose(found.bias, np.log(shares), rtol=0.06)


@pytest.mark.parametrize("confidence", [0.4, 0.9])
def test_a_slope_gives_the_confidence_asked_for(confidence):
    scores = np.random.default_rng(0).normal(size=(500, 5))
    found = softmax(slope_for(scores, confidence) * scores, axis=1).max(axis=1).mean()
    assert found == pytest.approx(confidence, abs=0.01)


def test_votes_follow_the_evidence():
    random = np.random.default_rng(0)
    best, noise = random.exponential(size=400), random.normal(size=400)
    noise -= noise.mean()
    weights = choose_weights(np.array([best, best + noise + 0.01, best + noise + 0.08, best + 1]))
    assert weights.sum() == pytest.approx(1)
    assert weights[0] > weights[1] > 0.95 * weights[0] > weights[2] > weights[3] == 0


def test_a_favoured_model_votes_alone_until_it_is_clearly_beaten():
    best, noise = np.ones(400), np.resize([-1.0, 1.0], 400)  # A standard error of 0.05.
    assert choose_weights(np.array([best + noise + 0.09, best]), True).tolist() == [1, 0]
    assert choose_weights(np.array([best + noise + 0.11, best]), True)[1] > 0.7


def test_companions_take_over_from_a_useless_model_and_are_stored():
    random = np.random.default_rng(0)
    X, useless = random.normal(size=(2400, 4)), random.normal(size=(2400, 2))
    logits = np.outer(3 * X[:, 0] * X[:, 1], [0, 1])
    classes, known, new = drawn(logits), slice(400), slice(400, None)
    record = record_of(useless[known], classes[known])
    pool = judge(record, np.array([0.5, 0.5]), X.__getitem__).pool
    assert pool.weights.keys().isdisjoint({"main", "ridge"})
    found = pool.logits(useless[new], X[new].__getitem__)
    error = np.mean(found.argmax(axis=1) != classes[new])
    assert error < np.mean(logits.argmax(axis=1) != classes) + 0.04
    assert pool.expected_error == pytest.approx(error, abs=0.04)
    again = Pool.restored(pool.state).logits(useless[new], X[new].__getitem__)
    np.testing.assert_array_equal(again, found)


def test_companions_without_a_vote_cost_nothing_afterwards():
    random = np.random.default_rng(0)
    scores, noise = 3 * random.normal(size=(300, 3)), random.normal(size=(300, 5))
    pool = judge(record_of(scores, drawn(scores)), np.ones(3) / 3, noise.__getitem__).pool
    assert [member.name for member in pool.members] == ["main"]
    assert pool.logits(scores, None).shape == (300, 3)


def test_flips_between_clear_clusters_are_no_doubt_about_the_answer():
    random = np.random.default_rng(0)
    truth = np.arange(500) % 2
    scores = np.eye(2)[truth] + 0.1 * random.normal(size=(500, 2))
    flipped = random.random(500) < 0.2
    found = judge(record_of(scores, truth ^ flipped, cluster_slope=6.0), np.array([0.5, 0.5]))
    assert found.pool.expected_error < 0.03
    suspicion, overruled = audit(found.held_out, truth ^ flipped, found.flips)
    np.testing.assert_array_equal(overruled, flipped)
    np.testing.assert_array_equal(suspicion > 0.5, flipped)


def test_held_out_scores_that_contradict_every_label_overrule_none():
    classes = np.arange(20) % 2
    found = judge(record_of(np.eye(2)[1 - classes], classes, cluster_slope=9.0), np.full(2, 0.5))
    assert not audit(found.held_out, classes, found.flips)[1].any()
    assert found.pool.expected_error > 0.4


def test_mistakes_between_similar_classes_are_found():
    random = np.random.default_rng(0)
    truth = np.arange(3000) % 6
    logits = 5 * np.eye(6)[truth] + 2.5 * np.eye(6)[truth ^ 1] + 0.5 * random.normal(size=(3000, 6))
    wrong = random.random(3000) < 0.15
    given = np.where(wrong, truth ^ 1, truth)
    held_out = calibrate(logits, given, None, 1.0)(logits)
    suspect = audit(held_out, given, fit_flips(held_out, given))[0] > 0.5
    assert 2 * np.sum(suspect & wrong) / (suspect.sum() + wrong.sum()) > 0.9


def test_right_labels_of_overlapping_classes_are_hardly_ever_overruled():
    logits = np.random.default_rng(0).normal(size=(3000, 2))
    classes = drawn(logits, 1)
    found = judge(record_of(logits, classes), np.array([0.5, 0.5]))
    assert audit(found.held_out, classes, found.flips)[1].mean() < 0.01


def test_a_slight_belief_in_clusters_makes_the_pool_only_slightly_surer(monkeypatch):
    scores = np.random.default_rng(0).normal(size=(400, 2))
    record, errors = record_of(scores, drawn(2 * scores), 40.0), {}
    for belief in (0.0, 0.2, 1.0):
        monkeypatch.setattr(_Bench, "cluster_belief", lambda *_, belief=belief: (40.0, belief))
        monkeypatch.setattr(judging, "_CLEAR_EVIDENCE", np.inf)
        errors[belief] = judge(record, None).pool.expected_error
    assert errors[0.2] == pytest.approx(0.8 * errors[0.0] + 0.2 * errors[1.0], abs=0.005)
