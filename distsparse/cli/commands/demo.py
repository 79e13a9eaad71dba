"""`distsparse demo`."""

from distsparse.cli.options import DEFAULT_CLUSTER, ClusterOptions

_TRAINING_IMAGES = 500
_LABELS_PER_CLASS = 3


def demo(*, cluster: ClusterOptions = DEFAULT_CLUSTER) -> None:
    """Run both jobs on scikit-learn's handwritten digits, on a local cluster."""
    import math
    import tempfile

    import numpy as np
    from sklearn.datasets import load_digits

    from distsparse.cli.running import connected, print_summary, show_job
    from distsparse.jobs.classification import ClassifyJob
    from distsparse.jobs.run import prepare

    digits = load_digits()
    images, labels = digits.images, digits.target
    order = np.random.default_rng(0).permutation(len(labels))
    train, test = np.split(order, [_TRAINING_IMAGES])

    with (
        tempfile.TemporaryDirectory(prefix="distsparse-") as folder,
        connected(cluster, core_seconds=math.inf) as client,
    ):
        print(f"Classifying {len(test):,} digits by sparse codes over {len(train)} others")
        np.savez(f"{folder}/train.npz", images=images[train], labels=labels[train])
        np.savez(f"{folder}/test.npz", images=images[test], labels=labels[test])
        job = ClassifyJob(
            train=f"{folder}/train.npz",
            queries=f"{folder}/test.npz",
            output=f"{folder}/classes.zarr",
        )
        if submission := prepare(job):
            show_job(submission, client)
        print_summary(job.output)
