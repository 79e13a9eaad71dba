from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest

from distsparse.errors import InputError
from distsparse.settings import Auto, Count, Range, Seed, identity, validated


@dataclass
class Toy:
    size: Count | Auto | tuple[Count, ...] = "auto"
    rate: Annotated[float, Range(0, 1, strict=True)] | None = None
    weight: float = 1.0
    exact: bool = False
    n_jobs: int | None = None
    random_state: Seed = 0


def test_values_take_their_plain_form():
    found = validated(Toy, {"size": np.array([2, 3]), "weight": 2, "exact": np.True_, "other": 1})
    assert repr(found) == repr(Toy(size=(2, 3), weight=2.0, exact=True))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("size", value) for value in (0, 1.5, "all", [1, 0], None)),
        *(("rate", value) for value in (0, 1, np.nan, "0.5")),
        ("exact", "no"),
        ("random_state", -1),
    ],
)
def test_a_refusal_names_the_setting(name, value):
    with pytest.raises(InputError, match=f"`{name}` must be"):
        validated(Toy, {name: value})


def test_threads_and_defaults_are_no_part_of_an_identity():
    spelt_out = {"size": "auto", "weight": 1, "n_jobs": 3, "random_state": None}
    assert identity(validated(Toy, spelt_out)) == {}
    assert identity(validated(Toy, {"size": [2, 2]})) == {"size": (2, 2)}


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_becomes_a_seed(generator):
    seeds = [validated(Toy, {"random_state": generator(n)}).random_state for n in (1, 1, 2)]
    assert seeds[0] == seeds[1] != seeds[2]
    assert isinstance(seeds[0], int)
