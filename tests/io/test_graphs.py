import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xarray as xr

from distsparse import InputError, ReadOptions
from distsparse.io.graphs import is_graph, open_graph, open_vertices
from tests.io.opening import ids, labels, opened, refusal

EDGES = pd.DataFrame(
    {"source": [0, 1, 2, 3, 0], "target": [1, 2, 0, 4, 4], "weight": [1, 2.5, 3, 4, 0.5]}
)
ONE_WAY = scipy.sparse.coo_array((EDGES.weight, (EDGES.source, EDGES.target)), shape=(5, 5))
ADJACENCY = (ONE_WAY + ONE_WAY.T).toarray()


def given(source, ids=5, **options):
    """The graph on samples with these ids, or on so many without any."""
    data = xr.DataArray(
        np.zeros((ids if isinstance(ids, int) else len(ids), 1)), dims=("sample", "f")
    )
    data = data if isinstance(ids, int) else data.assign_coords(sample=ids)
    return open_graph(source, opened(data, "data"), ReadOptions(**options))


def read_graph(source, ids=5, **options):
    return given(source, ids, **options).adjacency()


def parts(path, suffix):
    path.mkdir()
    for number, part in enumerate((EDGES[:2], EDGES[2:])):
        getattr(part, f"to_{suffix}")(path / f"{number}.{suffix}", index=False)


WRITERS = {
    "a.mtx": lambda path: scipy.io.mmwrite(path, ONE_WAY + ONE_WAY.T, symmetry="symmetric"),
    "a.npz": lambda path: scipy.sparse.save_npz(path, ONE_WAY.tocsr()),
    "edges.npz": lambda path: np.savez(path, edges=EDGES.to_numpy()),
    "a.csv": lambda path: EDGES[["weight", "target", "source"]].to_csv(path, index=False),
    "a.txt": lambda path: path.write_text(
        "# From To\n" + EDGES.to_csv(sep=" ", header=False, index=False)
    ),
    "repeats.csv": lambda path: pd.concat([EDGES, EDGES]).to_csv(path, index=False),
    "csv_parts": lambda path: parts(path, "csv"),
    "parquet_parts": lambda path: parts(path, "parquet"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_symmetric_graph(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(read_graph(tmp_path / name).toarray(), ADJACENCY)
    by_parts = np.zeros((5, 5))
    graph = pickle.loads(pickle.dumps(given(tmp_path / name).shared(str(tmp_path / "work"))))
    for rank in range(3):
        for rows, columns, weights in graph.edges(rank, 3):
            by_parts[rows, columns] = by_parts[columns, rows] = weights
    np.testing.assert_array_equal(by_parts, ADJACENCY)


def test_a_directed_graph_is_symmetrised_and_says_so(caplog):
    caplog.set_level("INFO", "distsparse")
    read_graph(ADJACENCY)
    assert "symmetrised" not in caplog.text
    read_graph(ONE_WAY)
    assert "symmetrised" in caplog.text


def test_vertices_are_matched_to_the_samples_ids(tmp_path):
    (tmp_path / "a.csv").write_text("from,to\nann,007\n007,7\n")
    graph = read_graph(tmp_path / "a.csv", np.array(["7", "alone", "ann", "007"]))
    assert np.argwhere(np.triu(graph.toarray())).tolist() == [[0, 3], [2, 3]]
    with pytest.raises(InputError, match="no samples: 'ann'"):
        read_graph(tmp_path / "a.csv", np.array(["7", "007"]))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "0 1 1\n1 2 -2\n", "from '1' to '2' the weight -2"),
        ("a.txt", "0 1\n1 2\n2 3\n3", "line 4"),
        ("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 1\n", "square"),
        ("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 2\n", "Truncated"),
    ],
)
def test_bad_graphs_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_graph(tmp_path / name)


@pytest.mark.parametrize(("first", "last"), [(0, 4), (1, 5)])
def test_a_matrix_takes_labels_numbered_from_0_or_1(tmp_path, first, last):
    WRITERS["a.mtx"](tmp_path / "a.mtx")
    (tmp_path / "labels.csv").write_text(f"node,club\n{last},b\n{first},a\n")
    assert is_graph(tmp_path / "a.mtx")
    assert not is_graph(tmp_path / "labels.csv")
    dataset, _ = open_vertices(tmp_path / "a.mtx", ReadOptions(labels=tmp_path / "labels.csv"))
    assert labels(dataset) == ["a", None, None, None, "b"]
    assert ids(dataset) == list(range(first, last + 1))


def test_the_karate_club(data_folder):
    graph = read_graph(data_folder / "formats/karate.mtx", 34)
    assert (graph.shape, graph.nnz, graph.sum(axis=0).max()) == ((34, 34), 156, 17)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_all_parts_count_the_samples_alike(tmp_path, first, form):
    for number, part in enumerate((EDGES[1:2], EDGES[:1], EDGES[2:])):
        shifted = part.assign(source=part.source + first, target=part.target + first)
        getattr(shifted, f"to_{form}")(tmp_path / f"{number}.{form}", index=False)
    np.testing.assert_array_equal(read_graph(tmp_path).toarray(), ADJACENCY)


def test_edges_that_could_count_from_0_or_from_1_are_asked_about(tmp_path):
    (tmp_path / "a.csv").write_text("source,target\n1,2\n")
    with pytest.raises(InputError, match="`numbered_from=1`"):
        read_graph(tmp_path / "a.csv")
    for first in (0, 1):
        assert read_graph(tmp_path / "a.csv", numbered_from=first)[1 - first, 2 - first] == 1


def test_an_edge_list_is_not_clustered_as_samples(tmp_path):
    lines = "".join(f"{i}\t{j}\n" for i in range(8) for j in range(i))
    (tmp_path / "teams.txt").write_text("0 a\n7 b\n")
    (tmp_path / "a.txt").write_text("# Nodes: 8 Edges: 28\n" + lines)
    (tmp_path / "b.txt").write_text(lines)
    assert is_graph(tmp_path / "a.txt")
    assert not is_graph(tmp_path / "b.txt")
    options = {"role": "cluster", "labels": tmp_path / "teams.txt"}
    assert "could be a graph's edges" in refusal(tmp_path / "b.txt", **options)
    assert len(ids(opened(tmp_path / "b.txt", samples_in="rows", **options))) == 28
