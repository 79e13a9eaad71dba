"""Tables with categories, dates, free text and missing cells, as the readers keep them."""

import logging

import numpy as np
import pandas as pd
import pytest

from distsparse import convert
from distsparse.io.samples import invalid_rows, refuse_invalid
from distsparse.samples import cells, rows
from tests.io.opening import ids, labels, opened, refusal, values

NOTES = ["the parcel has not come yet", "why was my card charged twice", "I would like it back now"]
DAY = 86_400


def table(count=30):
    at = np.arange(count)
    return pd.DataFrame(
        {
            "kg": np.where(at == 2, np.nan, at * 1.5 % 7),
            "town": np.array(["Köln", "Paris", None])[at % 3],
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(at, "D"),
            "letter": [f"{NOTES[row % 3]}, says number {row}" for row in at],
            "ticket": [f"T{row // 2 if row < 4 else row}" for row in at],
            "label": np.array(["a", "b"])[at % 2],
        }
    )


def kinds(dataset):
    return dict(zip(dataset["feature"].values, dataset.attrs["column_kinds"], strict=True))


def written(tmp_path, text, name="table.csv"):
    (path := tmp_path / name).write_text(text)
    return path


def dated(tmp_path, *dates, name="table.csv"):
    lines = [f'"{date}",{row}.5,{"ab"[row % 2]}' for row, date in enumerate(dates)]
    return written(tmp_path, "\n".join(["seen,kg,label", *lines, ""]), name)


SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "txt": lambda frame, path: frame.assign(town=" " + frame.town.str.upper()).to_csv(
        path, index=False, sep=";", decimal=",", encoding="cp1252", date_format="%d.%m.%Y"
    ),
    "tsv": lambda frame, path: frame.to_csv(
        path, index=False, sep="\t", encoding="utf-16", na_rep="NA", date_format="%b %d, %Y"
    ),
    "parquet": lambda frame, path: frame.astype({"town": "category"}).to_parquet(
        path, row_group_size=7
    ),
    "jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "zarr": convert,
}


@pytest.mark.parametrize("form", SAVERS)
def test_every_format_gives_the_same_cells(tmp_path, form):
    SAVERS[form](table(), path := tmp_path / f"table.{form}")
    found = values(dataset := opened(path))
    assert dataset["feature"].values.tolist() == ["kg", "town", "seen", "letter"]
    assert cells.kinds_of(found) == ["number", "category", "date", "text"]
    assert found[0].tolist() == [0.0, "köln", 19_723 * DAY, f"{NOTES[0]}, says number 0"]
    assert found[2, :2].tolist() == [None, None]
    assert found.tolist() == values(opened(table())).tolist()
    assert ids(dataset) == list(range(30))


def test_a_table_without_numbers_keeps_its_kinds_and_gaps():
    found = values(opened(table()[["town", "letter", "label"]]))
    assert cells.kinds_of(found) == ["category", "text"]
    assert found[2, 0] is None


def test_the_summary_names_every_column(caplog):
    with caplog.at_level(logging.INFO):
        opened(table().assign(split=np.arange(30) // 20, blank=None))
    for line in (
        "Numbers: 'kg'\n",
        "Categories: 'town'",
        "Dates: 'seen'",
        "Free text: 'letter'",
        "filled in: 'kg' (1), 'town' (10)",
        "no prose: 'ticket'",
        "no features: 'split'",
        "empty: 'blank'",
    ):
        assert line in caplog.text


def test_options_overrule_the_roles():
    frame = table().assign(zone=np.arange(30) % 4)
    found = kinds(opened(frame, text_columns="ticket", category_columns="zone,letter"))
    assert (found["ticket"], found["zone"], found["letter"]) == ("text", "category", "category")
    assert "no column 'lost'" in refusal(frame, text_columns="lost")
    assert "and in `category_columns`" in refusal(frame, text_columns="kg", category_columns="kg")


def test_numbers_beside_a_recurring_word_are_a_category_and_beside_a_typo_are_refused(tmp_path):
    doors = "".join(f"{['2', '3', '4', '5more'][row % 4]},{'ab'[row % 2]}\n" for row in range(40))
    assert kinds(opened(written(tmp_path, f"doors,label\n{doors}"))) == {"doors": "category"}
    typo = doors.replace("5more", "5", 9)
    assert "'5more' is not a number" in refusal(written(tmp_path, f"doors,label\n{typo}"))


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-01", "2024-02-13"),
        ("01/02/2024", "13/02/2024"),
        ("2/1/24", "2/13/24"),
        ("1 Feb 2024", "13-FEB-24"),
        ("February 1st, 2024", "Tue, 13 Feb 2024 00:00:00 GMT"),
        ("2024/2/1 0:00", "2024-02-13T01:00:00+01:00"),
        ("2/1/2024 12:00 am", "2/13/2024 12:00:00 AM"),
    ],
)
def test_dates_in_any_ordinary_spelling(tmp_path, dates):
    assert values(opened(dated(tmp_path, *dates)))[:, 0].tolist() == [19_754 * DAY, 19_766 * DAY]


