"""The first stage: programs that read samples or edges, and build the graph in files."""

import uuid

import numpy as np

from distsparse.graph.weights import symmetrize
from distsparse.io.graphs import GivenGraph
from distsparse.jobs.cluster.storage import Folder, load_arrays
from distsparse.jobs.runtime.executors import timed
from distsparse.jobs.runtime.progress import Link
from distsparse.labelling.build import Built, build, build_given
from distsparse.labelling.settings import Settings
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition
from distsparse.samples.rows import Rows
from distsparse.samples.shares import Share


def given_labels(work: str) -> Labels:
    """The labels, by row, as the coordinator saved them."""
    saved = load_arrays(f"{work}/labels.npz")
    return Labels(saved["vertex"], saved["class_index"], int(saved["n_classes"]))


def from_features(
    rows: Rows, skips_invalid: bool, settings: Settings, work: str, link: Link, samples: Partition
) -> Built[Folder]:
    """Build a neighbour graph for each view of the samples."""
    folder, given = _new_folder(work, samples), given_labels(work)
    with timed("build"):
        return build(Share(rows, samples, skips_invalid, link.check), settings, folder, given)[0]


def from_edges(
    graph: GivenGraph, seed: int, work: str, link: Link, samples: Partition
) -> Built[Folder]:
    """Read a given graph, whose vertices are the samples."""
    with timed("read"):
        pieces = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))]
        for rows, columns, weights in graph.edges(samples.rank, samples.n_partitions):
            pieces.append((rows.astype("i4"), columns.astype("i4"), weights.astype("f4")))
            link.check()
        edges = [np.concatenate(column) for column in zip(*pieces, strict=True)]
        del pieces
        adjacency = symmetrize(samples, *edges)
        del edges
    return build_given(samples, adjacency, seed, _new_folder(work, samples))


def _new_folder(work: str, samples: Partition) -> Folder:
    """One that no earlier or stalled team can write to."""
    return Folder(work, samples.broadcast(f"graph-{uuid.uuid4().hex}"))
