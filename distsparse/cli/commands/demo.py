"""`distsparse demo`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from distsparse.cli.options import DEFAULT_CLUSTER, ClusterOptions

if TYPE_CHECKING:
    import numpy as np

_TRAINING_IMAGES = 500
_LABELS_PER_CLASS = 5
_INPUTS = ("labelled.npz", "new.npz", "digits.npy", "few-labels.csv")

_WHAT_NEXT = """
Open these in a browser:
  {folder}/classified.html   each answer beside the training digits that explain it
  {folder}/clustered.html    a map of all the digits, labelled from a few

To try next, after `cd {quoted}`:
  distsparse export classified.zarr -o answers.csv
  distsparse classify labelled.npz new.npz --method nn -o nearest.zarr
  distsparse cluster digits.npy --labels few-labels.csv --suggest 10 -o suggested.zarr

docs/index.md has a guide for each kind of data."""


def demo(
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    overwrite: bool = False,
    cluster: ClusterOptions = DEFAULT_CLUSTER,
) -> None:
    """Run both jobs on scikit-learn's handwritten digits, on a local cluster.

    Parameters
    ----------
    output
        A folder in which to keep the inputs, the results and a report of each.
    overwrite
        Replace the demo's files in that folder even if they were edited, and compute again.
    """
    import tempfile

    if output is None:
        with tempfile.TemporaryDirectory(prefix="distsparse-") as folder:
            _run_both_jobs(Path(folder), cluster, overwrite)
        print("\nGive -o FOLDER to keep the inputs and the results, with a report of each.")
        return

    _run_both_jobs(output.absolute(), cluster, overwrite)

    from distsparse.report.page import write_report

    for name in ("classified", "clustered"):
        write_report(output / f"{name}.zarr", output / f"{name}.html", overwrite=overwrite)
    print(_WHAT_NEXT.format(folder=output, quoted=shlex.quote(str(output))))


def _run_both_jobs(folder: Path, cluster: ClusterOptions, overwrite: bool) -> None:
    import math

    from distsparse.cli.running import connected, print_summary, show_job
    from distsparse.io.options import ReadOptions
    from distsparse.jobs.classify.job import ClassifyJob
    from distsparse.jobs.cluster.job import ClusterJob
    from distsparse.jobs.runtime.coordinator import prepare
    from distsparse.stores.cubes import open_cube

    def run(job: ClassifyJob | ClusterJob, heading: str) -> None:
        print(f"\n{heading}", flush=True)
        if submission := prepare(job, overwrite=overwrite):
            show_job(submission, client)
        print_summary(job.output)

    labelled, new, digits, few_labels = (str(folder / name) for name in _INPUTS)
    truth, is_given = _write_inputs(labelled, new, digits, few_labels, overwrite=overwrite)
    classifying = ClassifyJob(train=labelled, queries=new, output=str(folder / "classified.zarr"))
    clustering = ClusterJob(
        data=digits,
        options=ReadOptions(labels=(few_labels,)),
        output=str(folder / "clustered.zarr"),
    )
    with connected(cluster, core_seconds=math.inf) as client:
        run(classifying, f"Classifying new digits by sparse codes over {_TRAINING_IMAGES} others")
        run(clustering, f"Clustering all the digits, from {_LABELS_PER_CLASS} labels of each")
    right = (open_cube(clustering.output)["label"].to_numpy() == truth)[~is_given]
    print(f"Accuracy: {right.mean():.2%} ({right.sum():,} of the {len(right):,} unlabelled)")


def _write_inputs(
    labelled: str, new: str, digits: str, few_labels: str, *, overwrite: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Write the files. Return every digit's true label, and whether the clustering is given it."""
    import numpy as np
    import pandas as pd
    from sklearn.datasets import load_digits

    from distsparse.io.outputs import new_file

    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    images, truth = data.images[order], data.target[order]
    few = pd.DataFrame({"label": truth}).groupby("label").head(_LABELS_PER_CLASS)

    for location, rows in (
        (labelled, slice(_TRAINING_IMAGES)),
        (new, slice(_TRAINING_IMAGES, None)),
    ):
        with new_file(location, overwrite=overwrite) as file:
            np.savez(file, images=images[rows], labels=truth[rows])
    with new_file(digits, overwrite=overwrite) as file:
        np.save(file, images)
    with new_file(few_labels, overwrite=overwrite) as file:
        few.to_csv(file, index_label="sample")
    return truth, np.isin(np.arange(len(truth)), few.index)
