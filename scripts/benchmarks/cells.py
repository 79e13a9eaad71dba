"""Both jobs on raw counts in AnnData files. Usage: cells.py [half] [batches]

DISTSPARSE_DATA names the folder of data sets. All figures are accuracies in percent. The peer is
logistic regression on 50 principal components of the log-normalised genes in common.
"""

import os
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import distsparse

DRAWS = range(3)


def load(name):
    with np.load(Path(os.environ["DISTSPARSE_DATA"], f"{name}.npz")) as arrays:
        return dict(arrays)


def write_cells(path, data, rows, genes, labelled):
    matrix, text = sparse.csr_array(data["counts"][rows][:, genes]), h5py.string_dtype()
    with h5py.File(path, "w") as root:
        for part in ("data", "indices", "indptr"):
            root[f"X/{part}"] = getattr(matrix, part)
        root["X"].attrs.update({"encoding-type": "csr_matrix", "shape": matrix.shape})
        for table, index in (("obs", data["cells"][rows]), ("var", data["genes"][genes])):
            root[f"{table}/_index"], root[table].attrs["_index"] = index.astype(text), "_index"
        if labelled:
            root["obs/cell_type"] = data["labels"][rows].astype(text)
    return path


def logistic(data, known, genes):
    counts = data["counts"][:, genes]
    logged = np.log1p(1e4 * (counts / counts.sum(axis=1, keepdims=True)))
    model = make_pipeline(PCA(50, random_state=0), LogisticRegression(max_iter=1000))
    return model.fit(logged[known], data["labels"][known]).predict(logged[~known])


def accuracies(data, known, genes):
    """With the `known` cells as the reference, and only these `genes` in the others' file."""
    with tempfile.TemporaryDirectory() as folder:
        reference = write_cells(f"{folder}/reference.h5ad", data, known, slice(None), True)
        new = write_cells(f"{folder}/new.h5ad", data, ~known, genes, False)
        classified = distsparse.classify(reference, new, f"{folder}/classified.zarr")
        clustered = distsparse.cluster([reference, new], f"{folder}/clustered.zarr")
        answers = {
            "classify": classified["label"].to_numpy(),
            "cluster": clustered["label"].to_numpy()[known.sum() :],
            "logistic": logistic(data, known, genes),
        }
    return {name: 100 * np.mean(each == data["labels"][~known]) for name, each in answers.items()}


def half():
    """pbmc3k, with a random half labelled."""
    data = load("pbmc3k")
    for seed in DRAWS:
        known = np.random.default_rng(seed).permutation(len(data["labels"])) % 2 == 0
        yield f"draw {seed}", accuracies(data, known, slice(None))


def batches():
    """pbmc_3chem, with each batch labelled in turn. The others lack a tenth of the genes."""
    data = load("pbmc_3chem")
    n_genes = len(data["genes"])
    for seed, batch in enumerate(np.unique(data["batch"])):
        genes = np.random.default_rng(seed).permutation(n_genes)[n_genes // 10 :]
        yield f"{batch} labelled", accuracies(data, data["batch"] == batch, genes)


if __name__ == "__main__":
    for section in (half, batches):
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            table = pd.DataFrame(dict(section())).T
            table.loc["mean"] = table.mean()
            print(section.__doc__, table.round(1).to_string(), sep="\n", end="\n\n", flush=True)
