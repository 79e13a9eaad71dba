import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from distsparse import InputError, ReadOptions
from distsparse.io.joining import open_together
from tests.io.made_cells import GENES, TYPES, counts, made_cells
from tests.io.opening import ids, labels, values


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text("id,u,v,pet\na,1.5,2.5,cat\nb,3.5,4.5,dog\nc,5.5,6.5,cat\n")
    (tmp_path / "new.csv").write_text("id,V,u\nc,8.5,7.5\nd,10.5,9.5\n")


def together(*sources, **options):
    return open_together(sources, ReadOptions(**options))


@pytest.mark.parametrize("options", [{}, {"label_column": "pet"}])
def test_columns_match_by_name_whichever_input_has_the_labels(options):
    dataset = together("new.csv", "old.csv", **options)
    assert_array_equal(values(dataset) - 0.5, [[7, 8], [9, 10], [1, 2], [3, 4], [5, 6]])
    assert labels(dataset) == [None, None, "cat", "dog", "cat"]
    assert ids(dataset) == ["new.csv:c", "new.csv:d", "old.csv:a", "old.csv:b", "old.csv:c"]
    assert dataset["input"].values.tolist() == ["new.csv"] * 2 + ["old.csv"] * 3


def test_each_input_may_have_one_class_of_its_own_type():
    first = pd.DataFrame({"id": [7, 9], "u": [0.5, 1.5], "label": [1, 1]})
    dataset = together(first, first.assign(id=[3, 5], label=["other", None]))
    assert (ids(dataset), labels(dataset)) == ([7, 9, 3, 5], ["1", "1", "other", None])


def test_tables_with_categories_and_gaps_read_as_their_concatenation():
    table = pd.DataFrame({"coat": ["long", "short"] * 6, "kg": range(12), "label": [*"aab"] * 4})
    table["kg"] = (table["kg"] % 5 * 1.5).where(table.index != 9)
    for columns in (["coat", "kg", "label"], ["kg", "label"]):
        whole, joined = together(table[columns]), together(table[columns][:6], table[columns][6:])
        assert values(joined).tolist() == values(whole).tolist()
        assert joined.attrs["column_kinds"] == whole.attrs["column_kinds"]
    skipping = together(table[columns][:6], table[columns][6:], on_invalid="skip")
    assert np.isnan(values(skipping)).sum() == 1


def test_counts_join_on_their_common_genes_dense_or_sparse():
    new = made_cells(1, genes=slice(None, 9, -1), labelled=False)
    new.X = new.X.toarray()
    dataset = together(new, made_cells(0, genes=slice(140)))
    assert_array_equal(dataset["feature"], GENES[10:140])
    assert_array_equal(values(dataset), np.r_[counts(1), counts(0)][:, 10:140])
    assert labels(dataset) == [None] * 60 + TYPES.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,label\nc,x\nd,y\n", [None, None, None, "x", "y"]),
        ("id,label\nold.csv:c,x\nd,y\n", [None, None, "x", None, "y"]),
        ("label\nx\ny\n", [None, None, None, "x", "y"]),
        ("label\nx\ny\nx\nx\ny\n", [*"xyxxy"]),
    ],
)
def test_a_file_of_labels_may_be_for_one_input_or_for_all(tmp_path, text, expected):
    (tmp_path / "labels.csv").write_text(text)
    assert (
        labels(together("old.csv", "new.csv", labels="labels.csv", label_column="pet")) == expected
    )


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        (
            ["old.csv", "new.csv"],
            {"labels": "both.csv", "label_column": "pet"},
            "several inputs share: 'c'.*'old.csv:c'",
        ),
        (["old.csv", "new.csv"], {"label_column": "pat"}, "no column 'pat'"),
        (["old.csv", "./old.csv"], {}, "given twice"),
        (["old.csv", "gone.csv"], {}, "gone.csv does not exist"),
        (["new.csv", np.ones((2, 2))], {}, "None of the inputs has labels"),
        (["old.csv", np.ones((3, 5))], {}, "5 features"),
    ],
)
def test_refusals(tmp_path, sources, options, message):
    (tmp_path / "both.csv").write_text("id,label\na,x\nc,x\nd,y\n")
    with pytest.raises(InputError, match=message):
        together(*sources, **options)


def test_a_folder_of_classes_joins_one_of_loose_images(tmp_path):
    for level, name in enumerate(["new/0.png", "old/cat/0.png", "old/dog/0.png"]):
        (tmp_path / name).parent.mkdir(parents=True)
        Image.new("L", (5, 4), level).save(name)
    dataset = together("new", "old")
    assert labels(dataset) == [None, "cat", "dog"]
    assert values(dataset)[:, 0, 0].tolist() == [0, 1, 2]
