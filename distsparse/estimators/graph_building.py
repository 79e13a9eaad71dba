"""Building a clustering's graphs whole and in memory, as the estimator does."""

import logging
from dataclasses import replace

from distsparse.errors import InputError
from distsparse.estimators.encoding import encode, partly_labelled
from distsparse.estimators.graph_inputs import Matrix, check_adjacency
from distsparse.features.shapes import shifted_shape
from distsparse.labelling.build import build_encoded, build_given
from distsparse.labelling.built import Built, Chains
from distsparse.labelling.settings import Settings, wanted_encoder
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition
from distsparse.samples.rows import as_rows
from distsparse.samples.shares import Share
from distsparse.samples.types import Block, Samples

logger = logging.getLogger("distsparse")


def build_whole(
    X: Samples, graph: Matrix | None, given: Labels, settings: Settings
) -> tuple[Built, Chains | None]:
    """The graphs of checked features and any `graph` beside them, or of an adjacency `X`."""
    samples = Partition.whole(X.shape[0], settings.n_jobs)
    shelf: dict[str, Block] = {}
    if settings.affinity == "precomputed":
        if graph is not None:
            raise InputError('With affinity="precomputed", X is the graph. Leave out `graph`.')
        adjacency, directed = check_adjacency(X)
        built = build_given(samples, adjacency, settings.seed, shelf)
        built.choices["symmetrized"] = directed
        return built, None

    links = encoded = None
    if graph is not None:
        links, directed = check_adjacency(graph)
        if links.shape[0] != X.shape[0]:
            raise InputError(
                f"X has {X.shape[0]} samples but `graph` has {links.shape[0]} vertices. They "
                "must agree: adjacency_from_edges takes `n_vertices`."
            )
    if encoder := wanted_encoder(settings):
        shape = shifted_shape(X.shape[1:], settings.image_shape)
        data = replace(partly_labelled(X, given, settings.seed), shape=shape)
        encoded = encode(data, encoder, settings.n_jobs)
    built, chains = build_encoded(
        Share(as_rows(X), samples), encoded, settings, shelf, given, links
    )
    if links is not None:
        built.choices["symmetrized"] = directed
    if (recall := built.choices["neighbor_recall"]) != 1:
        logger.info("Approximate neighbours, with a recall of %.3f on a sample.", recall)
    return built, chains
