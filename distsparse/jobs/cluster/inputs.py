"""A clustering's samples, labels and given graph, as its coordinator holds them."""

import dataclasses

import numpy as np
from scipy import sparse

from distsparse.errors import InputError
from distsparse.estimators.graph_inputs import Matrix, encode_labels
from distsparse.io import edges, graphs
from distsparse.io.datasets import open_dataset
from distsparse.io.options import ReadOptions
from distsparse.io.samples import ids_of, labels_of, refuse_invalid_if_quick
from distsparse.jobs.cluster.building import SavedEdges
from distsparse.jobs.cluster.storage import save_arrays, save_block
from distsparse.jobs.runtime.job import Source, location_of
from distsparse.stores.locations import Location


class ClusterInput:
    """Ids and labels are in memory. Features, and an edge list in several parts, are not.

    `labels` go by row. `n_entries` estimates the non-zeros of the given graph, if there is one.
    """

    def __init__(self, data: Source, graph: Location | Matrix | None, options: ReadOptions) -> None:
        self._parts: list[edges.EdgePart] = []
        self._adjacency: sparse.csr_array | None = None
        self.n_entries = 0
        if graph is None and (location := location_of(data)) and edges.is_graph(location):
            self.dataset, self._adjacency = graphs.open_graph_dataset(location, options)
        else:
            self.dataset = open_dataset(data, options, role="cluster")
        if graph is not None:
            self._open_graph(graph)
        if self._adjacency is not None:
            self.n_entries = self._adjacency.nnz
        self.has_graph = self._adjacency is not None or bool(self._parts)
        if not self.has_graph and 0 in self.dataset["data"].shape:
            raise InputError(
                f"{self.dataset.attrs['source']} has no numeric features. If its samples are the "
                "vertices of a graph, give that with `graph`."
            )
        if not self.has_graph:
            refuse_invalid_if_quick(self.dataset, options)

        values, labelled = labels_of(self.dataset)
        assert values is not None
        self.classes, labels = encode_labels(values[labelled], unlabeled=None)
        self.labels = dataclasses.replace(labels, vertex=np.flatnonzero(labelled)[labels.vertex])

    def share_edges(self, work: str) -> list[edges.EdgePart] | list[SavedEdges]:
        """The graph in parts that partitions can read, with the ids that they name."""
        save_arrays(f"{work}/ids.npz", {"ids": ids_of(self.dataset)})
        if self._adjacency is None:
            return self._parts
        save_block(f"{work}/edges.npz", self._adjacency)
        return [SavedEdges(f"{work}/edges.npz")]

    def _open_graph(self, graph: Location | Matrix | None) -> None:
        ids = ids_of(self.dataset)
        parts = edges.edge_parts(location) if (location := location_of(graph)) else []
        if len(parts) > 1:
            self._parts = parts
            # Each edge may be listed once, and so stand for two entries.
            self.n_entries = 2 * len(parts[0].read(edges.VertexIndex(ids))[0]) * len(parts)
        else:
            self._adjacency = graphs.read_graph(graph, ids)
