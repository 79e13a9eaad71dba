"""Any file or object that holds rasters, as an xarray data set whose values are read lazily."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

import numpy as np
import xarray as xr
import zarr

from distsparse.errors import InputError
from distsparse.io import formats
from distsparse.io.files import compression_of, open_file, reading, suffix_of
from distsparse.io.formats import numpy_files
from distsparse.io.limits import check_unpacked
from distsparse.stores import groups, locations

_GDAL_SETTINGS = {
    "GDAL_CACHEMAX": 2**26,  # By default it is a share of the machine's memory, not the worker's.
    "GDAL_DISABLE_READDIR_ON_OPEN": True,  # It then asks for a header by name, as a store needs.
}
_ONLY_ARRAY = "data"


def raster_format(location: str) -> str:
    name = formats.format_of(location)
    return "GeoTIFF" if name == "images" and suffix_of(location) in (".tif", ".tiff") else name


def reads_in_windows(location: str) -> bool:
    """Whether a part of the file can be read without the rest."""
    name = raster_format(location)
    if name == "npy":
        return locations.is_local(location) and not compression_of(location)
    return name in ("GeoTIFF", "ENVI", "HDF5", "netCDF", "zarr") or _is_matlab_hdf5(location, name)


def opened(source: str | xr.Dataset) -> AbstractContextManager[xr.Dataset]:
    return _open_file(source) if isinstance(source, str) else nullcontext(source)


@contextmanager
def _open_file(location: str) -> Iterator[xr.Dataset]:
    """The arrays at `location`. Values that the file declares to be no data are NaN."""
    name = raster_format(location)
    with reading(location, name), ExitStack() as stack:
        if name in ("GeoTIFF", "ENVI"):
            yield _open_with_gdal(location, name, stack)
        elif name in ("HDF5", "netCDF") or _is_matlab_hdf5(location, name):
            yield _open_with_xarray(location, name, stack)
        elif name == "zarr":
            yield _open_zarr(location)
        else:
            yield as_rasters(_load(location, name))


def as_rasters(source: Any) -> xr.Dataset:
    """An object's arrays. Those without names for their axes each get axes of their own."""
    if isinstance(source, xr.Dataset):
        return source
    if isinstance(source, xr.DataArray):
        return source.to_dataset(name=_ONLY_ARRAY)
    arrays = source if isinstance(source, Mapping) else {_ONLY_ARRAY: source}
    return xr.Dataset(
        {
            name: ([f"{name}/{axis}" for axis in range(np.ndim(array))], array)
            for name, array in arrays.items()
        }
    )


def require(library: str, place: str) -> None:
    if not find_spec(library):
        raise InputError(f"{place} needs the extra for rasters: pip install 'distsparse[rasters]'")


def _open_with_gdal(location: str, name: str, stack: ExitStack) -> xr.Dataset:
    require("rioxarray", location)
    import rasterio
    import rioxarray

    if name == "ENVI":
        location = formats.envi_files(location)[0]
    files, path = locations.filesystem(location)
    stack.enter_context(rasterio.Env(**_GDAL_SETTINGS))
    # Named, the driver cannot be one of those that read other files and addresses.
    options: dict[str, Any] = {"driver": "ENVI" if name == "ENVI" else "GTiff"}
    if not locations.is_local(location):
        options["opener"] = lambda path, mode="rb": files.open(path)
    with warnings.catch_warnings(category=rasterio.errors.NotGeoreferencedWarning, action="ignore"):
        raster = rioxarray.open_rasterio(path, mask_and_scale=True, cache=False, **options)
    assert isinstance(raster, xr.DataArray)  # Only other drivers give several.
    return as_rasters(stack.enter_context(raster))


def _open_with_xarray(location: str, name: str, stack: ExitStack) -> xr.Dataset:
    options: dict[str, Any] = {"engine": "scipy"}
    if name != "netCDF":
        from distsparse.io.formats.hdf5 import open_hdf5, stored_array

        require("h5netcdf", location)
        options = {"engine": "h5netcdf", "phony_dims": "sort"}
        with open_hdf5(location) as root:
            for key in root:
                if getattr(root[key], "ndim", 0) > 1:
                    stored_array(root, key, location)
    is_path = locations.is_local(location) and not compression_of(location)
    file = location if is_path else stack.enter_context(open_file(location))
    rasters = stack.enter_context(xr.open_dataset(file, cache=False, decode_times=False, **options))
    # MATLAB stores the axes in reverse.
    return rasters.transpose() if name == "MATLAB" else rasters


def _open_zarr(location: str) -> xr.Dataset:
    from distsparse.io.formats.zarr_stores import names_its_axes

    root = zarr.open(store := groups.zarr_store(location), mode="r")
    if names_its_axes(root):
        return xr.open_zarr(store, chunks=None, consolidated=False, decode_times=False)
    import dask.array

    arrays = {_ONLY_ARRAY: root} if isinstance(root, zarr.Array) else dict(root.arrays())
    return as_rasters({key: dask.array.from_zarr(array) for key, array in arrays.items()})


def _is_matlab_hdf5(location: str, name: str) -> bool:
    from distsparse.io.formats.matlab import is_hdf5

    return name == "MATLAB" and is_hdf5(location)


def _load(location: str, name: str) -> Any:
    if name == "npy":
        if reads_in_windows(location):
            return np.load(location, mmap_mode="r")
        return numpy_files.read_whole(location, numpy_files.npy_header)
    with open_file(location) as file:
        if name == "npz":
            archive = numpy_files.Archive(zipfile.ZipFile(file), location)
            return {key: archive.load(key) for key, size in archive.shapes.items() if len(size) > 1}
        if name == "MATLAB":
            from scipy.io import loadmat, whosmat

            listing = whosmat(file)
            shapes = {key: size for key, size, kind in listing if re.match("u?int|dou|sin", kind)}
            for size in shapes.values():
                check_unpacked(location, size, np.uint16)
            arrays = loadmat(file, variable_names=list(shapes))
            return {key: arrays[key] for key in shapes}
        if name == "images":
            from PIL import Image

            return np.asarray(Image.open(file))  # A palette's numbers, and not its colours.
    raise InputError(
        f"{location} is {name}. A scene is GeoTIFF, ENVI, netCDF, zarr, .mat, .npy or a picture."
    )
