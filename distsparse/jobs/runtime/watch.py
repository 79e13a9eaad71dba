"""Making sure that a job reads one version of each input from its start to its end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from distsparse.errors import InputChanged, InputError
from distsparse.io.fingerprints import FileState, Version, file_state, stamp_of
from distsparse.io.options import ReadOptions


@dataclass(frozen=True)
class Witnesses:
    """A few files of each input. Looking at them is cheap enough for every task."""

    files: tuple[FileState, ...]

    def check(self) -> None:
        for then in self.files:
            try:
                now = file_state(then.location)
            except InputError as error:
                raise InputError(f"{error} It could be read when the job began.") from None
            if (now.size, now.mark) != (then.size, then.mark):
                raise _changed(then.location)

    def around[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run a task that may open the inputs."""
        self.check()
        result = function(*arguments)
        self.check()
        return result


class Watch:
    """A job's inputs, and the version that each had when the job was identified."""

    def __init__(
        self, inputs: Mapping[str, Any], options: ReadOptions, versions: Mapping[str, Version]
    ) -> None:
        self._inputs, self._options = inputs, options
        self.stamps = {role: version.stamp for role, version in versions.items()}
        files = (file for version in versions.values() for file in version.witnesses)
        self.witnesses = Witnesses(tuple(dict.fromkeys(files)))

    def check(self) -> None:
        """Look at every file, and at every value of the other inputs."""
        self.witnesses.check()
        for role, source in self._inputs.items():
            if stamp_of(source, self._options) != self.stamps[role]:
                name = source if isinstance(source, str) else f"The input {role!r}"
                raise _changed(f"{name}{' or the file of labels' * bool(self._options.labels)}")


def _changed(name: str) -> InputChanged:
    return InputChanged(
        f"{name} changed while the job ran, so the job's work is dropped. Run it again when the "
        "input is at rest."
    )
