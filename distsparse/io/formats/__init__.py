"""One reader per format, and the choice among them. A reader is imported when it is needed."""

import importlib
import re
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Contents, IsRaster, LabelFile, Request
from distsparse.io.files import list_files, open_file, reading, suffix_of
from distsparse.io.formats import folders
from distsparse.io.options import ReadOptions
from distsparse.stores import locations

# Each format's name in messages, and its reader as "module.function".
_READERS = {
    "npz": "numpy_files.read_npz",
    "npy": "numpy_files.read_npy",
    "IDX": "numpy_files.read_idx",
    "zarr": "zarr_stores.read_zarr",
    "MATLAB": "matlab.read_matlab",
    "HDF5": "hdf5.read_hdf5",
    "AnnData": "cells.anndata.read_h5ad",
    "Cell Ranger": "cells.cell_ranger.read_matrix_files",
    "Cell Ranger HDF5": "cells.cell_ranger.read_h5",
    "images": "images.read_images",
    "a zip archive": "images.read_zip",
    "libsvm": "sparse_text.read_libsvm",
    "MatrixMarket": "sparse_text.read_matrix_market",
    "time series": "signals.read_ts",
    "Parquet": "tabular.parquet.read_parquet",
    "JSON Lines": "tabular.json_lines.read_json_lines",
    "ARFF": "tabular.weka.read_arff",
    "a workbook": "tabular.sheets.read_workbook",
    "a text table": "tabular.sheets.read_text",
}
_SUFFIXES = {
    **dict.fromkeys(folders.IMAGE_SUFFIXES, "images"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "a workbook"),
    **dict.fromkeys(folders.PART_SUFFIXES["Parquet"], "Parquet"),
    **dict.fromkeys(folders.PART_SUFFIXES["JSON Lines"], "JSON Lines"),
    **dict.fromkeys((".h5", ".hdf5"), "HDF5"),
    **dict.fromkeys((".svm", ".libsvm", ".svmlight"), "libsvm"),
    ".npz": "npz",
    ".npy": "npy",
    ".mat": "MATLAB",
    ".h5ad": "AnnData",
    ".arff": "ARFF",
    ".mtx": "MatrixMarket",
    ".ts": "time series",
    ".zip": "a zip archive",
}
_SIGNATURES = {
    rb"\x93NUMPY": "npy",
    rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x05]": "IDX",
    rb"PAR1": "Parquet",
    rb"MATLAB \d\.\d MAT": "MATLAB",
    rb"\x89HDF": "HDF5",
    rb"CDF[\x01\x02]": "netCDF",
    rb"ENVI\s": "ENVI",
    rb"%%MatrixMarket": "MatrixMarket",
    rb"PK\x03\x04": "a zip archive",
    rb"\xd0\xcf\x11\xe0": "a workbook",
    rb'\{\s*"': "JSON Lines",
    rb"(?i)(%.*\n|\s)*@relation\s": "ARFF",
    rb"(?i)(#.*\n|\s)*@problemname\s": "time series",
    rb"(#.*\n|[-+.\d]+ *\r?\n)*[-+.\deE]+([ \t]+(qid|\d+):[-+.\deE]+)+\s*(#|\n|$)": "libsvm",
}
_MAP_FORMATS = ("images", "ENVI", "netCDF", "HDF5", "MATLAB", "npz", "zarr")
_ENVI_VALUES = ("", ".img", ".dat", ".bil", ".bip", ".bsq", ".raw", ".bin")
# What the formats that are not read are, and what to do about them.
_REFUSED = {
    (".pkl", ".pickle", ".joblib", ".pt"): "a pickle, which could run code. Save it as .npz",
    (".gml", ".graphml", ".gexf", ".dot", ".net"): "a graph in {} format. Save it as an edge list",
    (".rds", ".rda", ".rdata"): "R's {} format. Save it as CSV, Parquet or .h5ad",
    (".sav", ".dta", ".sas7bdat", ".feather", ".arrow", ".orc", ".avro", ".sqlite", ".numbers"): (
        "a table in {} format. Save it as CSV or Parquet"
    ),
    (".tar", ".tgz", ".7z", ".rar"): "a {} archive. Unpack it, and give what it holds",
}


def format_of(location: str) -> str:
    """The format of a file or folder, by its name or else by its first bytes."""
    files, path = locations.filesystem(location)
    with reading(location, "a file"):
        if files.isdir(path):
            return folders.folder_format(location)
        name = _file_format(location)
        if name == "MatrixMarket" and cell_ranger_beside(location):
            return "Cell Ranger"
    with reading(location, name):
        if name == "HDF5":
            from distsparse.io.formats.hdf5 import layout_of

            return layout_of(location)
        if name == "a zip archive":
            with open_file(location) as file, zipfile.ZipFile(file) as archive:
                if not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist()):
                    return "a workbook"
    return name


