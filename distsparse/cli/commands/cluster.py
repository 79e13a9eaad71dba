"""`distsparse cluster`."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from distsparse.cli.flags import FLAG_NAMES
from distsparse.cli.options import DEFAULT_RUN, Count, Output, RunOptions, encoder_setting
from distsparse.errors import InputError
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions

_KEYWORDS = {flag: keyword for keyword, flag in FLAG_NAMES.items()}


@Parameter(name="*", group=Group("Model"))
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The model and its graph. What is left out is chosen from the data, or stays as it was.

    Parameters
    ----------
    model
        quadratic, which is the default, or one of the paper's three models.
    class_sizes
        Sizes or proportions of the classes, if they are known, as in cat=300,dog=700.
    trust_labels
        Hold the given labels fixed and do not audit them, which is faster.
    affinity
        auto, the default, weighs several views of the features by the labels; gaussian is the
        paper's graph.
    companions
        Whether simple models may vote beside the graph, by their held-out record.
    encoder
        The pretrained model for text and photos: auto, none, a name on the hub, or a folder.
    neighbors
        The neighbours of each sample; 20, or 10 in the paper's graph.
    reduction
        Reduce the features in this way before the graph is built.
    components
        The number of features to reduce them to.
    family
        The framelets of the paper's models; haar by default.
    levels
        The number of their scales.
    terms
        The Chebyshev terms that stand for each of their masks.
    nu
        The weight of smoothness in the robust and least-squares models.
    threshold
        Decide as the paper does, by comparing the score with this; the paper uses 0.5.
    tol
        The residual at which the solver stops.
    max_iter
        The most steps of one solve.
    seed
        The seed of samples and folds.
    """

    model: Literal["quadratic", "exact", "robust", "least-squares"] | None = None
    class_sizes: str | None = None
    trust_labels: bool | None = None
    affinity: Literal["auto", "gaussian"] | None = None
    companions: Literal["auto", "none"] | None = None
    encoder: str | None = None
    neighbors: Count = None
    reduction: Literal["pca", "mds", "eigenmaps", "rs"] | None = None
    components: Count = None
    family: Literal["haar", "linear"] | None = None
    levels: Count = None
    terms: Count = None
    nu: float | None = None
    threshold: float | None = None
    tol: float | None = None
    max_iter: Count = None
    seed: int | None = None

    def settings(self) -> dict[str, Any]:
        """The parameters that were given, as `FrameletClustering` takes them."""
        given = asdict(self) | {"class_sizes": self.class_sizes and _sizes(self.class_sizes)}
        settings = {_KEYWORDS.get(name, name): v for name, v in given.items() if v is not None}
        settings |= encoder_setting(self.encoder)
        return settings | ({"companions": None} if self.companions == "none" else {})


_DEFAULT_MODEL = ModelOptions()


def cluster(
    data: str,
    /,
    *more: str,
    output: Output,
    graph: str | None = None,
    partitions: Count = None,
    suggest: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    answers_only: bool = False,
    no_unit_check: bool = False,
    modelling: ModelOptions = _DEFAULT_MODEL,
    reading: ReadOptions = DEFAULT_OPTIONS,
    running: RunOptions = DEFAULT_RUN,
) -> None:
    """Complete a partial labelling, and find the given labels that are probably wrong.

    Parameters
    ----------
    data
        Samples of which some have labels, or a graph whose labels are given by --labels. Or an
        earlier result, for its next round with further --labels.
    more
        Further inputs, with or without labels, to take as one set with the first.
    output
        Where to write the result: a zarr store, at a path or URL.
    graph
        Links between the samples: a matrix, an edge list, a folder of edge lists, or an AnnData
        with neighbours. It is used beside the features or, with --features none, alone.
    partitions
        The number of parts to cut the graph into. By default it follows size and memory.
    suggest
        Name this many samples that are most worth labelling next.
    answers_only
        Leave out the samples' points and graphs, which reveal much of the data. Later rounds,
        review and classify need them.
    no_unit_check
        Accept an input without labels that seems to be in other units than those with labels.
    """
    from distsparse.cli.running import print_summary, run_command
    from distsparse.jobs.cluster.launch import cluster_job
    from distsparse.jobs.runtime.job import locate
    from distsparse.stores.groups import open_store

    job = cluster_job(
        data=[locate(each) for each in (data, *more)],
        graph=graph and locate(graph),
        output=output,
        options=reading,
        settings=modelling.settings(),
        partitions=partitions,
        suggest=suggest,
        answers_only=answers_only,
        unit_check=not no_unit_check,
    )
    if not run_command(job, running):
        return
    print_summary(job.output)
    attributes: dict[str, Any] = dict(open_store(job.output).attrs)
    if not job.settings["trust_labels"]:
        print(f"Suspect labels: {attributes['summary']['suspects']:,}")
    if len(rounds := attributes.get("rounds", ())) > 1:
        _print_rounds(rounds)
    if suggest:
        print(f"Label next: {', '.join(map(str, attributes['suggestions'])) or 'nothing is left'}")


def _print_rounds(rounds: list[dict[str, Any]]) -> None:
    from distsparse.io.names import counted, listed

    last = rounds[-1]
    print(
        f"Since the last round: {counted(last['added'], 'label')} added, {last['corrected']:,} "
        f"corrected, and {counted(last['changed'], 'answer')} changed"
    )
    if last["new_classes"]:
        print(f"New classes: {listed(last['new_classes'])}")
    print("Round  Labels  Classes  Expected error  Answers changed")
    for number, each in enumerate(rounds, 1):
        error = "" if each["expected_error"] is None else f"{each['expected_error']:.1%}"
        changed = f"{each['changed']:,}" if "changed" in each else ""
        line = f"{number:5}  {each['labels']:6,}  {each['classes']:7,}  {error:>14}  {changed:>15}"
        print(line.rstrip())


def _sizes(text: str) -> dict[str, float] | list[float]:
    entries = [entry.rpartition("=") for entry in text.split(",")]
    names = [name.strip() for name, _, _ in entries]
    try:
        sizes = [float(size) for _, _, size in entries]
    except ValueError:
        sizes = []
    if not sizes or (any(names) and len(set(names) - {""}) < len(names)):
        raise InputError(
            f"--class-sizes takes one number for each class, as in cat=300,dog=700; got {text!r}."
        )
    return dict(zip(names, sizes, strict=True)) if any(names) else sizes
