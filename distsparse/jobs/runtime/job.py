"""The specification of a batch job, and what makes two jobs the same."""

import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from distsparse.errors import without_secrets
from distsparse.io.fingerprints import Version, files_named
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions
from distsparse.jobs.runtime.run import Run, short_id
from distsparse.stores import groups, locations

if TYPE_CHECKING:
    import xarray as xr

type Source = str | os.PathLike[str] | xr.Dataset | xr.DataArray


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """What to compute and where to put it. It says nothing about where it runs."""

    kind: ClassVar[groups.Kind]
    output: str
    options: ReadOptions = DEFAULT_OPTIONS

    def __post_init__(self) -> None:
        object.__setattr__(self, "output", locations.absolute(self.output))
        object.__setattr__(self, "options", self.options.located(locations.absolute))

    @abstractmethod
    def inputs(self) -> Mapping[str, Source]:
        """The data that the job reads, by role."""

    @abstractmethod
    def parameters(self) -> Mapping[str, Any]:
        """Everything else that decides the result, as JSON values."""

    @abstractmethod
    def check(self) -> float:
        """Refuse bad input before the output is touched, and estimate the core-seconds."""

    @abstractmethod
    def execute(self, run: Run) -> Mapping[str, Any]:
        """Compute what earlier attempts left undone. Return attributes for the finished cube."""

    def locations(self) -> dict[str, str | None]:
        """The path or URL of each input, or None for one that is in memory."""
        return {role: location_of(source) for role, source in self.inputs().items()}

    def files(self) -> list[str]:
        """Every file and folder that the job is known to read, whatever names it."""
        sources = self.inputs().values()
        return [location for source in sources for location in files_named(source, self.options)]

    def __getstate__(self) -> dict[str, Any]:
        # Inputs that were opened and cached stay behind; the receiver opens its own.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def location_of(source: Source) -> str | None:
    return locations.absolute(source) if isinstance(source, str | os.PathLike) else None


def locate(source: Source) -> Source:
    """`source` in a form that means the same in every process."""
    return location_of(source) or source


def identify(job: Job, versions: Mapping[str, Version]) -> dict[str, Any]:
    """The attributes that describe `job` in its store. Equal `job_id`s mean equal results."""
    identity = {
        "parameters": dict(job.parameters()),
        "read_options": given_options(job.options),
        "fingerprints": {role: version.fingerprint for role, version in versions.items()},
    }
    identity = as_stored(identity)
    return {
        "job_id": short_id(job.kind, identity),
        "inputs": as_stored(job.locations()),
        **identity,
    }


def given_options(options: ReadOptions) -> dict[str, Any]:
    """Those that are not at their defaults, so that a new option changes no job's identity."""
    defaults = dataclasses.asdict(DEFAULT_OPTIONS)
    # Labels in memory count through the fingerprints.
    files = tuple(each for each in options.labels if isinstance(each, str))
    options = dataclasses.replace(options, labels=files)
    return {
        name: value
        for name, value in dataclasses.asdict(options).items()
        if value != defaults[name]
    }


def as_stored(value: Any) -> Any:
    """`value` as plain JSON values, without secrets."""
    if isinstance(value, Mapping):
        return {str(name): as_stored(value[name]) for name in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return list(map(as_stored, value))
    if isinstance(value, str):
        return without_secrets(str(value))
    # Callers pass NumPy's scalars and arrays as parameters.
    return as_stored(value.tolist()) if hasattr(value, "tolist") else value
