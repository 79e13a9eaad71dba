"""The time series archives' .ts files: a line for each signal, its channels between colons."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import open_file
from distsparse.io.labels import written
from distsparse.io.limits import check_shape, lines_of
from distsparse.samples.rows import rows_per_block


def read_ts(request: Request) -> Contents:
    """Signals of one channel are (samples, length), and others (samples, length, channels)."""
    place, labels = request.location, []
    with open_file(place) as file:
        texts = (line.decode("utf-8-sig").strip() for line in lines_of(file, place))
        lines = ((n, text) for n, text in enumerate(texts, 1) if text and text[0] not in "#%")
        declared = _declarations(lines)
        if "timestamps" in declared:
            raise InputError(
                f"{place} has time stamps. Save the signals at even steps, without them."
            )
        has_labels = not declared.isdisjoint({"classlabel", "targetlabel"})

        def signals() -> Iterator[np.ndarray]:
            shape = None
            for number, text in lines:
                check_shape(place, (1, text.count(",")))
                if has_labels:
                    text, _, label = text.rpartition(":")
                    labels.append(label)
                signal = _signal(text, shape, f"{place}, line {number:,},")
                shape = signal.shape
                yield signal

        stream = signals()
        if (first := next(stream, None)) is None:
            raise InputError(f"{place} holds no samples after a line '@data'.")
        stream, step = chain([first], stream), rows_per_block((1, *first.shape), first.dtype)
        data = request.collect(map(np.array, iter(lambda: list(islice(stream, step)), [])))
    is_labelled = has_labels and request.options.label_column != "none"
    return Contents("time series", data, written(labels) if is_labelled else None, kind="signals")


def _declarations(lines: Iterator[tuple[int, str]]) -> set[str]:
    """The names of what the header declares to be true."""
    declared = set()
    for _, text in lines:
        name, *values = text.lower().split()
        if name == "@data":
            break
        if values[:1] == ["true"]:
            declared.add(name.removeprefix("@"))
    return declared


def _signal(text: str, shape: tuple[int, ...] | None, place: str) -> np.ndarray:
    try:
        channels = [
            np.array(part.split(","), float) for part in text.replace("?", "nan").split(":")
        ]
    except ValueError as error:
        raise InputError(
            f"{place} is cut short, or is not numbers and a label: {error}."
        ) from error
    if len(set(map(len, channels))) == 1:
        signal = np.column_stack(channels) if len(channels) > 1 else channels[0]
        if shape in (None, signal.shape):
            return signal
    raise InputError(
        f"{place} differs from the first signal in its length or its channels. Pad or resample "
        "the signals to one length."
    )
