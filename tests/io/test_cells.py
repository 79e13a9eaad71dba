import gzip
import io
import pickle
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import zarr

from distsparse import InputError, ReadOptions
from distsparse.io.datasets import shared_layout
from distsparse.io.fingerprints import fingerprint
from distsparse.io.samples import is_sparse, rows_source
from tests.io.opening import ids, labels, opened, refusal, values

COUNTS = np.random.default_rng(0).poisson(1, (12, 8))
CELLS, GENES = [f"AC{i}-1" for i in range(12)], [f"G{i}" for i in range(8)]
TYPES = ["B", "T", None] * 4
EMBEDDING = pd.DataFrame({"u": np.arange(12.0), "v": -np.arange(12.0)})


def in_memory(genes=range(8), sparse=True):
    """What is used of an AnnData object."""
    counts = COUNTS[:, list(genes)]
    return SimpleNamespace(
        X=scipy.sparse.csc_matrix(counts) if sparse else counts,
        obs=pd.DataFrame({"n": 1, "cell_type": pd.Categorical(TYPES)}, index=CELLS),
        var_names=pd.Index([GENES[gene] for gene in genes]),
        layers={},
        obsm={"map": EMBEDDING},
        raw=None,
    )


def stored(root, text):
    matrix = scipy.sparse.csr_array(COUNTS)
    for name in ("X", "obs", "var", "obsm", "obsm/map", "obs/cell_type"):
        root.create_group(name)
    root["X"].attrs.update({"encoding-type": "csr_matrix", "shape": COUNTS.shape})
    root["X/data"], root["X/indices"], root["X/indptr"] = matrix.data, matrix.indices, matrix.indptr
    for table, index in (("obs", CELLS), ("var", GENES), ("obsm/map", CELLS)):
        root[f"{table}/_index"], root[table].attrs["_index"] = np.array(index, text), "_index"
    root["obs/cell_type/categories"] = np.array(["B", "T"], text)
    root["obs/cell_type/codes"] = np.array([0, 1, -1] * 4)
    root["obsm/map/u"], root["obsm/map/v"] = EMBEDDING.to_numpy().T


@pytest.fixture(params=["h5ad", "zarr", "object"])
def anndata(request, tmp_path):
    path = tmp_path / f"cells.{request.param}"
    if request.param == "h5ad":
        with h5py.File(path, "w") as root:
            stored(root, "S")
    elif request.param == "zarr":
        stored(zarr.open_group(path, mode="w"), "T")
    return in_memory() if request.param == "object" else path


def test_anndata_is_the_same_in_every_form(anndata):
    dataset = opened(anndata)
    assert (ids(dataset), labels(dataset), list(dataset["feature"])) == (CELLS, TYPES, GENES)
    assert is_sparse(dataset)
    rows = pickle.loads(pickle.dumps(rows_source(dataset)))
    np.testing.assert_array_equal(rows[3:7].toarray(), COUNTS[3:7])


def test_an_embedding_that_is_a_frame(anndata):
    dataset = opened(anndata, features="map")
    np.testing.assert_array_equal(values(dataset), EMBEDDING)
    assert list(dataset["feature"]) == ["u", "v"]


def test_genes_can_be_ignored(anndata):
    np.testing.assert_array_equal(values(opened(anndata, ignore_columns="G0,G7")), COUNTS[:, 1:7])
    assert "no feature 'G9' for `ignore_columns`" in refusal(anndata, ignore_columns="G9")


@pytest.mark.parametrize("sparse", [True, False])
def test_genes_that_the_queries_lack_are_zero_unless_they_are_most(caplog, sparse):
    caplog.set_level("INFO", "distsparse")
    train = opened(in_memory())
    queries = opened(in_memory([7, 6, 5, 4, 2, 1], sparse), "queries", train)
    np.testing.assert_array_equal(values(queries), COUNTS * [0, 1, 1, 0, 1, 1, 1, 1])
    assert "Has 6 of the training data's 8" in caplog.text
    assert "only 3 of the training data's 8" in refusal(in_memory(range(3)), "queries", train)


def test_both_sides_can_be_brought_to_the_genes_in_common():
    train, queries = in_memory(range(7)), in_memory([7, 5, 4, 2, 1])
    like = shared_layout(opened(train), [queries], ReadOptions())
    for dataset in (opened(train, like=like), opened(queries, "queries", like)):
        np.testing.assert_array_equal(values(dataset), COUNTS[:, [1, 2, 4, 5]])
        assert labels(dataset) == TYPES
    with pytest.raises(InputError, match="only 1 of"):
        shared_layout(opened(train), [in_memory([0, 7])], ReadOptions())


@pytest.mark.parametrize("name", ["counts", "counts/a_matrix.mtx.gz", "counts.h5"])
def test_cell_rangers_cells_are_the_samples(tmp_path, name):
    matrix = scipy.sparse.csc_array(COUNTS.T)
    kinds = ["Gene Expression"] * 7 + ["Antibody Capture"]
    scipy.io.mmwrite(text := io.BytesIO(), matrix)
    features = "".join(f"E{g}\t{g}\t{kind}\n" for g, kind in zip(GENES, kinds, strict=True))
    (tmp_path / "counts").mkdir()
    files = {
        "matrix.mtx": text.getvalue().decode(),
        "barcodes.tsv": "\n".join(CELLS),
        "features.tsv": features,
    }
    for file, content in files.items():
        (tmp_path / f"counts/a_{file}.gz").write_bytes(gzip.compress(content.encode()))
    with h5py.File(tmp_path / "counts.h5", "w") as root:
        for part in ("data", "indices", "indptr", "shape"):
            root[f"matrix/{part}"] = getattr(matrix, part)
        root["matrix/barcodes"], root["matrix/features/name"] = CELLS, GENES
        root["matrix/features/feature_type"] = kinds

    dataset = opened(tmp_path / name, "data")
    np.testing.assert_array_equal(values(dataset), COUNTS[:, :7])
    assert (ids(dataset), list(dataset["feature"])) == (CELLS, GENES[:7])
    if name != "counts.h5":
        before = fingerprint(tmp_path / name)
        (tmp_path / "counts/a_barcodes.tsv.gz").write_bytes(gzip.compress(b"one\n"))
        assert fingerprint(tmp_path / name) != before
        assert "has 1 barcode and 8 features" in refusal(tmp_path / name, "data")
