"""A clean table, which the tests save in other ways."""

import csv
import io

import numpy as np

from tests.io.opening import ids, labels, values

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


def assert_clean(dataset):
    np.testing.assert_array_equal(values(dataset), X)
    assert (ids(dataset), labels(dataset)) == (IDS, LABELS)
