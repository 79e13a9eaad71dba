"""AnnData files through both jobs, and back into a copy."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse

from distsparse import InputError, classify, cluster, export, open_cube, open_dataset, write_report
from distsparse.cli.app import main
from distsparse.io.graphs import open_graph
from tests.io.made_cells import TYPES, made_cells, write_cells
from tests.io.opening import labels, opened, values


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cells(Path("old.h5ad"), made_cells(0, prefix="c"))
    new = made_cells(1, depth=30, genes=slice(None, 14, -1), labelled=False, prefix="c")
    write_cells(Path("new.h5ad"), new)
    write_cells(Path("new.zarr"), new)


def test_classify_fits_on_the_common_genes_and_answers_another_depth(caplog):
    caplog.set_level("INFO", "distsparse")
    cube = classify("old.h5ad", "new.h5ad", "out.zarr")
    assert "135 of the 150 genes in common" in caplog.text
    assert "taken as zero" not in caplog.text
    assert_array_equal(cube["label"], TYPES)


def test_several_inputs_are_one_clustering():
    assert main(["cluster", "new.h5ad", "old.h5ad", "-o", "out.zarr"]) == 0
    export("out.zarr", "out.csv")
    table = pd.read_csv("out.csv")
    assert table["label"].tolist() == TYPES.tolist() * 2
    assert table["input"].tolist() == ["new.h5ad"] * 60 + ["old.h5ad"] * 60
    assert table["sample"][[0, 60]].tolist() == ["new.h5ad:c-0", "old.h5ad:c-0"]
    write_report("out.zarr", "out.html")
    assert "Map of the samples" in Path("out.html").read_text()

    assert export("out.zarr", "copy.h5ad") == 60
    assert labels(opened("copy.h5ad", "data", label_column="distsparse_label")) == TYPES.tolist()
    assert "label" not in opened("copy.h5ad", "data", label_column="distsparse_given_label")
    assert main(["export", "out.zarr", "-o", "copy.h5ad", "--copy-of", "old.h5ad"]) == 0
    assert labels(opened("copy.h5ad", label_column="distsparse_given_label")) == TYPES.tolist()
    with pytest.raises(InputError, match=r"Choose among 'new\.h5ad', 'old\.h5ad'"):
        export("out.zarr", "copy.h5ad", copy_of="other.h5ad")

    write_cells(Path("old.h5ad"), made_cells(2))
    with pytest.raises(InputError, match=r"changed input \(data_2\)"):
        cluster(["new.h5ad", "old.h5ad"], "out.zarr")


@pytest.mark.parametrize("queries", ["new.h5ad", "new.zarr"])
def test_a_copy_gains_the_answers_and_loses_nothing(queries):
    with h5py.File("new.h5ad", "r+") as root:
        root["uns/note"] = "kept"
    zarr.open_group("new.zarr").create_array("uns/note", shape=(), dtype=str)[()] = "kept"
    before = Path("new.h5ad").read_bytes()
    cube = classify("old.h5ad", queries, "out.zarr", method="nn", unit_check=False)
    export("out.zarr", "copy.h5ad")
    assert Path("new.h5ad").read_bytes() == before
    copy = opened("copy.h5ad", label_column="donor")
    assert_array_equal(values(copy), values(open_dataset(queries)))
    assert labels(copy) == ["x", "y"] * 30
    with h5py.File("copy.h5ad") as root:
        assert root["uns/note"][()] == b"kept"
        assert_array_equal(root["obs/distsparse_confidence"], cube["confidence"])

    classify("old.h5ad", "copy.h5ad", "again.zarr", method="nn", unit_check=False)
    export("again.zarr", "second.h5ad")
    for column in ("distsparse_label", "distsparse2_label"):
        assert labels(opened("second.h5ad", "data", label_column=column)) == [*cube["label"].values]


def test_a_copy_replaces_no_input_and_needs_the_one_that_was_read():
    classify("old.h5ad", "new.h5ad", "out.zarr", method="nn", unit_check=False)
    Path("mine.h5ad").write_text("mine")
    with pytest.raises(InputError, match="was edited or was not written"):
        export("out.zarr", "mine.h5ad")
    with pytest.raises(InputError, match=r"new\.h5ad"):
        export("out.zarr", "new.h5ad", overwrite=True)
    write_cells(Path("new.h5ad"), made_cells(3))
    with pytest.raises(InputError, match="has changed"):
        export("out.zarr", "copy.h5ad")
    Path("new.h5ad").unlink()
    with pytest.raises(InputError, match="does not exist"):
        export("out.zarr", "copy.h5ad")
    np.save("plain.npy", made_cells(1).X.toarray())
    classify("old.h5ad", "plain.npy", "plain.zarr", method="nn")
    with pytest.raises(InputError, match="is no AnnData"):
        export("plain.zarr", "copy.h5ad")
    assert not list(Path().glob("*copy*"))


@pytest.mark.parametrize("form", [".h5ad", ".zarr", None])
def test_an_anndatas_neighbours_are_matched_by_cell(form):
    chain = sparse.csr_array(sparse.diags_array(np.arange(1.0, 58), offsets=3))
    cells = made_cells(0, prefix="c")
    cells.obs, cells.obsp = cells.obs[::-1], {"connectivities": chain, "distances": 2 * chain}
    source = write_cells(Path(f"graph{form}"), cells) if form else cells
    found = open_graph(source, opened("old.h5ad")).adjacency()
    assert_array_equal(found.toarray(), (chain + chain.T).toarray()[::-1, ::-1])


def test_cluster_takes_its_inputs_own_neighbours():
    with pytest.raises(InputError, match="has no neighbours"):
        cluster("old.h5ad", "out.zarr", graph="old.h5ad")
    cells = made_cells(0)
    cells.obs.iloc[3:] = np.nan
    cells.obsp["connectivities"] = sparse.eye_array(60, k=3, format="csr")
    write_cells(Path("cells.h5ad"), cells)
    assert main(["cluster", "cells.h5ad", "--graph", "cells.h5ad", "-o", "out.zarr"]) == 0
    assert_array_equal(open_cube("out.zarr")["label"], TYPES)


@pytest.mark.parametrize("new", ["new.zarr", made_cells(1, depth=30, labelled=False)])
def test_workers_take_their_shares_of_several_inputs(client, new):
    cube = cluster(["old.h5ad", new], "out.zarr", client=client, partitions=2)
    assert_array_equal(cube["label"], np.tile(TYPES, 2))
