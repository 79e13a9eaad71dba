"""The time series archives' .ts files: a line for each signal, its channels between colons."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import open_file
from distsparse.io.labels import written
from distsparse.io.limits import check_shape, lines_of
from distsparse.io.names import counted
from distsparse.samples.gaps import at_length
from distsparse.samples.rows import rows_per_block

type Lines = Iterator[tuple[int, str]]  # With their numbers.


def read_ts(request: Request) -> Contents:
    """Signals of one channel are (samples, length), and others (samples, length, channels).

    NaN marks the missing values, and pads the signals to the length of the longest.
    """
    place, labels = request.location, []
    with _opened(place) as (declared, lines):
        if "timestamps" in declared:
            raise InputError(
                f"{place} has time stamps. Save the signals at even steps, without them."
            )
        is_even = "equallength" in declared
        measured = islice(lines, 1 if is_even else None)
        length = max(
            (part.count(",") + 1 for _, text in measured for part in text.split(":")), default=0
        )
    if not length:
        raise InputError(f"{place} holds no samples after a line '@data'.")
    has_labels = not declared.isdisjoint({"classlabel", "targetlabel"})

    def signals(lines: Lines) -> Iterator[np.ndarray]:
        n_channels = None
        for number, text in lines:
            if has_labels:
                text, _, label = text.rpartition(":")
                labels.append(label)
            n_channels = n_channels or text.count(":") + 1
            check_shape(place, (1, length, n_channels))
            yield _signal(text, length, n_channels, is_even, f"{place}, line {number:,},")

    with _opened(place) as (_, lines):
        first = next(stream := signals(lines))
        stream, step = chain([first], stream), rows_per_block((1, *first.shape), first.dtype)
        data = request.collect(map(np.array, iter(lambda: list(islice(stream, step)), [])))
    is_labelled = has_labels and request.options.label_column != "none"
    return Contents("time series", data, written(labels) if is_labelled else None, kind="signals")


@contextmanager
def _opened(place: str) -> Iterator[tuple[set[str], Lines]]:
    with open_file(place) as file:
        texts = (line.decode("utf-8-sig").strip() for line in lines_of(file, place))
        lines = ((n, text) for n, text in enumerate(texts, 1) if text and text[0] not in "#%")
        yield _declarations(lines), lines


def _declarations(lines: Lines) -> set[str]:
    """The names of what the header declares to be true."""
    declared = set()
    for _, text in lines:
        name, *values = text.lower().split()
        if name == "@data":
            break
        if values[:1] == ["true"]:
            declared.add(name.removeprefix("@"))
    return declared


def _signal(text: str, length: int, n_channels: int, is_even: bool, place: str) -> np.ndarray:
    try:
        channels = [
            np.array(part.split(","), float) for part in text.replace("?", "nan").split(":")
        ]
    except ValueError as error:
        raise InputError(
            f"{place} is cut short, or is not numbers and a label: {error}."
        ) from error
    if len(channels) != n_channels:
        raise InputError(
            f"{place} has {counted(len(channels), 'channel')}, and the first signal "
            f"{n_channels:,}. Give every signal the same channels, with '?' for a missing one."
        )
    if is_even and set(map(len, channels)) != {length}:
        raise InputError(
            f"{place} differs from the first signal in its length. If that is meant, write "
            "'@equalLength false' in the header."
        )
    padded = at_length(length, channels)
    return padded.T if n_channels > 1 else padded[0]
