"""Signals from files, through the jobs, their stores and the report."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import distsparse
from distsparse import FrameletClustering, InputError, ReadOptions, make_classifier, open_dataset
from distsparse.status import Status
from tests.made_signals import padded, pulses, waves, write_ts


@pytest.fixture(scope="module")
def model():
    return make_classifier(image_shape=60).fit(*waves(20))


def write_table(path, signals, labels):
    np.savetxt(path, np.column_stack([labels, signals]), "%.17g", "\t")
    return path


def test_workers_answer_ts_files_as_the_estimator_does(client, model, tmp_path):
    queries, labels = waves(12, seed=1, longest=62)
    train = write_ts(tmp_path / "train.ts", *waves(20))
    distsparse.convert(train, tmp_path / "train.zarr")
    test = write_ts(tmp_path / "test.ts", queries, labels)
    cube = distsparse.classify(tmp_path / "train.zarr", test, tmp_path / "a.zarr", client=client)
    assert (cube["label"] == labels).all()
    assert_allclose(cube["confidence"], model.explain(queries).confidence, atol=1e-3)


def test_a_saved_model_takes_gaps_but_no_empty_signal(model, tmp_path):
    distsparse.save_model(model, saved := tmp_path / "model.zarr")
    queries, labels = waves(8, seed=1, longest=50)
    array = padded(queries).transpose(0, 2, 1)
    array[5] = np.nan
    np.save(test := tmp_path / "test.npy", array)
    with pytest.raises(InputError, match="first in the rows '5' "):
        distsparse.classify(saved, test, tmp_path / "a.zarr")
    cube = distsparse.classify(saved, test, tmp_path / "b.zarr", on_invalid="skip")
    assert_array_equal(np.flatnonzero(cube["status"] == Status.INVALID_INPUT), [5])
    assert_array_equal(np.delete(cube["label"].values, 5), np.delete(labels, 5))
    assert len(distsparse.plot_explanations(cube, rows=[0, 5]).axes) == 4

    np.save(test, 1000 * padded(queries))
    with pytest.raises(InputError, match="other units"):
        distsparse.classify(saved, test, tmp_path / "c.zarr")


def test_a_padded_table_is_read_whole_and_drawn_under_its_shifts(tmp_path):
    (signals, labels), (queries, truth) = pulses(18), pulses(9, seed=1)
    signals[1:, 30] = queries[:, 57:] = queries[0, 20] = np.nan
    train = write_table(tmp_path / "train.tsv", signals, labels)
    test = write_table(tmp_path / "test.tsv", queries, truth)
    cube = distsparse.classify(train, test, tmp_path / "a.zarr", image_shape=60, shifts="all")
    assert (cube["label"] == truth).all()

    (axes,) = distsparse.plot_explanations(cube, rows=[0]).axes
    strongest, *_, query = (line.get_ydata()[~np.isnan(line.get_xdata())] for line in axes.lines)
    moved = np.roll(signals[cube["atom_sample"][0, 0]], cube["atom_shift"][0, 0, 0].item())
    for drawn, signal in ((query, queries[0]), (strongest, moved)):
        assert_array_equal(np.isnan(drawn), np.isnan(signal))
        assert np.corrcoef(drawn[~np.isnan(drawn)], signal[~np.isnan(signal)])[0, 1] > 0.999
    distsparse.write_report(cube, tmp_path / "a.html")
    assert "shifted as its code" in (tmp_path / "a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("ending", ["", ","])
def test_a_tables_empty_columns_are_steps_but_for_a_trailing_comma(tmp_path, ending):
    rows = ["1,0.5,,7.5,,", "2,1.5,,2.5,3.5,", "1,2.5,,,,", "2,0.1,,0.2,,"]
    (tmp_path / "a.csv").write_text("".join(f"{row}{ending}\n" for row in rows))
    dataset = open_dataset(tmp_path / "a.csv", ReadOptions(image_shape="5"), role="train")
    assert_array_equal(dataset["label"], [1, 2, 1, 2])
    assert_array_equal(dataset["data"][1], [1.5, np.nan, 2.5, 3.5, np.nan])

    (tmp_path / "b.csv").write_text("".join(f"{row[2:]}{ending}\n" for row in rows))
    cube = distsparse.classify(
        tmp_path / "a.csv", tmp_path / "b.csv", tmp_path / "c.zarr", method="nn", image_shape=5
    )
    assert_array_equal(cube["label"], [1, 2, 1, 2])


def test_padding_is_not_taken_for_missing_labels(tmp_path):
    signals = np.random.default_rng(0).integers(3, size=(30, 5)).astype(float)
    signals[6:, -1] = np.nan
    table = write_table(tmp_path / "a.tsv", signals, np.arange(30) % 2)
    with pytest.raises(InputError, match="label_column"):
        open_dataset(table, ReadOptions(image_shape="5"), role="train")


def test_the_methods_are_compared_on_signals_with_gaps(tmp_path):
    data = write_ts(tmp_path / "all.ts", *waves(30))
    methods = ["auto", "nn", "knn", "quadratic"]
    cube = distsparse.evaluate(data, tmp_path / "a.zarr", methods=methods, rounds=1)
    assert cube["error"].loc[["auto", "quadratic"]].max() < 10
    assert cube["error"].loc[["nn", "knn"]].min() > 10


def test_a_clustering_finds_patterns_wherever_they_lie(client, tmp_path):
    signals, truth = waves(60)
    given = np.where(np.arange(60) < 12, truth, -1)
    model = FrameletClustering(image_shape=60).fit(signals, given)
    views = model.choices_["views"]
    assert "convolutions" in max(views, key=views.get)
    assert_array_equal(model.transduction_, truth)
    new, labels = waves(10, seed=1)
    assert_array_equal(model.predict(new), labels)

    data, output = write_ts(tmp_path / "all.ts", signals, given), tmp_path / "a.zarr"
    cube = distsparse.cluster(data, output, unlabeled=-1, partitions=2, client=client)
    assert_array_equal(cube["label"], truth)
    test = write_ts(tmp_path / "new.ts", new, labels)
    assert_array_equal(distsparse.classify(output, test, tmp_path / "b.zarr")["label"], labels)
    assert len(distsparse.plot_embedding(cube).axes[0].collections[0].get_offsets())
