"""The graph that an AnnData holds of its cells, as scanpy's `pp.neighbors` leaves it in `obsp`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from distsparse.errors import InputError
from distsparse.io.formats.cells.anndata import StoredFrame, open_anndata, sparse_parts
from distsparse.io.formats.edge_lists import Edges, matrix_edges
from distsparse.io.labels import as_texts
from distsparse.io.limits import check_unpacked
from distsparse.io.names import listed
from distsparse.samples.rows import read_csr_rows

if TYPE_CHECKING:
    from anndata import AnnData

_KEY = "connectivities"


def neighbor_edges(source: str | AnnData, ids: np.ndarray, place: str) -> Edges:
    """The edges among the samples with these `ids`: by name if any is a cell's, else in order."""
    if isinstance(source, str):
        with open_anndata(source) as (root, get_array):
            key = _graph_key(root.get("obsp", ()), place)
            stored, cells = root["obsp"][key], StoredFrame(root["obs"], get_array, place).index()
            if hasattr(stored, "dtype"):
                check_unpacked(place, stored.shape, np.float64)
                matrix = get_array(root["obsp"], key)[...]
            else:  # Compressed by column it reads transposed, which symmetrising undoes.
                parts, (n_rows, n_columns) = sparse_parts(stored, get_array, place)
                check_unpacked(place, (2, *parts[0].shape), np.float64)
                matrix = read_csr_rows(parts, 0, n_rows, n_columns)
    else:
        matrix, cells = source.obsp[_graph_key(source.obsp, place)], as_texts(source.obs.index)
    edges, texts = matrix_edges(matrix, place), as_texts(ids)
    if edges.n_vertices != len(ids) or np.array_equal(cells, texts):
        return edges
    if not pd.Index(cells).isin(texts).any():
        return edges
    return Edges(cells[edges.sources], cells[edges.targets], edges.weights)


def _graph_key(keys: Iterable[str], place: str) -> str:
    found = [key for key in keys if key.endswith(_KEY)]
    if _KEY in found:
        return _KEY
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"{place} has several graphs in obsp: {listed(found)}. Name the one to use {_KEY!r}."
        )
    raise InputError(
        f"{place} has no neighbours in obsp[{_KEY!r}]. Compute them with scanpy's pp.neighbors, "
        "or leave out `graph`."
    )
