"""One reader per format, and the choice among them. A reader is imported when it is needed."""

import importlib
import re
from dataclasses import replace

from distsparse.errors import InputError
from distsparse.io.contents import Contents, LabelFile, Request
from distsparse.io.files import list_files, open_file, reading, suffix_of
from distsparse.io.options import ReadOptions
from distsparse.stores import locations

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pbm", ".pnm", ".tif", ".tiff"),
    *(".bmp", ".gif", ".webp"),
)

# Each format's name in messages, and its reader as "module.function".
_READERS = {
    "npz": "numpy_files.read_npz",
    "npy": "numpy_files.read_npy",
    "IDX": "numpy_files.read_idx",
    "zarr": "zarr_stores.read_zarr",
    "MATLAB": "matlab.read_matlab",
    "HDF5": "hdf5.read_hdf5",
    "AnnData": "anndata.read_anndata",
    "images": "images.read_images",
    "Parquet": "tabular.parquet.read_parquet",
    "libsvm": "sparse_text.read_libsvm",
    "MatrixMarket": "sparse_text.read_matrix_market",
    "ARFF": "tabular.sheets.read_arff",
    "a workbook": "tabular.sheets.read_workbook",
    "a text table": "tabular.sheets.read_text",
}
_SUFFIXES = {
    **dict.fromkeys(IMAGE_SUFFIXES, "images"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "a workbook"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys((".h5", ".hdf5"), "HDF5"),
    **dict.fromkeys((".svm", ".libsvm", ".svmlight"), "libsvm"),
    ".npz": "npz",
    ".npy": "npy",
    ".mat": "MATLAB",
    ".h5ad": "AnnData",
    ".arff": "ARFF",
    ".mtx": "MatrixMarket",
}
_SIGNATURES = {
    rb"\x93NUMPY": "npy",
    rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x05]": "IDX",
    rb"PAR1": "Parquet",
    rb"MATLAB \d\.\d MAT": "MATLAB",
    rb"\x89HDF": "HDF5",
    rb"%%MatrixMarket": "MatrixMarket",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook",
    rb"(#.*\n|[-+.\d]+ *\r?\n)*[-+.\deE]+([ \t]+(qid|\d+):[-+.\deE]+)+\s*(#|\n|$)": "libsvm",
}
_ZARR_ROOTS = {"zarr.json", ".zgroup", ".zarray"}


def format_of(location: str) -> str:
    """The format of a file or folder, by its name or else by its first bytes."""
    files, path = locations.filesystem(location)
    with reading(location, "a file"):
        if files.isdir(path):
            return _folder_format(location)
        with open_file(location) as file:
            head = file.read(4096)
    if not head:
        raise InputError(f"{location} is empty.")
    if suffix_of(location) in (".pkl", ".pickle", ".joblib", ".pt"):
        raise InputError(f"{location} is a pickle, which could run code. Save it as .npz.")
    if named := _SUFFIXES.get(suffix_of(location)):
        return named
    # A long first line is cut at a space, so that it ends on a whole index:value pair.
    head = head.rsplit(b" ", 1)[0] if len(head) == 4096 else head
    signed = (name for signature, name in _SIGNATURES.items() if re.match(signature, head))
    return next(signed, "a text table")


def _folder_format(folder: str) -> str:
    if _ZARR_ROOTS.intersection(locations.list_names(folder)):
        return "zarr"
    # A README or a stray picture does not decide: parts lie at the top or in key=value folders.
    names = locations.list_names(folder)
    if any("=" in name or _SUFFIXES.get(suffix_of(name)) == "Parquet" for name in names):
        return "Parquet" if parquet_parts(folder) else "images"
    return "images"


def parquet_parts(folder: str) -> list[str]:
    names = list_files(folder)
    return [f"{folder}/{name}" for name in names if _SUFFIXES.get(suffix_of(name)) == "Parquet"]


def idx_labels_beside(location: str) -> str | None:
    """The file of labels that MNIST's naming pairs with a file of images, if it exists."""
    sibling = re.sub(r"images([-.])idx3(?=[^/]*$)", r"labels\1idx1", location)
    files, path = locations.filesystem(sibling)
    return sibling if sibling != location and files.exists(path) else None


def files_read(location: str) -> list[str]:
    """Every file that reading `location` depends on."""
    files, path = locations.filesystem(location)
    if not files.isdir(path):
        return [location, *filter(None, [idx_labels_beside(location)])]
    if _ZARR_ROOTS.intersection(locations.list_names(location)):
        return [location + name[len(path) :] for name in sorted(files.find(path))]
    names = list_files(location)
    images = [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]
    chosen = images if images and _folder_format(location) == "images" else names
    return [f"{location}/{name}" for name in chosen]


def read_location(request: Request) -> Contents:
    name = format_of(request.location)
    module, function = _READERS[name].rsplit(".", 1)
    reader = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    with reading(request.location, name):
        return reader(request)


def read_label_file(options: ReadOptions) -> LabelFile | None:
    if options.labels is None:
        return None
    from distsparse.io.formats.label_files import read_labels

    location = locations.absolute(options.labels)
    name = format_of(location)
    with reading(location, name):
        return read_labels(Request(location, replace(options, labels=None)), name)
