"""What every job's command does: choose where it runs, show progress, and print the summary."""

import logging
import shlex
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from distsparse.cli.options import ClusterOptions, RunOptions
from distsparse.cli.progress import showing
from distsparse.errors import InputError, JobError
from distsparse.io.names import counted
from distsparse.io.outputs import check_file, new_file
from distsparse.jobs.dask.worker_processes import start_template
from distsparse.jobs.launch import venue_of
from distsparse.jobs.runtime.coordinator import Submission, coordinate, prepare
from distsparse.jobs.runtime.job import Job
from distsparse.kernels.threads import thread_count
from distsparse.report.outlook import outlook
from distsparse.stores import groups

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

# A local cluster takes a few seconds to start, which is too much for a job shorter than this.
_SECONDS_IN_THREADS = 10
_CLASSES_SHOWN = 12


def run_command(job: Job, options: RunOptions) -> bool:
    """Run or resume `job` where `options` say. Return False if it was left running, detached."""
    if options.detach and not _has_scheduler(options):
        raise InputError("--detach needs a cluster that outlives this command: give --scheduler.")
    if options.detach and options.performance_report:
        raise InputError("--performance-report is written by this command, so it cannot detach.")
    if options.performance_report:
        check_side_file(options.performance_report, job, options)
    submission = prepare(job, overwrite=options.overwrite)
    if submission is None:
        return True
    with _terminating_as_interrupt(), connected(options, submission.core_seconds) as client:
        if options.detach and client is not None:
            from distsparse.jobs.dask.detaching import detach

            detach(submission, client)
            logger.info("Detached. Follow: distsparse status --watch %s", shlex.quote(job.output))
        else:
            show_job(submission, client)
    return not options.detach


def check_side_file(location: str, job: Job, options: RunOptions) -> None:
    """Refuse, before the job starts, a further file that its command could not write after it."""
    inputs = [job.output, *job.files(), options.tls_ca_file, options.tls_cert, options.tls_key]
    check_file(location, overwrite=options.overwrite, inputs=inputs)


def show_job(submission: Submission, client: Client | None) -> None:
    """Run a job from this process, showing its progress."""
    coordinate(submission, venue_of(client), watcher=lambda progress: showing(progress.snapshot))


@contextmanager
def connected(options: ClusterOptions, core_seconds: float) -> Iterator[Client | None]:
    """The client on which to run a job of that size, or None for threads."""
    local, remote = options.describes_local_cluster, _has_scheduler(options)
    if local and remote:
        raise InputError(
            "--workers, --threads-per-worker and --memory-limit describe a local cluster, but a "
            "scheduler is given by --scheduler or Dask's configuration. Leave out one of the two."
        )
    if not remote and (options.tls_ca_file or options.tls_cert or options.tls_key):
        raise InputError("The TLS options are for connecting to a scheduler: give --scheduler.")
    report = options.performance_report
    if report and not Path(report).absolute().parent.is_dir():
        raise InputError(f"The folder of {report} does not exist.")
    overwrite = isinstance(options, RunOptions) and options.overwrite
    if report:
        check_file(report, overwrite=overwrite)
    if not (local or remote or report) and core_seconds / thread_count(None) < _SECONDS_IN_THREADS:
        yield None
        return

    if not remote:
        start_template()  # It imports while this process does.

    from distsparse.jobs.dask import connecting
    from distsparse.jobs.dask.monitor import page_address

    if remote:
        cluster = connecting.remote_cluster(
            options.scheduler,
            ca_file=options.tls_ca_file,
            cert=options.tls_cert,
            key=options.tls_key,
        )
    else:
        cluster = connecting.local_cluster(
            options.workers, options.threads_per_worker, options.memory_limit
        )
    with cluster as client, ExitStack() as stack:
        if page := page_address(client):
            logger.info("Dashboard: %s", page)
        if report:
            stack.enter_context(client.as_current())
            stack.enter_context(_reporting_performance(report, overwrite))
        yield client


@contextmanager
def _reporting_performance(location: str, overwrite: bool) -> Iterator[None]:
    from distributed import performance_report

    def save(page: Path) -> None:
        if page.exists():
            with new_file(location, overwrite=overwrite) as file:
                file.write(page.read_bytes())

    with tempfile.TemporaryDirectory() as folder, ExitStack() as ending:
        ending.callback(save, page := Path(folder, "report.html"))
        ending.enter_context(performance_report(str(page), mode="inline"))
        try:
            yield
        except JobError:
            ending.pop_all()  # Asking a stalled scheduler for the report would never return.
            raise


def print_summary(output: str) -> None:
    """Print the closing summary of a classification or clustering."""
    summary = (groups.store_attributes(output) or {})["summary"]
    statuses = [f"{n:,} {name.replace('_', ' ')}" for name, n in summary["status"].items()]
    classes = [f"{label}: {n:,}" for label, n in summary["classes"].items()]
    if len(classes) > _CLASSES_SHOWN:
        classes[_CLASSES_SHOWN:] = [f"and {len(classes) - _CLASSES_SHOWN:,} more"]
    print(f"{counted(summary['samples'], 'sample')} in {output}: {', '.join(statuses)}")
    print(f"Classes: {', '.join(classes)}")
    for sentence in outlook(summary):
        print(sentence)
    if "accuracy" in summary:
        right = f"{summary['correct']:,} of {summary['scored']:,}"
        print(f"Accuracy: {summary['accuracy']:.2%} ({right})")
    if unknown := summary.get("unknown_class"):
        print(f"Not scored: {unknown:,} whose label is no class of the training data")


def _has_scheduler(options: ClusterOptions) -> bool:
    if options.scheduler:
        return True
    import dask.config

    return bool(dask.config.get("scheduler-address", None))


@contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM, with which a batch system stops a command, as Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
