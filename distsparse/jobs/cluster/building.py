"""The first stage: programs that read samples or edges, and build the graph in files."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from distsparse.graph.weights import symmetrize
from distsparse.io.edges import EdgePart, VertexIndex
from distsparse.jobs.cluster.storage import Folder, load_arrays, load_block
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


@dataclass(frozen=True)
class SavedEdges:
    """A whole graph that the coordinator has read, in the form of one `EdgePart`."""

    location: str

    def read(self, vertices: VertexIndex) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        edges = sparse.coo_array(load_block(self.location))
        return edges.row, edges.col, edges.data


def from_edges(
    parts: Sequence[EdgePart | SavedEdges], seed: int, work: str, link: Link, samples: Partition
) -> Built[Folder]:
    """Read a given graph, whose vertices are the samples."""
    with timed("read"):
        vertices = VertexIndex(load_arrays(f"{work}/ids.npz")["ids"])
        pieces = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))]
        for part in parts[samples.rank :: samples.n_partitions]:
            rows, columns, weights = part.read(vertices)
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
