"""A table gives the same samples however it was saved, or is refused with the cause."""

import codecs
import csv
import gzip

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsparse.cli.app import main
from distsparse.io.tables import text
from distsparse.samples import rows
from tests.io.opening import labels, opened, refusal, values
from tests.io.tables.made_tables import CLEAN, X, as_text, assert_clean

GRIDS = {
    "clean": CLEAN,
    "title": [["Results, 2024"], [], *CLEAN],
    "padded title": [["Results", "", "", "", ""], ["Exported", 2024, "", "", ""], *CLEAN],
    "wordy title": [["Results", "by Ann", "final"], *CLEAN],
    "empty rows": [*CLEAN[:5], [], [""] * 5, *CLEAN[5:], [""] * 5, []],
    "empty columns": [["", *row, ""] for row in CLEAN],
    "padded cells": [[f" {cell}  " for cell in row] for row in CLEAN],
    "upper-case header": [[name.upper() for name in CLEAN[0]], *CLEAN[1:]],
    "notes": [[*row, "notes" if row is CLEAN[0] else "see, again"] for row in CLEAN],
    "unnamed index": [["", *CLEAN[0][1:]], *CLEAN[1:]],
    "units": [CLEAN[0], ["", "mm", "cm", "-", ""], *CLEAN[1:]],
    "no header": CLEAN[1:],
    "label first": [[row[-1], *row[:-1]] for row in CLEAN],
}


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
@pytest.mark.parametrize("grid", GRIDS)
def test_layouts_give_the_clean_result(save, grid, name):
    assert_clean(opened(save(GRIDS[grid], name)))


FILES = {
    "semicolons and decimal commas": as_text(delimiter=";", comma=True),
    "quoted decimal commas": as_text(comma=True),
    "tabs and decimal commas": as_text(delimiter="\t", comma=True),
    "byte-order mark": codecs.BOM_UTF8 + as_text().encode(),
    "UTF-16": as_text(delimiter="\t", ending="\r\n").encode("utf-16"),
    "big-endian UTF-16": codecs.BOM_UTF16_BE + as_text().encode("utf-16-be"),
    "Windows-1252": as_text(delimiter=";", ending="\r\n", comma=True).encode("cp1252"),
    "CR": as_text(ending="\r"),
    "all quoted": as_text(quoting=csv.QUOTE_ALL),
    "Excel's sep line": "sep=;\n" + as_text(delimiter=";"),
    "no last newline": as_text().rstrip(),
    "decomposed accents": as_text().replace("é", "e\u0301"),
    "minus sign": as_text().replace("-", "−"),
    "R's write.table": as_text([CLEAN[0][1:], *CLEAN[1:]], " ", quoting=csv.QUOTE_NONNUMERIC),
}


