"""Showing a job's progress on standard error: a bar in a terminal, and lines in a log."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from distsparse.jobs.runtime.progress import repeating

Snapshots = Callable[[], Mapping[str, Any]]

_LOG_SECONDS = 10


def describe_progress(progress: Mapping[str, Any]) -> str:
    """As in "classifying: 400 of 1,000 queries, 95.2 per second, 0:00:06 left"."""
    parts = []
    if progress.get("unit"):
        total = f" of {progress['total']:,}" if progress["total"] else ""
        parts.append(f"{progress['done']:,}{total} {progress['unit']}")
    if rate := progress.get("rate"):
        parts.append(f"{rate:,.0f} per second" if rate >= 100 else f"{rate:.3g} per second")
    if progress.get("seconds_left"):
        parts.append(f"{timedelta(seconds=round(progress['seconds_left']))} left")
    phase = progress.get("phase", "starting")
    return f"{phase}: {', '.join(parts)}" if parts else phase


@contextmanager
def showing(snapshot: Snapshots) -> Iterator[None]:
    """Show what `snapshot` returns for as long as the block runs."""
    if not sys.stderr.isatty():
        with repeating(lambda: print(describe_progress(snapshot()), file=sys.stderr), _LOG_SECONDS):
            yield
        return

    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def bar() -> Table:
        progress = snapshot()
        row = Table.grid(padding=(0, 1))
        row.add_row(
            ProgressBar(progress.get("total"), progress.get("done", 0), width=24),
            Text(describe_progress(progress)),
        )
        return row

    console = Console(stderr=True)
    with Live(get_renderable=bar, console=console, transient=True, redirect_stdout=False):
        yield
