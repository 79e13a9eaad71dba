import pytest

from distsparse.report.outlook import outlook


@pytest.mark.parametrize(
    ("expected", "n_labels", "caution"),
    [(0.0, 21, "it could well be 10%."), (0.009, 50, "it could well be 6%."), (0.2, 200, None)],
)
def test_few_labels_cannot_vouch_for_a_small_error(expected, n_labels, caution):
    summary = {"expected_error": expected, "guessing_error": 0.9, "held_out_labels": n_labels}
    _, *further = outlook(summary)
    assert further == [f"With {n_labels} labels to judge by, {caution}"] * bool(caution)
