"""Row numbers in a file of labels that could count from 0 or from 1."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits

from tests.io.opening import labels, opened, refusal

X, Y = (part[:400] for part in load_digits(return_X_y=True))
ROWS = np.arange(5, 390, 7)
FORMS = {
    "dense": X,
    "sparse": sparse.csr_array(X),
    "mixed": pd.DataFrame(X).add_prefix("x").assign(town=["Köln", "Oslo", None, "Oslo"] * 100),
}


@pytest.fixture
def sheet(tmp_path):
    def sheet(first, classes=Y):
        table = pd.DataFrame({"id": ROWS + first, "label": classes[ROWS]})
        table.to_csv(tmp_path / "labels.csv", index=False)
        return tmp_path / "labels.csv"

    return sheet


@pytest.mark.parametrize("form", FORMS)
def test_rows_that_are_counted_from_1_are_asked_about(sheet, form):
    assert "`numbered_from=1`" in refusal(FORMS[form], "cluster", labels=sheet(1))
    for first, option in ((0, None), (1, 1)):
        found = labels(opened(FORMS[form], "cluster", labels=sheet(first), numbered_from=option))
        assert [found[row] for row in ROWS] == Y[ROWS].tolist()


def test_rows_count_from_0_where_the_data_does_not_tell(sheet):
    random = np.random.default_rng(0)
    for classes in (np.sort(Y), *(random.permutation(Y) for _ in range(5))):
        assert labels(opened(X, "cluster", labels=sheet(0, classes)))[5] == classes[5]
