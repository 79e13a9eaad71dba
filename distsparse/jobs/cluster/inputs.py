"""A clustering's samples, labels and given graph, as its coordinator holds them."""

import dataclasses
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse

from distsparse.errors import InputError
from distsparse.estimators.graph_inputs import encode_labels
from distsparse.io.graphs import GivenGraph, is_graph, open_graph, open_vertices
from distsparse.io.joining import open_together
from distsparse.io.options import ReadOptions
from distsparse.io.samples import labels_of, refuse_invalid_if_quick
from distsparse.jobs.runtime.job import Source, location_of
from distsparse.stores.locations import Location

Sources: TypeAlias = "Source | Sequence[Source]"
GraphSource: TypeAlias = Location | sparse.sparray | sparse.spmatrix


class ClusterInput:
    """Ids and `labels`, which go by row, are in memory. Features and a given `graph` may not be."""

    def __init__(
        self, sources: Sequence[Source], graph: GraphSource | None, options: ReadOptions
    ) -> None:
        self.graph: GivenGraph | None
        location = (
            next(filter(is_graph, map(location_of, sources)), None) if graph is None else None
        )
        if location and len(sources) > 1:
            raise InputError(
                f"{location} is a graph. To use it for the samples, give it as `graph`."
            )
        if location:
            self.dataset, self.graph = open_vertices(location, options)
        else:
            self.dataset = open_together(sources, options)
            self.graph = None if graph is None else open_graph(graph, self.dataset, options)
        if not self.graph and 0 in self.dataset["data"].shape:
            raise InputError(
                f"{self.dataset.attrs['source']} has no numeric features. If its samples are the "
                "vertices of a graph, give that with `graph`."
            )
        if not self.graph:
            refuse_invalid_if_quick(self.dataset, options)

        values, labelled = labels_of(self.dataset)
        assert values is not None
        self.classes, labels = encode_labels(values[labelled], unlabeled=None)
        self.labels = dataclasses.replace(labels, vertex=np.flatnonzero(labelled)[labels.vertex])
