"""For each format: its usual library, a writer of labelled rows, and that library's bare reader."""

import h5py
import numpy as np
import openpyxl
import pandas as pd
import xarray as xr
from PIL import Image
from scipy import io, sparse
from scipy.io import arff
from sklearn import datasets


def frame(X, labels):
    return pd.DataFrame(X.round(6)).add_prefix("x").assign(label=labels)


def saving(name, save):
    def write(folder, X, labels):
        save(str(folder / name), X, labels)
        return folder / name

    return write


def save_workbook(path, X, labels):
    book, rows = openpyxl.Workbook(write_only=True), frame(X[:, :8], labels)
    sheet = book.create_sheet()
    for row in [list(rows), *rows.itertuples(index=False)]:
        sheet.append(row)
    book.save(path)


def save_arff(path, X, labels):
    lines = [f"@attribute x{column} numeric" for column in range(X.shape[1])]
    lines += [f"@attribute class {{{','.join(map(str, np.unique(labels)))}}}", "@data"]
    header = "\n".join(["@relation rows", *lines])
    np.savetxt(path, np.column_stack([X, labels]), "%.6g", ",", header=header, comments="")


def save_idx(path, X, _):
    with open(path, "wb") as file:  # noqa: PTH123
        file.write(np.array([0x803, len(X), 8, 8], ">u4").tobytes() + grey(X).tobytes())


def save_h5ad(path, X, _):
    with h5py.File(path, "w") as file:
        file["X"] = X
        for table, count in zip(("obs", "var"), X.shape, strict=True):
            file[f"{table}/_index"] = [f"{table}{number}" for number in range(count)]
            file[table].attrs["_index"] = "_index"


def read_h5ad(path):
    with h5py.File(path) as file:
        return file["X"][:], file["obs/_index"].asstr()[:]


def save_zarr(path, X, labels):
    data = xr.Dataset({"data": (("sample", "feature"), X), "label": ("sample", labels)})
    data.to_zarr(path, consolidated=False)


def write_images(folder, X, labels):
    for number, (image, label) in enumerate(zip(grey(X), labels, strict=True)):
        (folder / str(label)).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{label}/{number}.png")
    return folder


def read_images(folder):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(folder.glob("*/*"))])


def grey(X):
    return (100 * X + 128).astype(np.uint8).reshape(-1, 8, 8)


FORMATS = {
    "CSV": ("pandas", saving("a.csv", lambda p, *d: frame(*d).to_csv(p, index=False)), pd.read_csv),
    "xlsx": (
        "pandas",
        saving("a.xlsx", save_workbook),
        lambda p: pd.read_excel(p, engine="calamine"),
    ),
    "Parquet": (
        "pandas",
        saving("a.parquet", lambda p, *d: frame(*d).to_parquet(p)),
        pd.read_parquet,
    ),
    "npz": (
        "NumPy",
        saving("a.npz", lambda p, X, y: np.savez(p, X=X, y=y)),
        lambda p: dict(np.load(p)),
    ),
    "IDX": ("NumPy", saving("images-idx3-ubyte", save_idx), lambda p: np.fromfile(p, np.uint8)),
    "zarr": (
        "xarray",
        saving("a.zarr", save_zarr),
        lambda p: xr.load_dataset(p, consolidated=False),
    ),
    "MATLAB": (
        "SciPy",
        saving("a.mat", lambda p, X, y: io.savemat(p, {"X": X, "y": y})),
        io.loadmat,
    ),
    "ARFF": ("SciPy", saving("a.arff", save_arff), arff.loadarff),
    "libsvm": (
        "scikit-learn",
        saving("a.svm", lambda p, X, y: datasets.dump_svmlight_file(X, y, p, zero_based=False)),
        datasets.load_svmlight_file,
    ),
    "h5ad": ("h5py", saving("a.h5ad", save_h5ad), read_h5ad),
    "MatrixMarket": (
        "SciPy",
        saving("a.mtx", lambda p, X, _: io.mmwrite(p, sparse.coo_array(X))),
        io.mmread,
    ),
    "PNG": ("Pillow", write_images, read_images),
}
