"""MATLAB files: SciPy reads versions up to 7, and version 7.3 is HDF5 with its axes reversed."""

import numpy as np

from distsparse.io.contents import Contents, Data, Request
from distsparse.io.files import open_file
from distsparse.io.formats.containers import (
    Container,
    checked_sparse,
    read_container,
    samples_first,
)
from distsparse.io.limits import check_sparse_shape, check_unpacked
from distsparse.io.names import quoted
from distsparse.samples.rows import read_csr_rows
from distsparse.samples.types import Block


def read_matlab(request: Request) -> Contents:
    contents = _read_hdf5(request) if is_hdf5(request.location) else _read_classic(request)
    contents.pixel_order = "columns"
    # MATLAB's numbers are doubles unless their author took care.
    labels = contents.labels
    if labels is not None and labels.dtype.kind == "f" and not (np.nan_to_num(labels) % 1).any():
        contents.labeled = ~np.isnan(labels)
        contents.labels = np.nan_to_num(labels).astype(np.int64)
    return contents


def is_hdf5(location: str) -> bool:
    with open_file(location) as file:
        return file.read(10).startswith((b"MATLAB 7.3", b"\x89HDF"))


def _read_classic(request: Request) -> Contents:
    from scipy.io import loadmat, whosmat

    with open_file(request.location) as file:
        variables = {name: (shape, kind) for name, shape, kind in whosmat(file)}

        def load(name: str) -> Block:
            shape, kind = variables[name]
            if kind != "sparse":
                dtype = {"double": float, "single": np.float32}.get(kind, np.uint8)
                check_unpacked(f"{request.location}, array {quoted(name)},", shape, dtype)
            values = loadmat(file, variable_names=[name], spmatrix=False)[name]
            if kind == "sparse":
                return checked_sparse(values, request.location)
            if kind == "cell":
                cells = [cell.item() if cell.size == 1 else "" for cell in values.flat]
                return np.array(cells, dtype=object)
            return values

        def open_samples(name: str, samples_last: bool) -> Data:
            return samples_first(load(name), samples_last)

        shapes = {name: shape for name, (shape, kind) in variables.items() if kind != "struct"}
        return read_container(Container("MATLAB", shapes, load, open_samples), request)


def _read_hdf5(request: Request) -> Contents:
    import h5py

    from distsparse.io.formats.hdf5 import Hdf5Rows, open_hdf5, stored_array

    location = request.location
    with open_hdf5(location) as root:
        shapes: dict[str, tuple[int, ...]] = {}
        for name, item in root.items():
            if "MATLAB_sparse" in item.attrs:
                shapes[name] = (int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1)
            elif isinstance(item, h5py.Dataset):
                shapes[name] = item.shape[::-1]
                if (
                    item.attrs.get("MATLAB_class") == b"char"
                ):  # A text in each row, or one of letters.
                    shapes[name] = (next((size for size in shapes[name] if size > 1), 1),)

        def cell(reference: h5py.Reference) -> object:
            item = root[reference]
            if item.attrs.get("MATLAB_empty"):
                return ""
            is_text = item.attrs.get("MATLAB_class") == b"char"
            return item[()].astype("<u2").tobytes().decode("utf-16-le") if is_text else item[0, 0]

        def load(name: str) -> np.ndarray:
            array = stored_array(root, name, location)
            if h5py.check_dtype(ref=array.dtype):
                return np.array([cell(reference) for reference in array[()].flat], dtype=object)
            if array.attrs.get("MATLAB_class") == b"char":
                rows = array[()].T.astype("<u2").reshape(*shapes[name], -1)
                return np.array([row.tobytes().decode("utf-16-le").strip("\0 ") for row in rows])
            return array[()].T

        def open_samples(name: str, samples_last: bool) -> Data:
            if isinstance(root[name], h5py.Group):
                parts = [stored_array(root[name], part, location) for part in ("data", "ir", "jc")]
                check_unpacked(location, parts[0].shape, np.complex128)
                check_sparse_shape(location, shapes[name], parts[0].size)
                n_rows, n_columns = shapes[name]
                return samples_first(read_csr_rows(parts, 0, n_columns, n_rows), not samples_last)
            axes = np.roll(np.arange(len(shapes[name]))[::-1], int(samples_last))
            return Hdf5Rows(location, stored_array(root, name, location), tuple(axes.tolist()))

        return read_container(Container("MATLAB 7.3", shapes, load, open_samples), request)
