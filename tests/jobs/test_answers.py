"""What both jobs say about their answers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine

import distsparse
from distsparse.cli.app import main
from tests.estimators.test_answers import overlapping


def table(X, labels=None):
    frame = pd.DataFrame(X).add_prefix("f")
    return frame if labels is None else frame.assign(label=labels)


@pytest.mark.parametrize("partitions", [1, 3])
def test_partitions_pool_as_the_estimator_does(tmp_path, partitions):
    X, y, _ = overlapping(900)
    given = np.where(np.arange(900) < 150, y, np.nan)
    model = distsparse.FrameletClustering().fit(X, given)
    cube = distsparse.cluster(table(X, given), tmp_path / "out", partitions=partitions)
    assert len(cube.attrs["choices"]["weights"]) > 1
    np.testing.assert_array_equal(cube["label"], model.transduction_)
    np.testing.assert_array_equal(cube["runner_up"], model.runner_up_)
    for name in ("confidence", "novelty", "suspicion"):
        np.testing.assert_allclose(cube[name], getattr(model, f"{name}_"), atol=2e-3)
    assert cube.attrs["summary"]["expected_error"] == pytest.approx(model.expected_error_, abs=1e-3)


def test_labels_beyond_those_that_judge_are_audited_too(tmp_path, monkeypatch):
    monkeypatch.setattr("distsparse.labelling.verdicts.MOST_LABELS", 200)
    X, _, best = overlapping(900)
    is_wrong = np.arange(900) % 30 == 0
    cube = distsparse.cluster(table(X, best ^ is_wrong), tmp_path / "out", partitions=2)
    assert cube["suspect"].values[is_wrong].mean() > 0.75
    assert cube["suspect"].values[~is_wrong].mean() < 0.03


@pytest.mark.parametrize("job", ["classify", "cluster"])
@pytest.mark.parametrize("is_random", [False, True])
def test_a_command_says_when_the_features_hardly_predict(tmp_path, capsys, job, is_random):
    X, y, _ = overlapping(400)
    y = np.random.default_rng(0).permutation(y) if is_random else y
    table(X, np.where(np.arange(400) < 200, np.array(["no", "yes"])[y], "")).to_csv(
        data := tmp_path / "data.csv", index=False
    )
    inputs = [str(data)] * (2 if job == "classify" else 1)
    if job == "classify":
        table(X[200:], np.array(["no", "yes"])[y[200:]]).to_csv(tmp_path / "new.csv", index=False)
        inputs[1] = str(tmp_path / "new.csv")
    output = tmp_path / "out"
    assert main([job, *inputs, "-o", str(output)]) == 0
    printed, expected = capsys.readouterr().out, distsparse.open_cube(output).attrs["summary"]
    sentence = (
        f"Expected error: {expected['expected_error']:.1%}. Always guessing the largest class errs "
        f"on {y[:200].mean():.1%}."
    )
    assert sentence in printed
    assert ("hardly predict" in printed) == is_random
    if is_random:
        distsparse.write_report(output, page := tmp_path / "report.html")
        text = page.read_text(encoding="utf-8")
        assert text.index(sentence) < text.index("hardly predict") < text.index('class="facts"')
        assert ('id="reliability"' in text) == (job == "classify")


def test_the_reliability_plot_shows_the_share_that_is_right(tmp_path):
    X, y, _ = overlapping(1200)
    cube = distsparse.classify(table(X[:200], y[:200]), table(X[200:], y[200:]), tmp_path / "out")
    answers = cube[["confidence", "label", "true_label"]].to_dataframe()
    is_right = answers["label"] == answers["true_label"]
    expected = is_right.groupby((10 * answers["confidence"]).astype(int).clip(upper=9)).mean()
    points = distsparse.plot_reliability(cube).axes[0].containers[0].lines[0]
    np.testing.assert_allclose(points.get_ydata().astype(float), expected)


def test_a_column_in_other_units_is_named(tmp_path):
    X, y = load_wine(return_X_y=True)
    train, queries = table(X[::2], y[::2]), table(X[1::2]).assign(f2=lambda rows: 50 * rows["f2"])
    with pytest.raises(distsparse.InputError, match=r"column 'f2' runs from .*`unit_check=False`"):
        distsparse.classify(train, queries, tmp_path / "out")
    cube = distsparse.classify(train, queries, tmp_path / "out", unit_check=False)
    assert cube.attrs["summary"]["unfamiliar"] == 89
    assert cube.attrs["summary"]["expected_error"] > 0.6


def test_late_rows_in_other_units_are_noticed(tmp_path):
    X, y = load_digits(return_X_y=True)
    queries, train = X[400:].copy(), table(X[:400], y[:400])
    queries[-20:] *= 255
    cube = distsparse.classify(train, table(queries), tmp_path / "few", penalty=0.05)
    assert np.flatnonzero(cube["unfamiliar"]).tolist() == list(range(1377, 1397))
    queries[600:] *= 255
    with pytest.raises(distsparse.InputError, match="Many queries seem to be in other units"):
        distsparse.classify(train, table(queries), tmp_path / "many", penalty=0.05)


def test_a_rare_class_of_large_values_is_in_the_right_units(tmp_path):
    y = (np.arange(3000) >= 2960).astype(int)
    X = (1 + np.random.default_rng(0).random((3000, 5))) * (1 + 19 * y[:, None])
    cube = distsparse.classify(table(X, y), table(1.01 * X[-40:]), tmp_path / "out")
    assert (cube["label"] == 1).all()
    assert cube["confidence"].min() > 0.9
