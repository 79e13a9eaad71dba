"""The record of a clustering's rounds of labelling, by which a user knows when to stop."""

from typing import Any, NamedTuple

import numpy as np

from distsparse.errors import InputError
from distsparse.labelling.settings import Settings

# What the graphs were built with, and no later round can change.
FIXED = ("affinity", "n_neighbors", "reduction", "n_components", "encoder", "image_shape")


class Round(NamedTuple):
    """Each sample's `given` label and its `answer`, as places among the `classes`, or -1."""

    classes: list[str]
    given: np.ndarray
    answer: np.ndarray


def record_of(
    now: Round, before: Round | None, expected_error: float | None, n_suspects: int
) -> dict[str, Any]:
    """What a round had, and what it changed. All values are JSON."""
    record = {
        "labels": int(np.count_nonzero(now.given >= 0)),
        "classes": len(now.classes),
        "expected_error": expected_error,
        "suspects": n_suspects,
    }
    if before is None:
        return record
    place = {name: index for index, name in enumerate(now.classes)}
    places = np.array([*(place.get(name, len(place)) for name in before.classes), -1])
    given, is_given = places[before.given], now.given >= 0
    return record | {
        "added": int(np.count_nonzero(is_given & (given < 0))),
        "corrected": int(np.count_nonzero(is_given & (given >= 0) & (given != now.given))),
        "changed": int(np.count_nonzero(places[before.answer] != now.answer)),
        "new_classes": sorted(place.keys() - before.classes, key=place.__getitem__),
    }


def refuse_other_graph(built_with: Settings, wanted: Settings) -> None:
    if names := [name for name in FIXED if getattr(built_with, name) != getattr(wanted, name)]:
        raise InputError(
            f"A later round uses the graphs of the first, so `{'`, `'.join(names)}` cannot change. "
            "To change that, cluster the data again."
        )
