"""The options that several commands share. Importing them loads nothing heavy."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from distsparse.errors import InputError

Output = Annotated[str, Parameter(name=["--output", "-o"])]
Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]
Switch = Annotated[bool | None, Parameter(negative=None, negative_bool="no-")]


@Parameter(name="*", group=Group("Cluster"))
@dataclass(frozen=True, kw_only=True)
class ClusterOptions:
    """Where a command computes.

    Parameters
    ----------
    scheduler
        The address of a Dask scheduler. The default is the one in Dask's configuration, if any.
    workers
        Start a local cluster with this many worker processes.
    threads_per_worker
        The threads of each local worker; 1 if --workers is given.
    memory_limit
        The memory of each local worker, such as 4GB.
    tls_ca_file
        The certificate of the authority that signed the scheduler's.
    tls_cert
        This client's certificate.
    tls_key
        This client's private key, unless the certificate's file holds it.
    performance_report
        Save Dask's performance report to this HTML file.
    """

    scheduler: str | None = None
    workers: Count = None
    threads_per_worker: Count = None
    memory_limit: str | None = None
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    performance_report: str | None = None

    @property
    def describes_local_cluster(self) -> bool:
        return bool(self.workers or self.threads_per_worker or self.memory_limit)


@Parameter(name="*", group=Group("Running"))
@dataclass(frozen=True, kw_only=True)
class RunOptions(ClusterOptions):
    """Where and how a job runs. None of this changes its result.

    Parameters
    ----------
    overwrite
        Compute the result anew, and replace the distsparse store at the output once it is whole.
    detach
        Leave the job running on the scheduler's cluster, and return.
    """

    overwrite: bool = False
    detach: bool = False


DEFAULT_CLUSTER = ClusterOptions()
DEFAULT_RUN = RunOptions()


@Parameter(name="*", group=Group("Classifier"))
@dataclass(frozen=True, kw_only=True)
class ClassifierOptions:
    """The method and its parameters. What is left out is chosen from the training data.

    Parameters
    ----------
    method
        auto (the default), src, yang, tsrc-1d, tsrc-2d, tsrc, nn, nfl, ns, ncsc or
        ncsc-collaborative.
    components
        The number of components to keep, or "none" for the raw values.
    reduction
        How to get those components.
    shifts
        How far images shift: a radius, "all", or one of those for each axis, as in 0,2.
    penalty
        The weight of the l1 norm. With 0, each query is reproduced exactly.
    constraint
        Which coefficients have a fixed sum.
    standardize
        Whether to scale each column to unit variance.
    whiten
        Whether to scale each component to unit variance.
    equalize
        Whether to equalise each image's histogram.
    deskew
        Whether to centre, straighten and size each image's ink.
    kappa
        For ncsc, the number of samples that span a local hull, or "all".
    occlusion
        Allow for parts of a query that are covered or corrupted.
    companions
        Whether simple models may vote beside the sparse code, by their held-out record.
    encoder
        The pretrained model for text and photos: auto, none, a name on the hub, or a folder.
    reject
        Reject queries as unknown at the concentration below which this share of known ones falls.
    seed
        The seed of the random choices in fitting.
    """

    method: str | None = None
    components: str | None = None
    reduction: Literal["pca", "mds", "eigenmaps", "rs"] | None = None
    shifts: str | None = None
    penalty: float | None = None
    constraint: Literal["none", "affine", "per-shift"] | None = None
    standardize: Switch = None
    whiten: Switch = None
    equalize: Switch = None
    deskew: Switch = None
    kappa: str | None = None
    occlusion: bool = False
    companions: Literal["auto", "none"] | None = None
    encoder: str | None = None
    reject: Annotated[float | None, Parameter(validator=validators.Number(gte=0, lt=1))] = None
    seed: int | None = None

    def settings(self) -> dict[str, Any]:
        """The parameters that were given, as `make_classifier` takes them."""
        given = {
            "penalty": self.penalty,
            "constraint": self.constraint,
            "reduction": self.reduction,
            "standardize": self.standardize,
            "whiten": self.whiten,
            "equalize": self.equalize,
            "deskew": self.deskew,
            "occlusion": self.occlusion or None,
            "reject": self.reject,
            "random_state": self.seed,
        }
        settings: dict[str, Any] = {name: v for name, v in given.items() if v is not None}
        if self.components is not None:
            settings["n_components"] = _number_or("--components", self.components, {"none": None})
        if self.companions is not None:
            settings["companions"] = None if self.companions == "none" else self.companions
        if self.kappa is not None:
            settings["kappa"] = _number_or("--kappa", self.kappa, {"all": "all"})
        if self.shifts is not None:
            radii = [
                _number_or("--shifts", part, {"all": "all"}) for part in self.shifts.split(",")
            ]
            settings["shifts"] = radii[0] if len(radii) == 1 else tuple(radii)
        return settings | encoder_setting(self.encoder)


def encoder_setting(text: str | None) -> dict[str, Any]:
    """The keyword for what --encoder was given, if anything."""
    if text is None:
        return {}
    return {"encoder": {"none": None, "auto": "auto"}.get(text.lower(), text)}


def _number_or(option: str, text: str, words: dict[str, Any]) -> Any:
    text, words = text.strip().lower(), {**words, "auto": "auto"}
    if not (text.isdecimal() or text in words):
        raise InputError(f"{option} takes a whole number, {' or '.join(words)}, not {text!r}.")
    return words[text] if text in words else int(text)


DEFAULT_CLASSIFIER = ClassifierOptions()
