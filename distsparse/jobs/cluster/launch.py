"""`cluster`, which runs the first round of a clustering or a later one."""

from typing import TYPE_CHECKING, Any

import xarray as xr

from distsparse.io.options import split_keywords
from distsparse.jobs.cluster.inputs import GraphSource, Sources, as_list
from distsparse.jobs.cluster.job import ClusterJob
from distsparse.jobs.cluster.rounds import NextRoundJob
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.job import locate, location_of
from distsparse.stores import cubes, groups, locations

if TYPE_CHECKING:
    from distributed import Client


def cluster(
    data: Sources,
    output: locations.Location,
    *,
    graph: GraphSource | None = None,
    partitions: int | None = None,
    suggest: int = 0,
    answers_only: bool = False,
    unit_check: bool = True,
    overwrite: bool = False,
    client: Client | None = None,
    **options: Any,
) -> xr.Dataset:
    """Complete the partial labelling of `data` into a cube at `output`, and return the cube.

    Running the same job again resumes it, or returns at once if it is finished.

    Parameters
    ----------
    data
        Samples of which some have labels, or a graph file whose labels are in the file `labels`.
        A list of inputs is one set: columns are matched by name, and counts by their common genes.
        Or the location of an earlier clustering, for its next round with further `labels`.
    output
        A path or URL.
    graph
        Links between the samples: a sparse adjacency, an AnnData with neighbours, or the location
        of either or of an edge list, which may be a folder of parts. The labels weigh it beside
        the features, or with `features="none"` it is used alone.
    partitions
        The number of parts to cut the graph into. By default it follows size and memory.
    suggest
        How many samples to name in the cube's attribute `suggestions` as most worth labelling.
    answers_only
        Whether to leave out the samples' points and graphs, from which much of the data could be
        recovered. Later rounds, suggestions and the labelling of new samples need them.
    unit_check
        Whether to refuse an input without labels that seems to be in other units than those with.
    overwrite
        Whether to replace another job's result at `output`.
    client
        The Dask client to run on. The default is the current one or, with none, threads.
    **options
        The parameters of `FrameletClustering`, such as `model`, and the fields of `ReadOptions`.

    Returns
    -------
    cube
        Each sample's `label`, `confidence`, `score`, `status`, `suspicion` and `suspect`, and of
        several inputs, its `input`.

    Examples
    --------
    >>> import numpy as np
    >>> from distsparse import cluster
    >>> X = np.array([[0, 0], [0, 1], [1, 0], [8, 8], [8, 9], [9, 8]])
    >>> np.savez("points.npz", X=X, y=["low", "", "", "high", "", ""])
    >>> cluster("points.npz", "points.zarr")["label"].values.tolist()
    ['low', 'low', 'low', 'high', 'high', 'high']
    """
    reading, settings = split_keywords(options)
    job = cluster_job(
        data=list(map(locate, as_list(data))),
        graph=None if graph is None else locate(graph),
        output=locations.absolute(output),
        options=reading,
        settings=settings,
        partitions=partitions,
        suggest=suggest,
        answers_only=answers_only,
        unit_check=unit_check,
    )
    run_job(job, client=client, overwrite=overwrite)
    return cubes.open_cube(output)


def cluster_job(*, data: Sources, **arguments: Any) -> ClusterJob:
    """The job that these arguments of `ClusterJob` mean."""
    places = filter(None, map(location_of, as_list(data)))
    is_later = any(groups.store_kind(place) == "clustering" for place in places)
    return (NextRoundJob if is_later else ClusterJob)(data=data, **arguments)
