import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsparse import InputError, ReadOptions
from distsparse.io import review_sheets
from distsparse.io.amendments import labels_after
from distsparse.io.joining import open_together
from distsparse.io.labels import as_text
from tests.io.opening import labels, opened, refusal

SHEET = "sample,label,reason,proposed"


@pytest.fixture(autouse=True)
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(name, *lines):
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return name

    save("pets.csv", "id,kg,label", "a,4.5,cat", "b,30.5,dog", "c,3.5,", "d,0.1,")
    return save


def after(files, names=("cat", "dog", "", ""), ids="abcd", **options):
    names = np.array(names)
    has_label = names != ("" if names.dtype.kind == "U" else -1)
    reading = ReadOptions(labels=files, **options)
    return labels_after(np.array(list(ids)), names, has_label, reading, "out.zarr")


def test_later_files_overrule_and_an_empty_cell_changes_nothing(save):
    first = save("1.csv", "id,label", "b,cat", "c,dog", "d,dog")
    second = save("2.csv", "id,label", "b,", "c,cat", "d,bird")
    assert labels(opened("pets.csv", labels=[first, second])) == [None, "cat", "cat", "bird"]
    assert labels(opened("pets.csv", labels=[second, first])) == [None, "cat", "dog", "dog"]
    assert after([first, second]).labels.tolist() == ["cat", "cat", "cat", "bird"]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_sheet_adds_to_the_inputs_own_labels(save, delimiter):
    lines = [f"{SHEET},text", "a,,doubt,dog,1|2|3|4|5|6|7", "c,cat,doubt,cat,1|2|3|4|5|6|7"]
    sheet = save("sheet.csv", *(line.replace(",", delimiter) for line in lines))
    assert labels(opened("pets.csv", "cluster", labels=sheet)) == ["cat", "dog", "cat", None]


def test_labels_that_a_sheet_gives_again_count_as_checked(save):
    sheet = save("sheet.csv", SHEET, "a,,doubt,dog", "b,dog,doubt,cat", "c,cat,doubt,cat")
    assert after([save("plain.csv", "id,label", "a,cat"), sheet]).checked.tolist() == [1]


@pytest.mark.parametrize(
    ("earlier", "new", "expected"),
    [
        ([1, 2, -1], "3", [1, 2, 3]),
        ([1, 2, -1], "2.0", [1, 2, 2]),
        ([1, 2, -1], "x", ["1", "2", "x"]),
        (["1", "2", ""], "2", ["1", "2", "2"]),
        (["007", "=a", ""], "'007", ["007", "=a", "007"]),
    ],
)
def test_classes_keep_their_type(save, earlier, new, expected):
    result = after(save("more.csv", "id,label", f"c,{new}"), earlier, "abc")
    assert result.labels.tolist() == expected
    assert result.labeled.all()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["c,cat", "z,dog"], r"more.csv has 1 id that out.zarr lacks: 'z'"),
        (["c,Cat"], r"more.csv has the label 'Cat', which looks like the class 'cat'"),
        (["c,owl", "d,Owl"], "looks like the class 'owl'"),
        (["c,7"], "looks like the class '007'"),
        (["c,cat", "c,007"], "different labels to the same id: 'c'"),
        (["c,?"], r"`unlabeled='\?'`"),
        (["c,#NAME?"], "a formula's error"),
        (["c,", "d,"], "No label is filled in"),
    ],
)
def test_a_bad_file_gets_one_message(save, rows, message):
    with pytest.raises(InputError, match=message):
        after(save("more.csv", "id,label", *rows), ["cat", "007", "", ""])


def test_the_mark_of_no_label_and_a_strange_id_without_a_label_change_nothing(save):
    more = save("more.csv", "id,label", "a,?", "z,", "c,dog")
    assert after(more, unlabeled="?").labels.tolist() == ["cat", "dog", "dog", ""]


def test_a_sheet_of_row_numbers_is_taken_for_its_own_input_alone(save):
    train = save("train.csv", "kg,label", "4.5,cat", "30.5,dog")
    new = save("new.csv", "kg", "3.5", "25.5")
    sheet = save("sheet.csv", f"{SHEET},input", "1,cat,doubt,dog,new.csv")
    assert "numbers the rows of 'new.csv'" in refusal(train, labels=sheet)
    both = open_together([train, new], ReadOptions(labels=sheet))
    assert labels(both) == ["cat", "dog", None, "cat"]
    other = save("other.csv", SHEET, "1,rose,doubt,tulip")
    assert "seems to be about other data" in refusal(train, labels=other)


def test_a_sheet_tells_samples_with_one_id_apart_by_row(save):
    sheet = save("sheet.csv", f"{SHEET},row", "c,dog,doubt,cat,3", "c,cat,doubt,cat,2")
    assert after(sheet, ids="abcc").labels.tolist() == ["cat", "dog", "cat", "dog"]


@pytest.mark.parametrize(
    "text", ["007", "1e5", "1.10", "2024-01-05", "3/4", "MARCH1", "TRUE", "=A1", "-x", "1" * 16]
)
def test_what_a_spreadsheet_would_change_is_protected(text):
    assert review_sheets.protected(text) == f"'{text}"


@pytest.mark.parametrize("text", ["7", "-1", "3/12.png", "it's", "market 1", "e5", "<b>"])
def test_other_text_is_written_as_it_is(text):
    assert review_sheets.protected(text) == text


AWKWARD = st.text("'\"=+-07e.,;/# \t\n\x01_xé日", min_size=1, max_size=5).map(as_text).filter(bool)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_any_id_and_class_come_back_as_they_were(tmp_path, suffix):
    @settings(max_examples=15, derandomize=True, deadline=None, database=None)
    @given(st.lists(AWKWARD, min_size=12, max_size=30, unique=True))
    def check(names):
        table = pd.DataFrame({"sample": names, "label": names[::-1], "reason": "", "proposed": ""})
        file = io.BytesIO()
        if suffix == ".csv":
            review_sheets.write_csv(table, file)
        else:
            review_sheets.write_workbook(table, names, (), file)
        (path := tmp_path / f"sheet{suffix}").write_bytes(file.getvalue())
        assert after(path, names, names).labels.tolist() == names[::-1]

    check()
