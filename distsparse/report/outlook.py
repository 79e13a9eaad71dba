"""What a result's summary says about its own reliability, in plain sentences."""

from collections.abc import Mapping
from typing import Any

_HARDLY_BETTER = 0.9  # Of the error of guessing.


def outlook(summary: Mapping[str, Any]) -> list[str]:
    """The expected error beside that of guessing, then any warning. Version 1 cubes have none."""
    if (expected := summary.get("expected_error")) is None:
        return []
    guessing = summary["guessing_error"]
    sentences = [
        f"Expected error: {expected:.1%}. Always guessing the largest class errs on {guessing:.1%}."
    ]
    if not summary["held_out_labels"]:
        sentences.append("That figure is only a guess, since too few labels could be held out.")
    elif expected > _HARDLY_BETTER * guessing:
        sentences.append("The answers are little better than guessing.")
        if not summary.get("unfamiliar"):
            sentences[-1] = f"The features hardly predict the labels. {sentences[-1]}"
    if count := summary.get("unfamiliar"):
        sentences.append(f"Unlike the training data, and so of low confidence: {count:,}.")
    return sentences