def test_an_ambiguous_date_follows_the_option_or_the_training_data_or_is_asked_about(tmp_path):
    path = dated(tmp_path, "01/02/2024", "02/02/2024")
    assert "`date_order='day-first'`" in refusal(path)
    assert values(opened(path, date_order="month-first"))[0, 0] == 19_724 * DAY
    training = opened(dated(tmp_path, "13/02/2024", "14/02/2024", name="training.csv"))
    assert values(opened(path, "queries", training))[0, 0] == 19_754 * DAY
    assert "'31/02/2024' is not a date" in refusal(dated(tmp_path, "13/02/2024", "31/02/2024"))


def test_numbers_without_gaps_stay_an_array_of_floats():
    dataset = opened(table()[["kg", "label"]].dropna())
    assert values(dataset).dtype == float
    assert dataset.attrs["column_kinds"] is None


def test_skipping_keeps_missing_numbers_invalid_and_infinity_always_is():
    for frame in (table(), table()[["kg", "label"]]):
        assert not invalid_rows(values(opened(frame))).any()
        assert invalid_rows(values(opened(frame, on_invalid="skip"))).nonzero()[0].tolist() == [2]
        with pytest.raises(ValueError, match=r"rows '2'.*columns 'kg'"):
            refuse_invalid(opened(frame.fillna({"kg": np.inf})))


@pytest.mark.parametrize("has_labels", [True, False])
def test_queries_without_a_header_go_by_place(tmp_path, has_labels):
    table().to_csv(path := tmp_path / "training.csv", index=False, header=False)
    training = opened(path, label_column="last")
    some = table()[2:3] if has_labels else table()[2:3].drop(columns="label")
    some.to_csv(path := tmp_path / "queries.csv", index=False, header=False)
    queries = opened(path, "queries", training, header=False)
    assert values(queries).tolist() == values(training)[2:3].tolist()
    assert labels(queries) == ["a"] if has_labels else "label" not in queries


def test_training_data_of_numbers_alone_takes_only_those_from_the_queries(tmp_path):
    """So it is with whatever version 1 stored, which left the other columns out."""
    whole = table().dropna()
    convert(whole[["kg", "label"]], stored := tmp_path / "numbers.zarr")
    assert values(opened(whole, "queries", opened(stored))).tolist() == [[kg] for kg in whole.kg]
    assert values(opened(stored, "queries", opened(table())))[1].tolist() == [1.5, None, None, None]


def test_a_data_set_is_read_as_the_kinds_of_the_training_data(tmp_path):
    frame = table().assign(zone=np.arange(30) % 4)
    convert(frame, stored := tmp_path / "queries.zarr")
    queries = opened(stored, "queries", opened(frame, category_columns="zone"))
    assert values(queries)[:2, -1].tolist() == ["0", "1"]


def test_cells_come_back_from_bytes_and_from_a_spool(monkeypatch):
    block = values(opened(table()))
    monkeypatch.setattr(rows, "IN_MEMORY_BYTES", 0)
    spooled = rows.collect(np.array_split(block, 4))
    for found in (cells.from_bytes(cells.to_bytes(block))[5:20], spooled[5:20]):
        assert found.tolist() == block[5:20].tolist()
        assert cells.kinds_of(found) == cells.kinds_of(block)
