"""Counts of three cell types, as AnnData files and as what is used of the object."""

from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import zarr
from scipy import sparse

GENES = np.array([f"G{number}" for number in range(150)])
TYPES = np.array(["B", "NK", "T"] * 20)
_RATES = np.random.default_rng(0).gamma(0.5, 2, (3, len(GENES)))


def counts(seed, depth=1):
    return np.random.default_rng(seed).poisson(depth * np.tile(_RATES, (20, 1)))


def made_cells(seed, depth=1, genes=slice(None), labelled=True, prefix=None):
    names = [f"{prefix or f'c{seed}'}-{number}" for number in range(len(TYPES))]
    columns = {"cell_type": TYPES} if labelled else {"donor": ["x", "y"] * 30}
    return SimpleNamespace(
        X=sparse.csr_array(counts(seed, depth)[:, genes].astype("f4")),
        obs=pd.DataFrame(columns, names, dtype="category"),
        var_names=pd.Index(GENES[genes]),
        layers={},
        obsm={},
        obsp={},
        raw=None,
    )


def write_cells(path, cells):
    if path.suffix == ".zarr":
        _store(zarr.open_group(path, mode="w"), cells, "T")
    else:
        with h5py.File(path, "w") as root:
            _store(root, cells, "S")
    return path


def _store(root, cells, text):
    for key, matrix in {"X": cells.X, **{f"obsp/{k}": m for k, m in cells.obsp.items()}}.items():
        root.create_group(key).attrs.update({"encoding-type": "csr_matrix", "shape": matrix.shape})
        for part in ("data", "indices", "indptr"):
            root[f"{key}/{part}"] = getattr(matrix, part)
    for table, index in (("obs", cells.obs.index), ("var", cells.var_names)):
        root.create_group(table).attrs["_index"] = "_index"
        root[f"{table}/_index"] = np.array(index.tolist(), text)
    root["obs"].attrs["column-order"] = list(cells.obs)
    for name, column in cells.obs.items():
        root[f"obs/{name}/codes"] = column.cat.codes.to_numpy()
        root[f"obs/{name}/categories"] = np.array(column.cat.categories.tolist(), text)
