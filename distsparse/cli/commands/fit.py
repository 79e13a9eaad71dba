"""`distsparse fit`."""

from distsparse.cli.options import (
    DEFAULT_CLASSIFIER,
    DEFAULT_RUN,
    ClassifierOptions,
    Output,
    RunOptions,
)
from distsparse.errors import InputError
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions


def fit(
    *train: str,
    output: Output,
    classifier: ClassifierOptions = DEFAULT_CLASSIFIER,
    reading: ReadOptions = DEFAULT_OPTIONS,
    running: RunOptions = DEFAULT_RUN,
) -> None:
    """Fit a classifier and save it, for many later runs of `classify`.

    Parameters
    ----------
    train
        Labelled data. Several inputs are joined, with their columns matched by name.
    output
        Where to write the model: a zarr store, at a path or URL.
    """
    from distsparse.cli.running import run_command
    from distsparse.jobs.classify.fitting import FitJob
    from distsparse.jobs.runtime.job import locate
    from distsparse.stores import groups

    if not train:
        raise InputError("Name the training data: distsparse fit TRAIN -o MODEL.zarr")
    job = FitJob(
        train=[locate(source) for source in train],
        output=output,
        options=reading,
        method=(classifier.method or "auto").lower(),
        settings=classifier.settings(),
    )
    if run_command(job, running):
        summary = (groups.store_attributes(job.output) or {})["summary"]
        counts = "{atoms:,} atoms from {samples:,} samples of {classes:,} classes"
        print(f"Model in {job.output}: {counts.format_map(summary)}")
