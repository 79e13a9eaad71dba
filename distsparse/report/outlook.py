"""What a result's summary says about its own reliability, in plain sentences."""

from collections.abc import Mapping
from typing import Any

from scipy.special import betaincinv

_HARDLY_BETTER = 0.9  # Of the error of guessing.
_MUCH_WORSE, _LITTLE = 1.5, 0.01


def outlook(summary: Mapping[str, Any]) -> list[str]:
    """The expected error beside that of guessing, then any warning. Version 1 cubes have none."""
    if (expected := summary.get("expected_error")) is None:
        return []
    guessing = summary["guessing_error"]
    sentences = [
        f"Expected error: {expected:.1%}. Always guessing the largest class errs on {guessing:.1%}."
    ]
    if not (n_judges := summary["held_out_labels"]):
        sentences.append("That figure is only a guess, since too few labels could be held out.")
    elif (worst := _plausible_error(expected, n_judges)) > _MUCH_WORSE * expected + _LITTLE:
        sentences.append(f"With {n_judges:,} labels to judge by, it could well be {worst:.0%}.")
    if n_judges and expected > _HARDLY_BETTER * guessing:
        sentences.append("The answers are little better than guessing.")
        if not summary.get("unfamiliar"):
            sentences[-1] = f"The features hardly predict the labels. {sentences[-1]}"
    if count := summary.get("unfamiliar"):
        sentences.append(f"Unlike the training data, and so of low confidence: {count:,}.")
    return sentences


def _plausible_error(expected: float, n_judges: int) -> float:
    """The error that is exceeded one time in ten, if so many labels showed the `expected` one."""
    return float(betaincinv(n_judges * expected + 1, n_judges * (1 - expected) + 1, 0.9))
