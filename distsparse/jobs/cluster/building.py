"""The first stage: programs that read samples or edges, and build the graph in files."""

import uuid
from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr
import zarr
from scipy import sparse

from distsparse.estimators.context import announce_context, choose_context, labelled_pixels
from distsparse.estimators.encoding import partly_labelled
from distsparse.features.encoding import Encoded, offer_for
from distsparse.features.steps.context import Context
from distsparse.graph.weights import symmetrize
from distsparse.io.graphs import GivenGraph
from distsparse.jobs.cluster.storage import Folder, SavedRows
from distsparse.jobs.encoding import encode_on_workers
from distsparse.jobs.runtime.executors import timed
from distsparse.jobs.runtime.progress import Link
from distsparse.jobs.runtime.run import Run
from distsparse.labelling.build import build_encoded, build_given
from distsparse.labelling.built import Built, Chains
from distsparse.labelling.settings import Settings, wanted_encoder
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition
from distsparse.samples.rows import Rows, as_rows
from distsparse.samples.shares import Share
from distsparse.stores import groups
from distsparse.stores.blocks import load_arrays
from distsparse.stores.chains import pack, unpack

type Builder = Callable[[Partition], tuple[Built[Folder], Chains | None]]
type Linker = Callable[[Partition], sparse.csr_array]


def given_labels(work: str) -> Labels:
    """The labels, by row, as the coordinator saved them."""
    saved = load_arrays(f"{work}/labels.npz")
    return Labels(saved["vertex"], saved["class_index"], int(saved["n_classes"]))


def settled_context(run: Run, scene: xr.Dataset, seed: int) -> Context:
    """The spatial context that a scene's labels choose. The first attempt chooses for all."""
    group = zarr.open_group(groups.zarr_store(f"{run.work}/context"), mode="a")
    if "context" not in group.attrs:
        with run.phase("choosing the spatial context"):
            pixels, given = labelled_pixels(scene)
            if pixels.shared:
                chosen = run.call("choose-context", choose_context, pixels, given, seed)
            else:  # Sending the scene would cost more than choosing here.
                chosen = choose_context(pixels, given, seed)
        group = zarr.open_group(groups.zarr_store(f"{run.work}/context"), mode="w")
        group.attrs["context"] = pack(group, ("context",), chosen, {})
    announce_context(context := unpack(group, group.attrs["context"]))
    return context


def features_builder(
    run: Run,
    rows: Rows,
    given: Labels,
    skips_invalid: bool,
    settings: Settings,
    links: Linker | None = None,
) -> Builder:
    """The program that builds the graphs of these `rows`. If they need it, they are encoded now.

    `links` gives a partition its rows of a graph that the labels are to weigh beside the features.
    """
    data, encoded = partly_labelled(rows, given, settings.seed), None
    if offer := offer_for(data, wanted_encoder(settings)):
        encoded = encode_on_workers(run, offer, data)
        run.progress.begin("building the graph")
    if encoded:
        rows = as_rows(encoded.vectors)
    elif run.client and not rows.shared:
        rows = SavedRows(rows, f"{run.work}/samples")
    return partial(
        from_features,
        rows,
        skips_invalid,
        settings,
        run.work,
        run.link,
        encoded=encoded,
        links=links,
    )


def from_features(
    rows: Rows,
    skips_invalid: bool,
    settings: Settings,
    work: str,
    link: Link,
    samples: Partition,
    encoded: Encoded | None = None,
    links: Linker | None = None,
) -> tuple[Built[Folder], Chains]:
    """Build a neighbour graph for each view of the samples."""
    folder, given = _new_folder(work, samples), given_labels(work)
    given_links = links(samples) if links else None
    with timed("build"):
        return build_encoded(
            Share(rows, samples, skips_invalid, link.check),
            encoded,
            settings,
            folder,
            given,
            given_links,
        )


def from_edges(
    graph: GivenGraph, seed: int, work: str, link: Link, samples: Partition
) -> tuple[Built[Folder], None]:
    """Take over a given graph, whose vertices are the samples."""
    adjacency = read_links(graph, link, samples)
    return build_given(samples, adjacency, seed, _new_folder(work, samples)), None


def read_links(graph: GivenGraph, link: Link, samples: Partition) -> sparse.csr_array:
    """Read the own rows of a given graph."""
    with timed("read"):
        pieces = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))]
        for rows, columns, weights in graph.edges(samples.rank, samples.n_partitions):
            pieces.append((rows.astype("i4"), columns.astype("i4"), weights.astype("f4")))
            link.check()
        edges = [np.concatenate(column) for column in zip(*pieces, strict=True)]
        del pieces
        return symmetrize(samples, *edges)


def _new_folder(work: str, samples: Partition) -> Folder:
    """One that no earlier or stalled team can write to."""
    return Folder(work, samples.broadcast(f"graph-{uuid.uuid4().hex}"))
