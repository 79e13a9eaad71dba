"""`distsparse evaluate`."""

from distsparse.cli.options import DEFAULT_RUN, Count, Output, RunOptions, encoder_setting
from distsparse.errors import InputError
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions


def evaluate(
    data: str,
    /,
    *,
    output: Output,
    methods: str = "auto,knn,svm",
    train_per_class: str | None = None,
    rounds: int = 10,
    queries_per_class: Count = None,
    reduction: str | None = None,
    components: Count = None,
    encoder: str | None = None,
    seed: int = 0,
    plot: str | None = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
    running: RunOptions = DEFAULT_RUN,
) -> None:
    """Compare methods on the same random splits of your own labelled data.

    Parameters
    ----------
    data
        Labelled data. Samples without a label are left out.
    output
        Where to write the result: a zarr store, at a path or URL.
    methods
        Separated by commas: any method of `classify`, any model of `cluster`, and the baselines
        knn and svm.
    train_per_class
        The training samples of each class, as in 2,4,8. The default is half of the smallest class.
    rounds
        The random splits for each of those.
    queries_per_class
        The most queries of each class. By default all the other samples are queries.
    reduction
        Reduce the features for every method: pca, mds, eigenmaps or rs.
    components
        The number of features to reduce to.
    encoder
        The pretrained model for text and photos: auto, none, a name on the hub, or a folder.
    seed
        The seed of the splits.
    plot
        The plot's file: .png, .pdf, .svg or .html. The default is a .png beside the output.
    """
    from distsparse.cli.experiments import run_experiment
    from distsparse.experiments.evaluation import EvaluateJob
    from distsparse.jobs.runtime.job import locate

    job = EvaluateJob(
        data=locate(data),
        output=output,
        options=reading,
        methods=methods,
        train_per_class=None if train_per_class is None else _numbers(train_per_class),
        rounds=rounds,
        queries_per_class=queries_per_class,
        reduction=reduction,
        n_components=components,
        seed=seed,
        **encoder_setting(encoder),
    )
    run_experiment(job, plot, running)


def _numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--train-per-class takes numbers, as in 2,4,8, not {text!r}.") from None
