import codecs
import csv
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distsparse.cli.app import main
from distsparse.io.tables import preview, text
from distsparse.samples import rows
from tests.io.opening import ids, labels, opened, refusal, values

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(30, 3)).round(2) * [1, 10, 1]
X = X.round(2)
NAMES = ["Länge", "Width (cm)", "depth"]
IDS = [f"s{number:02}" for number in RANDOM.permutation(30)]
LABELS = ["café", "thé", "crème brûlée"] * 10
CLEAN = [
    ["id", *NAMES, "label"],
    *([i, *x, y] for i, x, y in zip(IDS, X.tolist(), LABELS, strict=True)),
]


def as_text(table=CLEAN, delimiter=",", ending="\n", comma=False, **dialect):
    def spelled(cell):
        return str(cell).replace(".", ",") if comma and isinstance(cell, float) else cell

    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator=ending, **dialect)
    writer.writerows([map(spelled, row) for row in table])
    return buffer.getvalue()


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        if name.endswith(".xlsx"):
            book = openpyxl.Workbook()
            for row in content:
                book.active.append(row)
            book.save(path)
        else:
            content = as_text(content) if isinstance(content, list) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def assert_clean(dataset):
    np.testing.assert_array_equal(values(dataset), X)
    assert (ids(dataset), labels(dataset)) == (IDS, LABELS)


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


def test_the_summary_says_what_was_understood(save, caplog):
    caplog.set_level("INFO", "distsparse")
    opened(save([*CLEAN, ["new", 1.5, 2.5, 3.5, ""]]), "cluster")
    assert "31 samples of 3 features; ids in 'id'; labels in 'label'" in caplog.text
    assert "3 classes: café (10), crème brûlée (10), thé (10); 1 unlabelled" in caplog.text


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
