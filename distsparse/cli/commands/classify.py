"""`distsparse classify`."""

from distsparse.cli.options import (
    DEFAULT_CLASSIFIER,
    DEFAULT_RUN,
    ClassifierOptions,
    Output,
    RunOptions,
)
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions


def classify(
    train: str,
    queries: str,
    /,
    *,
    output: Output,
    codes: bool = False,
    no_unit_check: bool = False,
    classifier: ClassifierOptions = DEFAULT_CLASSIFIER,
    reading: ReadOptions = DEFAULT_OPTIONS,
    running: RunOptions = DEFAULT_RUN,
) -> None:
    """Label queries by their sparse codes over labelled samples.

    Parameters
    ----------
    train
        Labelled data, a model that `fit` saved, or a result of `cluster`.
    queries
        The data to classify. If it has labels, the accuracy is printed.
    output
        Where to write the result: a zarr store, at a path or URL.
    codes
        Store every query's full code, besides its five strongest atoms.
    no_unit_check
        Accept queries that seem to be in other units than the training data.
    """
    from distsparse.cli.running import print_summary, run_command
    from distsparse.jobs.classify.launch import classify_job
    from distsparse.jobs.runtime.job import locate

    job = classify_job(
        train=locate(train),
        queries=locate(queries),
        output=output,
        options=reading,
        method=classifier.method,
        settings=classifier.settings(),
        codes=codes,
        unit_check=not no_unit_check,
    )
    if run_command(job, running):
        print_summary(job.output)