def _file_format(location: str) -> str:
    with open_file(location) as file:
        head = file.read(4096)
    if not head:
        raise InputError(f"{location} is empty.")
    suffix = suffix_of(location)
    for suffixes, what in _REFUSED.items():
        if suffix in suffixes:
            raise InputError(f"{location} is {what.format(suffix[1:].upper())}.")
    if named := _SUFFIXES.get(suffix):
        return named
    if suffix in _ENVI_VALUES and _envi_headers(location):
        return "ENVI"
    # A long first line is cut at a space, so that it ends on a whole index:value pair.
    head = head.rsplit(b" ", 1)[0] if len(head) == 4096 else head
    signed = (name for signature, name in _SIGNATURES.items() if re.match(signature, head))
    return next(signed, "a text table")


def idx_labels_beside(location: str) -> str | None:
    """The file of labels that MNIST's naming pairs with a file of images, if it exists."""
    sibling = re.sub(r"images([-.])idx3(?=[^/]*$)", r"labels\1idx1", location)
    files, path = locations.filesystem(sibling)
    return sibling if sibling != location and files.exists(path) else None


def cell_ranger_beside(location: str) -> list[str]:
    """A matrix with the barcodes and features that Cell Ranger's naming pairs with it, if any."""
    if not (found := re.fullmatch(r"(.*)matrix\.mtx(\.gz)?", location)):
        return []
    beside = []
    for stems in (["barcodes"], ["features", "genes"]):
        names = (f"{found[1]}{stem}.tsv{packed}" for stem in stems for packed in ("", ".gz"))
        beside.append(next(filter(_exists, names), ""))
    return [location, *beside] if all(beside) else []


def envi_files(location: str) -> list[str]:
    """The file of an ENVI scene's values and its header, given either one."""
    if suffix_of(location) != ".hdr":
        return [location, *_envi_headers(location)]
    names = (location[: -len(".hdr")] + suffix for suffix in _ENVI_VALUES)
    if not (values := next(filter(_exists, names), None)):
        raise InputError(f"{location} is an ENVI header, but its file of values is not beside it.")
    return [values, location]


def _envi_headers(location: str) -> list[str]:
    return _beside(location, ".hdr")


def _beside(location: str, *suffixes: str) -> list[str]:
    """The files that have one of the `suffixes` after this one's, or in its place."""
    stems = dict.fromkeys([location, location[: len(location) - len(suffix_of(location))]])
    return [name for stem in stems for suffix in suffixes if _exists(name := stem + suffix)]


def _exists(location: str) -> bool:
    files, path = locations.filesystem(location)
    return files.exists(path)


def files_read(location: str) -> list[str]:
    """Every file that reading `location` depends on."""
    files, path = locations.filesystem(location)
    if not files.isdir(path):
        if suffix_of(location) in (".tif", ".tiff"):
            return [location, *_beside(location, ".aux.xml", ".msk", ".tfw")]
        if suffix_of(location) in (".hdr", *_ENVI_VALUES):
            return envi_files(location) + list(filter(None, [idx_labels_beside(location)]))
        return cell_ranger_beside(location) or [
            location,
            *filter(None, [idx_labels_beside(location)]),
        ]
    name = format_of(location)
    if name == "zarr":
        return [location + name[len(path) :] for name in sorted(files.find(path))]
    names = list_files(location)
    if name == "images":
        names = folders.image_names(names, lambda name: open_file(f"{location}/{name}")) or names
    return [f"{location}/{name}" for name in names]


def read_location(request: Request) -> Contents:
    name = format_of(request.location)
    if name not in _READERS or (name == "images" and _is_scene(request)):
        raise IsRaster(request.location)
    module, function = _READERS[name].rsplit(".", 1)
    reader = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    with reading(request.location, name):
        return reader(request)


def _is_scene(request: Request) -> bool:
    """One TIFF is a scene where one image would make no sense: to learn from, or for a table."""
    is_for_table = request.like is not None and len(request.like.shape) == 1
    is_tiff = suffix_of(request.location) in (".tif", ".tiff")
    return is_tiff and (request.role in ("train", "cluster") or is_for_table)


def read_label_files(options: ReadOptions) -> list[LabelFile]:
    return [_read_label_file(each, options) for each in options.labels]


def _read_label_file(source: Any, options: ReadOptions) -> LabelFile:
    from distsparse.io.formats.label_files import read_labels

    if not isinstance(source, str):
        if np.ndim(source) > 1:
            raise IsRaster("`labels`")
        return LabelFile("`labels`", np.asarray(source))
    name = format_of(location := locations.absolute(source))
    if name in _MAP_FORMATS:
        raise IsRaster(location)
    with reading(location, name):
        return read_labels(Request(location, replace(options, labels=())), name)
