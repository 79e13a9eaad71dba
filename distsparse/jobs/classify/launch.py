"""`classify`, which labels queries by a classifier or by a clustering."""

from typing import TYPE_CHECKING, Any

import xarray as xr

from distsparse.io.options import split_keywords
from distsparse.jobs.classify.extension import ExtensionJob
from distsparse.jobs.classify.job import ClassifyJob
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime.job import Source, locate, location_of
from distsparse.settings import seed_of
from distsparse.stores import cubes, groups, locations
from distsparse.stores.clusterings import ClusteringStore

if TYPE_CHECKING:
    from distributed import Client


def classify(
    train: Source,
    queries: Source,
    output: locations.Location,
    *,
    method: str | None = None,
    codes: bool = False,
    unit_check: bool = True,
    overwrite: bool = False,
    client: Client | None = None,
    **options: Any,
) -> xr.Dataset:
    """Classify `queries` into a cube at `output`, and return the cube.

    Running the same job again resumes it, or returns at once if it is finished.

    Parameters
    ----------
    train
        Labelled data, or the location of a saved model or of a clustering's cube.
    queries
        Data to classify. If it has labels, the cube's `summary` has the accuracy.
    output
        A path or URL.
    method
        A method of `make_classifier`; "auto" by default.
    codes
        Whether to store every query's full code, besides its five strongest atoms.
    unit_check
        Whether to refuse queries that seem to be in other units than the training data.
    overwrite
        Whether to replace another job's result at `output`.
    client
        The Dask client to run on. The default is the current one or, with none, threads.
    **options
        The classifier's parameters, such as `penalty`, and the fields of `ReadOptions`.

    Returns
    -------
    xarray.Dataset
        The cube, with each query's `label`, `confidence` and `status`, and the evidence for them.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from distsparse import classify
    >>> X, y = load_iris(return_X_y=True)
    >>> np.savez("train.npz", X=X[::2], y=y[::2])
    >>> np.save("queries.npy", X[1::50])
    >>> classify("train.npz", "queries.npy", "answers.zarr")["label"].values.tolist()
    [0, 1, 2]
    """
    reading, settings = split_keywords(options)
    if "random_state" in settings:  # A generator would give each task another seed.
        settings["random_state"] = seed_of(settings["random_state"])
    job = classify_job(
        train=locate(train),
        queries=locate(queries),
        output=locations.absolute(output),
        options=reading,
        method=method,
        settings=settings,
        codes=codes,
        unit_check=unit_check,
    )
    run_job(job, client=client, overwrite=overwrite)
    return cubes.open_cube(output)


def classify_job(*, train: Source, **arguments: Any) -> ClassifyJob:
    """The job that these arguments of `ClassifyJob` mean."""
    place = location_of(train)
    is_clustering = place and (
        groups.store_kind(place) == "clustering" or ClusteringStore.is_in(place)
    )
    return (ExtensionJob if is_clustering else ClassifyJob)(train=train, **arguments)
