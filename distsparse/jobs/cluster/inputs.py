"""A clustering's samples, labels and given graph, as its coordinator holds them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from distsparse.errors import InputError
from distsparse.estimators.graph_inputs import encode_labels
from distsparse.io.graphs import GivenGraph, is_graph, open_graph, open_vertices
from distsparse.io.job_inputs import for_samples
from distsparse.io.joining import open_together
from distsparse.io.options import ReadOptions
from distsparse.io.rasters.pixels import grid_in
from distsparse.io.samples import labels_of, refuse_invalid_if_quick
from distsparse.jobs.runtime.job import Source, location_of
from distsparse.stores.grids import Grid
from distsparse.stores.locations import Location

type Sources = Source | Sequence[Source]
type GraphSource = Location | sparse.sparray | sparse.spmatrix


class ClusterInput:
    """Ids and `labels`, which go by row, are in memory. Features and a given `graph` may not be."""

    def __init__(
        self,
        dataset: xr.Dataset,
        graph: GivenGraph | None,
        has_features: bool,
        grid: Grid | None = None,
    ) -> None:
        self.dataset, self.graph, self.has_features = dataset, graph, has_features
        self.grid = grid or (grid_in(dataset) if "data" in dataset else None)
        values, labelled = labels_of(dataset)
        assert values is not None
        self.classes, labels = encode_labels(values[labelled], unlabeled=None)
        self.labels = dataclasses.replace(labels, vertex=np.flatnonzero(labelled)[labels.vertex])


def open_input(
    sources: Sequence[Source], graph: GraphSource | None, options: ReadOptions
) -> ClusterInput:
    edges: GivenGraph | None
    wants_features, options = options.features != "none", for_samples(options)
    location = next(filter(is_graph, map(location_of, sources)), None) if graph is None else None
    if location and len(sources) > 1:
        raise InputError(f"{location} is a graph. To use it for the samples, give it as `graph`.")
    if location:
        dataset, edges = open_vertices(location, options)
    else:
        dataset = open_together(sources, options)
        edges = None if graph is None else open_graph(graph, dataset, options)
    if not (edges or wants_features):
        raise InputError("Without features, only a graph can link the samples. Give `graph`.")
    has_features = wants_features and 0 not in dataset["data"].shape
    if not (edges or has_features):
        raise InputError(
            f"{dataset.attrs['source']} has no numeric features. If its samples are the "
            "vertices of a graph, give that with `graph`."
        )
    if has_features:
        refuse_invalid_if_quick(dataset, options)
    return ClusterInput(dataset, edges, has_features)


def as_list(data: Sources) -> list[Source]:
    sources: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not sources:
        raise InputError("The list of inputs is empty.")
    return sources
