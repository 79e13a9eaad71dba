"""Several inputs of one clustering must be in the same units."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine

from distsparse import InputError, ReadOptions
from distsparse.io.joining import open_together
from distsparse.jobs.units import refuse_inputs_in_other_units


def check(reference, labels, new):
    frames = [pd.DataFrame(each).add_prefix("x") for each in (reference, new)]
    inputs = [frames[1], frames[0].assign(label=labels)]
    refuse_inputs_in_other_units(open_together(inputs, ReadOptions()))


def test_an_input_in_other_units_is_named():
    X, y = load_digits(return_X_y=True)
    check(X[:300], y[:300], X[300:600])
    with pytest.raises(InputError, match=r"of input 1 .* 0 to 1, and the labelled input's .* 16\."):
        check(X[:300], y[:300], X[300:600] / 16)


def test_so_is_one_column():
    X, y = load_wine(return_X_y=True)
    check(X[::2], y[::2], X[1::2])
    with pytest.raises(InputError, match=r"column 'x2' runs .*`unit_check=False`"):
        check(X[::2], y[::2], X[1::2] * np.where(np.arange(13) == 2, 50, 1))


def test_counts_may_differ_in_depth_but_not_be_normalised_on_one_side():
    random, classes = np.random.default_rng(0), np.arange(100) % 2
    rates = np.exp(random.normal(-1, 2, (2, 300)))[classes]
    shallow, deep = random.poisson(rates), random.poisson(8 * rates)
    check(shallow, classes, deep)
    with pytest.raises(InputError, match="other units"):
        check(np.log1p(1e4 * shallow / shallow.sum(axis=1, keepdims=True)), classes, deep)
