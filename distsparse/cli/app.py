"""The `distsparse` command: finds the subcommands, and turns failures into exit statuses."""

import gc
import importlib
import logging
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from distsparse.cli import commands
from distsparse.cli.console import plain_output
from distsparse.cli.flags import with_flags
from distsparse.cli.options import ClusterOptions
from distsparse.errors import InputError, printable
from distsparse.jobs.dask.worker_processes import start_template

FAILED = 1
BAD_INPUT = 2


def build_app() -> App:
    app = App(
        name="distsparse",
        help="Label high-dimensional data from few examples.",
        version=lambda: version("distsparse"),
        default_parameter=Parameter(negative=()),
        help_format="plaintext",
    )
    for module in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{module.name}")
        app.command(getattr(command, module.name))
    return app


def run() -> int:
    """`main` in a process of its own, which spends no time on searching modules for garbage."""
    gc.set_threshold(2000, 10, 1000)  # Full collections would be a fifth of the imports' time.
    try:
        status = main()
    except Exception:
        print(printable(traceback.format_exc()), end="", file=sys.stderr)
        return FAILED
    gc.freeze()  # And those on exit as much again.
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 0 done, 2 bad input or usage, 1 otherwise.

    A command may return a status of its own. What the package logs at INFO goes to standard error.
    """
    logger = logging.getLogger("distsparse")
    handler, level = _StandardError(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        command, given, _ = build_app().parse_args(
            arguments, exit_on_error=False, print_error=False
        )
        for value in given.arguments.values():
            if isinstance(value, ClusterOptions) and value.describes_local_cluster:
                start_template()  # It imports while the command does.
        # The help is in colour, and holds nothing of the user's.
        with plain_output() if command.__module__.startswith(commands.__name__) else nullcontext():
            return command(*given.args, **given.kwargs) or 0
    except CycloptsError as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        return BAD_INPUT
    except (InputError, OSError) as error:
        lines = [with_flags(f"Error: {error}"), *getattr(error, "__notes__", ())]
        print(printable("\n".join(lines)), file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return FAILED
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _StandardError(logging.Handler):
    """Looks standard error up for each line, since a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(with_flags(self.format(record)), file=sys.stderr)
