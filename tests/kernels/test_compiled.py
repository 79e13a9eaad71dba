import os
import shutil
import subprocess
import sys
from pathlib import Path

import distsparse

PROGRAM = """
import logging, numpy
from distsparse.features.images import equalize
logging.basicConfig(level="INFO")
print(equalize(numpy.array([[3, 7]])))
"""


def compiles(folder, **environment):
    """Whether a new process that calls a kernel announces a compilation."""
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    arguments = {
        "cwd": folder,
        "env": inherited | environment,
        "capture_output": True,
        "text": True,
    }
    result = subprocess.run([sys.executable, "-c", PROGRAM], check=True, **arguments)
    assert result.stdout == "[[0.25 0.75]]\n"
    return "Compiling kernels" in result.stderr


def test_a_second_process_does_not_compile(tmp_path):
    assert [compiles(tmp_path, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == [True, False]


def test_an_install_with_nowhere_to_write_still_works(tmp_path):
    package, no_cache = Path(distsparse.__file__).parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(package, tmp_path / "distsparse", ignore=no_cache)
    # Permissions do not stop root, but a file in a folder's place does.
    (blocked := tmp_path / "distsparse/features/__pycache__").touch()
    assert compiles(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert not list(tmp_path.rglob("*.nbi"))
