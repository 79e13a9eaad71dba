"""Which columns are the ids, the labels and the features."""

import numpy as np
import pandas as pd
import pytest

from distsparse.io.tables import preview
from tests.io.opening import ids, labels, opened, refusal, values
from tests.io.tables.made_tables import CLEAN, IDS, LABELS, NAMES, RANDOM, X, as_text, assert_clean


def test_the_summary_says_what_was_understood(save, caplog):
    caplog.set_level("INFO", "distsparse")
    opened(save([*CLEAN, ["new", 1.5, 2.5, 3.5, ""]]), "cluster")
    assert "31 samples of 3 features; ids in 'id'; labels in 'label'" in caplog.text
    assert "3 classes: café (10), crème brûlée (10), thé (10); 1 unlabelled" in caplog.text


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["-1", "+1"], [-1, 1]),
        (["2.0000e+00", "10"], [2, 10]),
        (["007", "7"], ["007", "7"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["+", "-"], ["+", "-"]),
        (["Aa", "aa"], ["Aa", "aa"]),
    ],
)
def test_labels_keep_their_meaning(save, written, read):
    table = [["a", "b", "label"], *([*x[:2], y] for x, y in zip(X, written * 15, strict=True))]
    assert labels(opened(save(table))) == read * 15


def numbered(name, numbers, position=0):
    table = [[*row[1:]] for row in CLEAN]
    for row, cell in zip(table, [name, *numbers], strict=True):
        row.insert(position, cell)
    return table


@pytest.mark.parametrize("name", ["ID", "patient_id", "SampleID", "Unnamed: 0", ""])
def test_a_numeric_column_named_as_ids_is_the_ids(save, name):
    numbers = RANDOM.permutation(9000)[:30].tolist()
    dataset = opened(save(numbered(name, numbers)))
    np.testing.assert_array_equal(values(dataset), X)
    assert ids(dataset) == numbers


@pytest.mark.parametrize(
    ("position", "numbers"), [(0, RANDOM.permutation(9000)[:30]), (2, range(500, 530))]
)
def test_a_numeric_id_column_never_silently_becomes_a_feature(save, position, numbers):
    path = save(numbered("code", numbers, position))
    assert "`id_column` 'code'" in refusal(path)
    assert values(opened(path, id_column="code")).shape == (30, 3)
    assert values(opened(path, id_column="none")).shape == (30, 4)


def test_repeated_ids_are_kept(save):
    assert ids(opened(save(numbered("id", [1, 2, 3] * 10)))) == [1, 2, 3] * 10


@pytest.mark.parametrize("names", [[0, 1, 2, 3], ["label", 400, 402.5, 405]])
def test_a_header_of_numbers(save, names):
    table = [names, *([index % 2, *x] for index, x in enumerate(X))]
    np.testing.assert_array_equal(values(opened(save(table))), X)


def test_a_long_sorted_table_without_a_header(save, monkeypatch):
    monkeypatch.setattr(preview, "PREVIEW_CELLS", 10)
    pixels = np.pad(RANDOM.integers(0, 255, (60, 4)), ((0, 0), (2, 2)))
    classes = [1] * 30 + [2] * 30
    dataset = opened(
        save([[y, *x] for x, y in zip(pixels, classes, strict=True)]), image_shape="2x4"
    )
    np.testing.assert_array_equal(values(dataset), pixels.reshape(60, 2, 4))
    assert labels(dataset) == classes


def test_the_last_of_a_series_of_pixels_is_not_taken_for_labels(save):
    pixels = RANDOM.integers(0, 4, (30, 5)).tolist()
    assert "label" not in opened(save([[f"pixel{i}" for i in range(5)], *pixels]), "data")
    assert "could be the labels: 1, 5" in refusal(save(pixels))


def test_query_columns_are_matched_by_name(save):
    train = opened(save(CLEAN))
    shuffled = [[row[3], row[0], 7.5, row[1], row[2]] for row in CLEAN]
    shuffled[0] = ["DEPTH", "id", "extra", "länge", "Width  (cm)"]
    queries = opened(save(shuffled, "queries.xlsx"), "queries", train, label_column="last")
    np.testing.assert_array_equal(values(queries), X)
    assert ids(queries) == IDS
    assert "label" not in queries
    assert "lacks columns that the training data has: 'depth'" in refusal(
        save([row[:3] for row in CLEAN]), "queries", train
    )


@pytest.mark.parametrize("option", [None, "first"])
def test_queries_without_a_header_have_labels_if_they_have_a_column_to_spare(save, option):
    labeled = save([[index % 3, *x] for index, x in enumerate(X)])
    train = opened(labeled, label_column=option)
    assert labels(opened(labeled, "queries", train, label_column=option)) == [0, 1, 2] * 10
    bare = opened(save(X[:1].tolist(), "bare.csv"), "queries", train, label_column=option)
    np.testing.assert_array_equal(values(bare), X[:1])
    assert "have 2 features, but the training samples have 3" in refusal(
        save(X[:, :2].tolist()), "queries", train
    )


