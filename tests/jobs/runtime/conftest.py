from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.jobs.squares import Squares


@pytest.fixture
def script(tmp_path):
    (tmp_path / "script").mkdir()
    return tmp_path / "script"


@pytest.fixture
def job(tmp_path, script):
    return Squares(output=tmp_path / "out.zarr", script=str(script))


@pytest.fixture
def background(script):
    with ThreadPoolExecutor() as pool:
        yield pool.submit
        for order in script.glob("[0-9]"):
            order.unlink()
