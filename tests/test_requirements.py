import tomllib
from pathlib import Path

from packaging.requirements import Requirement


def test_no_zarr_is_admitted_that_can_leave_half_a_chunk():
    """Running on the lowest versions cannot show this: it takes a kill during a write."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    (zarr,) = (each for each in map(Requirement, project["dependencies"]) if each.name == "zarr")
    assert list(zarr.specifier.filter(["3.1.0", "3.1.2", "3.5.0"])) == ["3.5.0"]
