"""Dates as people write them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from distsparse.samples.cells import DATE, DAY_FIRST, MONTH_FIRST

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th|\.)?", r"(?:\d{4}|\d\d)"
_TIME = r"(?:(?:,? +|t)\d\d?:\d\d.{0,24})?"
# With points and a short year, 1.2.10 would be a version as well.
_NUMERIC = re.compile(
    rf"(?i)(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(\d\d?)([-/.])(\d\d?)\2({_YEAR})({_TIME})"
)
_PLAIN = re.compile(
    r"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    rf"(?:[12]\d{{3}}([-/.])\d\d?\1\d\d?|[12]\d{{3}}-(?:0\d|1[012])"
    rf"|{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}"
    rf"|{_MONTH}[-/ ]+(?:{_DAY}[-/, ]+)?\d{{4}}|\d{{4}}[-/ ]{_MONTH}[-/ ]{_DAY}){_TIME}"
)
_LAST_SHORT_YEAR = 68  # As in POSIX, 69 is 1969.


def is_date(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text) or _NUMERIC.fullmatch(text))


def date_order(texts: Sequence[str]) -> str | None:
    """The kind of a column of dates, or None if its days and months could change places."""
    found = [match for match in map(_NUMERIC.fullmatch, texts) if match]
    n_day_first, n_month_first = (sum(int(match[at]) > 12 for match in found) for at in (1, 3))
    if n_day_first or n_month_first:
        return DAY_FIRST if n_day_first >= n_month_first else MONTH_FIRST
    if all(int(match[1]) == int(match[3]) for match in found):
        return DATE
    # Those who write dates with points put the day first.
    return DAY_FIRST if all(match[2] == "." for match in found) else None


def to_seconds(texts: Sequence[str], kind: str) -> np.ndarray:
    """Each date's seconds since 1970, or NaN if it is none. Without a zone, it is in UTC."""
    spelt = pd.Series([_year_first(text, kind) for text in texts], dtype=object)
    seconds = _parsed(spelt, "ISO8601")
    # This reader is many times slower, and would swap a day and a month that do not fit.
    is_left = np.isnan(seconds) & spelt.notna().to_numpy()
    seconds[is_left] = _parsed(spelt[is_left], "mixed")
    return seconds


def _year_first(text: str, kind: str) -> str | None:
    if not (match := _NUMERIC.fullmatch(text)):
        return text.upper() if _PLAIN.fullmatch(text) else None
    first, second, year = int(match[1]), int(match[3]), int(match[4])
    day, month = (second, first) if kind == MONTH_FIRST else (first, second)
    if month > 12 or (kind == DATE and day != month):
        return None
    if len(match[4]) == 2:
        year += 2000 if year <= _LAST_SHORT_YEAR else 1900
    return f"{year:04}-{month:02}-{day:02}{match[5].upper()}"


def _parsed(texts: pd.Series, form: str) -> np.ndarray:
    times = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    whole = times.dt.tz_localize(None).to_numpy().astype("datetime64[s]")
    return np.where(np.isnat(whole), np.nan, whole.astype(np.int64))
