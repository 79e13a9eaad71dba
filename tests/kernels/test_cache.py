"""When a cached kernel is used again, and when it is compiled afresh."""

import importlib
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

HEAD = "from typing import NamedTuple\nfrom distsparse.kernels.compiled import kernel\n"
FILES = {
    "constants": "STEP = 1\nclass Pair(NamedTuple):\n    left: int\n    right: int\n",
    "inner": "@kernel\ndef double(x):\n    return 2 * x\n",
    "middle": "from inner import double\n@kernel\ndef relay(x):\n    return double(x)\n",
    "outer": (
        "from constants import STEP, Pair\nfrom middle import relay\n"
        "@kernel\ndef total(pair: Pair):\n    return relay(pair.left) + STEP\n"
    ),
    "apart": "@kernel\ndef at(values, index):\n    return values[index]\n",
}


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Imports a module as a new process would, after `edit` has replaced some text in a file."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name, text in FILES.items():
        (tmp_path / f"{name}.py").write_text(HEAD + text)

    def forget():
        for name in FILES:
            sys.modules.pop(name, None)
        if cache := sys.modules.get("distsparse.kernels.cache"):
            cache._file_digest.cache_clear()

    def fresh(module, edit=None):
        if edit:
            name, old, new = edit
            (tmp_path / f"{name}.py").write_text(HEAD + FILES[name].replace(old, new))
        forget()
        return importlib.import_module(module)

    yield fresh
    forget()


def total_and_hits(outer):
    return outer.total(outer.Pair(left=10, right=0)), sum(outer.total.stats.cache_hits.values())


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("inner", "2 * x", "3 * x"), 31),
        (("constants", "STEP = 1", "STEP = 5"), 25),
        (("constants", "left: int\n    right", "right: int\n    left"), 21),
    ],
)
def test_a_change_in_another_file_renews_the_kernels_that_use_it(fresh, edit, expected):
    assert total_and_hits(fresh("outer")) == (21, 0)
    assert total_and_hits(fresh("outer", edit)) == (expected, 0)


def test_a_change_elsewhere_renews_nothing(fresh):
    total_and_hits(fresh("outer"))
    assert total_and_hits(fresh("outer", ("apart", "index]", "-index]"))) == (21, 1)


def test_code_without_bounds_checks_is_not_given_to_who_asks_for_them(fresh, monkeypatch):
    values = np.arange(4)[:2]
    try:
        with monkeypatch.context() as patch:
            patch.setenv("NUMBA_BOUNDSCHECK", "0")
            numba.core.config.reload_config()
            assert fresh("apart").at(values, 2) == 2
            patch.setenv("NUMBA_BOUNDSCHECK", "1")
            numba.core.config.reload_config()
            with pytest.raises(IndexError):
                fresh("apart").at(values, 2)
    finally:
        numba.core.config.reload_config()


def test_two_processors_share_no_file(fresh, tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run(
        [sys.executable, "-c", "import inner; inner.double(1)"],
        cwd=tmp_path,
        env=environment,
        check=True,
    )
    double = fresh("inner").double
    assert (double(1), sum(double.stats.cache_hits.values())) == (2, 0)
    assert sum(name.endswith(".nbi") for name in os.listdir(double.stats.cache_path)) == 2  # noqa: PTH208
