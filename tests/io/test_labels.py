import numpy as np
import openpyxl
import pandas as pd
import pytest

from distsparse import ReadOptions
from distsparse.io.samples import usable
from tests.io.opening import labels, opened, refusal

X = np.random.default_rng(0).normal(size=(100, 3))


@pytest.fixture
def labelled(tmp_path):
    def labelled(given):
        pd.DataFrame(X, columns=list("abc")).assign(label=given).to_csv(
            tmp_path / "t.csv", index=False
        )
        return tmp_path / "t.csv"

    return labelled


@pytest.mark.parametrize("role", ["train", "cluster"])
@pytest.mark.parametrize("last", ["", "3"])
@pytest.mark.parametrize(
    ("mark", "count"), [("-1", 5), ("?", 1), ("NA", 40), ("Unknown", 70), ("0", 95), ("255", 90)]
)
def test_both_jobs_ask_about_a_class_that_may_mean_no_label(labelled, role, last, mark, count):
    known = [*(["3", "5"] * 50)[: 99 - count], last]
    path = labelled([mark] * count + known)
    assert f"`unlabeled='{mark}'`" in refusal(path, role)
    expected = [None] * count + [int(name) if name else None for name in known]
    assert labels(opened(path, role, unlabeled=mark)) == expected
    assert str(labels(opened(path, role, unlabeled="none"))[0]) == mark


@pytest.mark.parametrize("role", ["train", "cluster"])
@pytest.mark.parametrize(
    "given",
    [
        [0] * 98 + [1] * 2,
        [-1] * 98 + [1] * 2,
        [0] * 70 + [1, 2] * 15,
        [3] * 94 + [1, 2] * 3,
        [-2, -1, 0, 1] * 25,
        ["healthy"] * 96 + ["flu", "cold"] * 2,
    ],
)
def test_ordinary_classes_raise_no_question(labelled, role, given):
    assert labels(opened(labelled(given), role)) == given


def test_a_formulas_error_is_neither_a_class_nor_silently_no_label(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "label"], [0.5, "x"], [1.5, "#REF!"], [2.5, "y"]):
        book.active.append(row)
    assert book.active["B3"].data_type == "e"
    book.save(tmp_path / "t.xlsx")
    assert "'#REF!', which is a formula's error" in refusal(tmp_path / "t.xlsx")
    assert labels(opened(tmp_path / "t.xlsx", unlabeled="#REF!")) == ["x", None, "y"]


def test_rows_left_out_of_training_are_mentioned(caplog):
    caplog.set_level("INFO", "distsparse")
    frame = pd.DataFrame({"a": [0.5, np.nan, 1.5, 2.5], "label": ["x", "x", None, "y"]})
    assert usable(opened(frame, on_invalid="skip"), ReadOptions(on_invalid="skip")).tolist() == [
        1,
        0,
        0,
        1,
    ]
    assert "1 unlabelled, which are left out of training" in caplog.text
    assert "infinite values: 1 sample of the given DataFrame ('1')" in caplog.text
