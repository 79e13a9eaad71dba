"""`distsparse reproduce`."""

from distsparse.cli.options import DEFAULT_RUN, Count, Output, RunOptions


def reproduce(
    name: str,
    /,
    *,
    output: Output,
    rounds: Count = None,
    methods: str | None = None,
    queries_per_class: Count = None,
    seed: int = 0,
    plot: str | None = None,
    running: RunOptions = DEFAULT_RUN,
) -> None:
    """Run one of the papers' experiments, and print it beside the paper's own figures.

    The data comes from the folder that DISTSPARSE_DATA names, or is downloaded once.

    Parameters
    ----------
    name
        figure-2, figure-3, figure-5, figure-7 or figure-8 of the tensor paper; table-1, table-2,
        table-3, table-4 or figure-1 of the graph paper.
    output
        Where to write the result: a zarr store, at a path or URL.
    rounds
        The random splits for each point. The default is the paper's.
    methods
        Run only these of the experiment's methods, separated by commas.
    queries_per_class
        The most queries of each class, in the tensor paper's experiments.
    seed
        The seed of the splits.
    plot
        The plot's file: .png, .pdf, .svg or .html. The default is a .png beside the output.
    """
    from distsparse.cli.experiments import run_experiment
    from distsparse.experiments.reproduction import ReproduceJob

    job = ReproduceJob(
        name=name,
        output=output,
        rounds=rounds,
        methods=methods,
        queries_per_class=queries_per_class,
        seed=seed,
    )
    if run_experiment(job, plot, running) and job.protocol.finding:
        print(f"In the paper: {job.protocol.finding}")
