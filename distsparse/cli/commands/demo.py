"""`distsparse demo`."""

from typing import TYPE_CHECKING

from distsparse.cli.options import DEFAULT_CLUSTER, ClusterOptions
from distsparse.io.options import ReadOptions

if TYPE_CHECKING:
    import numpy as np
    from distributed import Client

_TRAINING_IMAGES = 500
_LABELS_PER_CLASS = 5


def demo(*, cluster: ClusterOptions = DEFAULT_CLUSTER) -> None:
    """Run both jobs on scikit-learn's handwritten digits, on a local cluster."""
    import math
    import tempfile

    import numpy as np
    from sklearn.datasets import load_digits

    from distsparse.cli.running import connected

    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = digits.images[order], digits.target[order]
    with (
        tempfile.TemporaryDirectory(prefix="distsparse-") as folder,
        connected(cluster, core_seconds=math.inf) as client,
    ):
        _classify(images, labels, folder, client)
        _cluster(images, labels, folder, client)


def _classify(
    images: "np.ndarray", labels: "np.ndarray", folder: str, client: "Client | None"
) -> None:
    import numpy as np

    from distsparse.cli.running import print_summary, show_job
    from distsparse.jobs.classify.job import ClassifyJob
    from distsparse.jobs.runtime.coordinator import prepare

    n = _TRAINING_IMAGES
    print(f"\nClassifying {len(labels) - n:,} digits by sparse codes over {n} others", flush=True)
    train, queries, output = (f"{folder}/{name}" for name in ("train.npz", "test.npz", "out.zarr"))
    np.savez(train, images=images[:n], labels=labels[:n])
    np.savez(queries, images=images[n:], labels=labels[n:])
    if submission := prepare(ClassifyJob(train=train, queries=queries, output=output)):
        show_job(submission, client)
    print_summary(output)


def _cluster(
    images: "np.ndarray", labels: "np.ndarray", folder: str, client: "Client | None"
) -> None:
    import numpy as np

    from distsparse.cli.running import print_summary, show_job
    from distsparse.jobs.cluster.job import ClusterJob
    from distsparse.jobs.runtime.coordinator import prepare
    from distsparse.stores.cubes import open_cube

    n = _LABELS_PER_CLASS
    print(f"\nClustering {len(labels):,} digits on a graph, from {n} labels of each", flush=True)
    given = np.full_like(labels, -1)
    for digit in np.unique(labels):
        given[np.flatnonzero(labels == digit)[:n]] = digit
    data, output = f"{folder}/few.npz", f"{folder}/all.zarr"
    np.savez(data, images=images, labels=given)
    job = ClusterJob(data=data, output=output, options=ReadOptions(unlabeled="-1"))
    if submission := prepare(job):
        show_job(submission, client)
    print_summary(output)
    right = (open_cube(output)["label"].to_numpy() == labels)[given < 0]
    print(f"Accuracy: {right.mean():.2%} ({right.sum():,} of the {len(right):,} unlabelled)")
