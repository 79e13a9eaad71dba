"""The versions on which a result depends."""

import importlib.metadata
from functools import cache

# Dask compares its own version, NumPy's and pandas's, and only warns.
_PACKAGES = ("distsparse", "numpy", "scipy", "numba", "scikit-learn", "xarray", "zarr")


@cache
def versions() -> dict[str, str]:
    return {package: importlib.metadata.version(package) for package in _PACKAGES}