@pytest.mark.parametrize("chunk_bytes", [text.CHUNK_BYTES, 200])
@pytest.mark.parametrize("form", FILES)
def test_ways_of_saving_give_the_clean_result(save, form, chunk_bytes, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(rows, "IN_MEMORY_BYTES", chunk_bytes)
    assert_clean(opened(save(FILES[form])))


def test_a_compressed_table(save):
    assert_clean(opened(save(gzip.compress(as_text().encode()), "table.csv.gz")))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.sampled_from([",", ";", "\t", "|"]),
    st.booleans(),
    st.lists(st.text("ab é日,;\"'<=", min_size=1, max_size=5), min_size=2, max_size=2),
)
def test_any_written_table_is_read_back(tmp_path_factory, seed, delimiter, comma, classes):
    classes = [f"{name}{number}x".strip() for number, name in enumerate(classes)]
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(8, 3)) * 10.0 ** random.integers(-8, 8, size=3)
    table = [
        ["a", "b", "c", "class"],
        *([*row, classes[i % 2]] for i, row in enumerate(numbers.tolist())),
    ]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(as_text(table, delimiter, comma=comma), encoding="utf-8")
    dataset = opened(path)
    np.testing.assert_array_equal(values(dataset), numbers)
    assert labels(dataset) == classes * 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,label\n", "header in line 1, but no samples"),
        (as_text()[:-20], "line 31, has 3 cells where the table has 5"),
        (as_text()[:-4], "ends within the label 'crème brû'"),
        (as_text() + "s,1,5,2,3,thé\n", "line 32, has 6 cells"),
        (as_text() + "s,1.5,2x,3,thé\n", "line 32, column 'Width (cm)': '2x' is not a number"),
        (as_text() + 's,1.5,"2,5",3,thé\n', "`decimal"),
        (as_text().replace(",thé", ',"thé', 1), "line 3: a quote is never closed"),
        (as_text() + "Total,1,2,3,\n", "row of totals"),
        (as_text().replace("café", "Café", 1), "'Café' and 'café'"),
        ("a;b;label\n1.234;5;x\n2.500;6;y\n", "line 2: '1.234' could be a fraction"),
        ("a,w,label\n1.5,5 kg,x\n2.5,6 kg,y\n", "column 'w', holds values such as '5 kg'"),
        ("sex,a,tissue\nm,1.5,x\nf,2.5,x\nm,0.5,y\n", "'sex', 'tissue'. Name one"),
        ("a,b\n1.5,2.5\n3.5,4.5\n", "has no labels"),
        ("a,label\n1.5,x\n3.5,x\n", "one class only, 'x'"),
        ("gene,p,q\nA1,1.5,2.5\nB2,3.5,4.5\n", "`samples_in='columns'`"),
        ("5.1x,3.5,1.4,a\n4.9,3.1,1.5,b\n4.7,3.2,1.3,a\n", "`header=True` or `header=False`"),
        (bytes(range(256)), "in no format that distsparse reads"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_damaged_or_ambiguous_table_is_refused_with_its_cause(save, content, message):
    path = save(content)
    assert message in refusal(path)
    assert str(path) in refusal(path)


def test_lines_are_counted_across_chunks(save, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 100)
    table = [["Title"], *CLEAN[:9], [], *CLEAN[9:], ["s", 1.5, "x", 2, "thé"]]
    assert "line 34, column" in refusal(save(as_text(table, ending="\r\n")))


def test_thousands_marks_are_read_once_the_decimal_mark_is_known(save):
    path = save("a;b;label\n1.234;5;x\n2.500;6;y\n")
    assert values(opened(path, decimal="comma"))[:, 0].tolist() == [1234, 2500]
    assert values(opened(path, decimal="point"))[:, 0].tolist() == [1.234, 2.5]
    assert values(opened(save("a;b;label\n1.234;0,5;x\n2;6;y\n")))[:, 0].tolist() == [1234, 2]


def test_a_workbook_with_two_tables_asks_which(save):
    path = save(CLEAN, "book.xlsx")
    book = openpyxl.load_workbook(path)
    other = book.create_sheet("Old")
    for row in CLEAN[:4]:
        other.append(row)
    book.save(path)
    assert "`features`" in refusal(path)
    assert_clean(opened(path, features="Sheet"))


@pytest.mark.parametrize("command", ["classify", "cluster"])
def test_a_command_answers_alike_for_a_clean_file_and_a_spreadsheets(save, tmp_path, command):
    def exported(table):
        inputs = [str(save(CLEAN, "train.csv"))] * (command == "classify") + [str(table)]
        assert main([command, *inputs, "-o", f"{table}.zarr"]) == 0
        assert main(["export", f"{table}.zarr", "-o", str(tmp_path / "out.csv")]) == 0
        return (tmp_path / "out.csv").read_bytes()

    saved = as_text([["Title"], *GRIDS["upper-case header"]], ";", "\r\n", comma=True)
    expected = exported(save(CLEAN, "clean.csv"))
    assert exported(save(saved.encode("cp1252"), "saved.csv")) == expected
    assert exported(save(GRIDS["padded title"], "saved.xlsx")) == expected


def test_short_valid_utf8_is_utf8(save):
    rows = [[*x[:2], "✓✗"[i % 2]] for i, x in enumerate(X[:6])]
    assert labels(opened(save([["a", "b", "label"], *rows]))) == ["✓", "✗"] * 3


@pytest.mark.parametrize("chunk_bytes", [text.CHUNK_BYTES, 200])
def test_a_quoted_cell_may_span_lines_with_commas(save, monkeypatch, chunk_bytes):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    letter = "Dear Ann,\n" + 'one, two, "three", four, five, six, seven\n' * 2
    table = [[*row, "notes" if row is CLEAN[0] else letter] for row in CLEAN]
    table[-2][-1] = letter * 50
    assert_clean(opened(save(table), ignore_columns="notes"))
    assert values(opened(save(table), text_columns="notes"))[0, -1] == letter.strip()


@pytest.mark.parametrize("remark", ["1; 2; 3; 4; 5; 6; 7; 8; 9", "a 1 2 3 4 5 6 7 8 9 b"])
def test_the_header_shows_the_delimiter(save, remark):
    assert_clean(opened(save([[*row, "notes" if row is CLEAN[0] else remark] for row in CLEAN])))


@pytest.mark.parametrize("headers", ["every", "first", "none"])
def test_a_folder_of_parts(save, tmp_path, headers):
    for number in range(11):
        has_header = headers == "every" or (headers, number) == ("first", 0)
        rows = CLEAN[:1] * has_header + CLEAN[1:][3 * number : 3 * number + 3]
        save(as_text(rows).rstrip(), f"{number}.part")
    save("About these", "README.txt")
    save("", "_SUCCESS")
    assert_clean(opened(tmp_path))
    save(
        CLEAN[:1] * (headers == "every") + [["r", *CLEAN[1][1:]], ["s", 1.5, "x", 2, "thé"]],
        "10.part",
    )
    assert f"line {2 + (headers == 'every')} of 10.part, column" in refusal(tmp_path)


def test_a_folder_of_unlike_tables_is_refused(save, tmp_path):
    save(CLEAN, "a.csv")
    save([["id", "label"], ["s01", "x"]], "b.csv")
    assert "b.csv has other columns than" in refusal(tmp_path)