@pytest.mark.parametrize("name", ["labels.csv", "labels.xlsx", "labels.parquet"])
def test_labels_are_joined_by_id_and_override_the_tables_own(save, tmp_path, caplog, name):
    caplog.set_level("INFO", "distsparse")
    pairs = [
        ["patient", "cancer"],
        ["other", "a"],
        *([i, "ab"[int(i[1:]) % 2]] for i in sorted(IDS)[2:]),
    ]
    if name.endswith("parquet"):
        pd.DataFrame(pairs[1:], columns=pairs[0]).to_parquet(tmp_path / name)
    else:
        save(pairs, name)
    dataset = opened(save(CLEAN), labels=tmp_path / name)
    np.testing.assert_array_equal(values(dataset), X)
    assert labels(dataset) == [dict(pairs).get(i) for i in IDS]
    assert "28 matched, 2 samples not in that file, 1 of its ids unmatched" in caplog.text


def test_ids_are_compared_as_text(save):
    table = save("id,a,b\n007,1.5,2\n7,2.5,3\n07,3.5,4\n")
    dataset = opened(table, labels=save("id,label\n7,x\n007,y\n", "labels.csv"))
    assert (ids(dataset), labels(dataset)) == (["007", "7", "07"], ["y", "x", None])
    assert "No id in" in refusal(table, labels=save("id,label\n1,x\n2,y\n", "labels.csv"))
    assert "same id: '7'" in refusal(table, labels=save("id,label\n7,x\n7,y\n", "labels.csv"))


@pytest.mark.parametrize("classes", [LABELS, [1, 2, 3] * 10])
def test_samples_in_columns_with_a_row_of_labels(save, classes):
    table = [
        ["gene", *IDS],
        ["class", *classes],
        *([n, *x] for n, x in zip(NAMES, X.T, strict=True)),
    ]
    dataset = opened(save(table), samples_in="columns")
    np.testing.assert_array_equal(values(dataset), X)
    assert (ids(dataset), labels(dataset)) == (IDS, classes)
    assert dataset["feature"].to_numpy().tolist() == NAMES


def test_ucis_header_lacks_the_leading_classes(save):
    rows = [[y, *x] for x, y in zip(X.tolist(), LABELS, strict=True)]
    dataset = opened(save(";;; A remark\n\n" + as_text([NAMES, [], *rows])))
    np.testing.assert_array_equal(values(dataset), X)
    assert (labels(dataset), list(dataset["feature"])) == (LABELS, NAMES)


def test_oranges_header_declares_the_roles(save):
    head = [
        ["soil", *NAMES, "depot"],
        ["d", "c", "continuous", "c", "c"],
        ["class", "", "", "", "meta"],
    ]
    rows = [[y, *x, 0.5] for x, y in zip(X.tolist(), [1, 2, 3] * 10, strict=True)]
    dataset = opened(save(as_text([*head, *rows], "\t"), "a.tab"))
    np.testing.assert_array_equal(values(dataset), X)
    assert labels(dataset) == [1, 2, 3] * 10


@pytest.mark.parametrize("spell", [lambda x: str(x.tolist()), str])
def test_a_column_of_vectors(save, spell):
    rows = [[i, 0.5, spell(x), y] for i, x, y in zip(IDS, X, LABELS, strict=True)]
    path = save([["id", "score", "embedding", "label"], *rows])
    assert_clean(opened(path, features="embedding"))
    assert_clean(opened(path, ignore_columns="score"))
    assert "column 'score', does not hold whole lists" in refusal(path, features="score")
    assert "no column 'other' for `features`" in refusal(path, features="other")


def test_a_feature_named_like_labels_is_kept_unless_it_repeats_them(save):
    rows = [[i % 7, i % 4, 5 + (i % 4 > 1), "ab"[i % 4 > 1]] for i in range(40)]
    dataset = opened(save([["x", "y", "group", "label"], *rows]))
    assert list(dataset["feature"]) == ["x", "y"]
    rows = [[0.5 * i, i % 20, i % 2] for i in range(40)]
    assert "could be the labels: 'y', 'won'" in refusal(save([["x", "y", "won"], *rows]))


def one_hot(names):
    rows = [[*x, *(int(i % 3 == k) for k in range(3))] for i, x in enumerate(X.tolist())]
    return [[*NAMES, *names], *rows]


@pytest.mark.parametrize(("stem", "option"), [("label", None), ("soil", "soil")])
def test_one_hot_labels_are_one_label(save, stem, option):
    path = save(one_hot([f"{stem}_{name}" for name in ("clay", "fine_sand", "peat")]))
    train = opened(path, label_column=option)
    for dataset in (train, opened(path, "queries", train)):
        np.testing.assert_array_equal(values(dataset), X)
        assert labels(dataset) == ["clay", "fine_sand", "peat"] * 10


def test_one_of_several_one_hot_columns_is_not_guessed_to_be_the_labels(save):
    assert "'cat', 'dog', 'bird' are one-hot" in refusal(save(one_hot(["cat", "dog", "bird"])))


@pytest.mark.parametrize("spelling", ["0{}.03.2024", "2024-03-0{}", "3/{}/2024 9:30"])
def test_dates_are_neither_labels_nor_numbers_with_units(save, spelling):
    rows = [[*row[:-1], spelling.format(1 + i % 3), row[-1]] for i, row in enumerate(CLEAN[1:])]
    dataset = opened(save([[*CLEAN[0][:-1], "seen", "drink"], *rows]), date_order="month-first")
    assert dataset.attrs["label_column"] == "drink"
    assert str(values(dataset)[1, -1]).startswith("2024-03-02")
