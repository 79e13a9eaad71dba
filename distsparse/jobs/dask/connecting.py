"""Connecting to a cluster, or starting one that only this user can reach."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed import Client, LocalCluster, Security
from distributed.deploy.utils import nprocesses_nthreads

from distsparse.errors import InputError, JobError
from distsparse.jobs.dask.certificates import make_certificates
from distsparse.jobs.dask.monitor import OwnerOnly
from distsparse.jobs.dask.worker_processes import ENVIRONMENT, restoring_environment, start_template
from distsparse.kernels import memory
from distsparse.kernels.threads import thread_count
from distsparse.stores.outages import patience

_LOOPBACK = "127.0.0.1"
# A terminal sends Ctrl-C to the workers too. The command stops them, once the job's state is saved.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"
_SMALLEST_WORKER = 400e6  # The libraries alone take most of this.


@contextmanager
def local_cluster(
    workers: int | None = None,
    threads_per_worker: int | None = None,
    memory_limit: str | None = None,
) -> Iterator[Client]:
    """Start worker processes. By default they share this machine's cores and memory."""
    if memory_limit is not None:
        _check_memory_limit(memory_limit)
    workers, threads_per_worker, share = _share_machine(workers, threads_per_worker)
    settings: dict[str, object] = {
        "distributed.worker.multiprocessing-method": "forkserver" if start_template() else "spawn",
        **{f"distributed.nanny.pre-spawn-environ.{name}": v for name, v in ENVIRONMENT.items()},
        # Dask would close for good a worker that it finds restarting 15 s after an earlier loss.
        "distributed.deploy.lost-worker-timeout": "365d",
        # A model is memory that Dask can neither spill nor wait out: a paused worker would hang.
        "distributed.worker.memory.pause": False,
        # These workers are ours, so Dask may restart one that stays silent after its tasks moved.
        "distributed.scheduler.worker-ttl": f"{2 * patience()}s",
        # A worker's HTTP port cannot be closed, so it serves nothing.
        "distributed.worker.http.routes": [],
    }
    with dask.config.set(settings), restoring_environment():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Port 8787 is already in use")
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=threads_per_worker,
                memory_limit=memory_limit or share,
                security=_private_security(),
                protocol="tls",
                scheduler_kwargs={"plugins": [OwnerOnly()]},
                # `host` alone leaves the HTTP ports open on every interface.
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:8787",
                worker_dashboard_address=None,
                preload=[_IGNORE_CTRL_C],
                silence_logs=logging.CRITICAL,
            )
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client


def _share_machine(workers: int | None, threads: int | None) -> tuple[int, int, int]:
    """The number of workers, and the threads and bytes of each."""
    cores, n_bytes = thread_count(None), memory.memory_limit()
    if workers is None:
        # A container may have many cores and little memory, and threads share the libraries.
        affordable = int(n_bytes // (2 * _SMALLEST_WORKER))
        wanted = cores // threads if threads else nprocesses_nthreads(cores)[0]
        workers = max(1, min(wanted, affordable))
        threads = threads or math.ceil(cores / workers)
    return workers, threads or 1, int(max(n_bytes // workers, _SMALLEST_WORKER))


def _private_security() -> Security:
    """Credentials that live in memory. Dask's own temporary ones take longer, being RSA."""
    files = {name: content.decode() for name, content in make_certificates(days=3650).items()}
    own: dict[str, Any] = {
        f"tls_{role}_{part}": files[name]
        for role in ("scheduler", "worker", "client")
        for part, name in (("cert", "tls.crt"), ("key", "tls.key"))
    }
    return Security(require_encryption=True, tls_ca_file=files["ca.crt"], **own)


@contextmanager
def remote_cluster(
    address: str | None, *, ca_file: str | None, cert: str | None, key: str | None
) -> Iterator[Client]:
    """Connect to the scheduler at `address`, or to the one in Dask's configuration."""
    address = address or dask.config.get("scheduler-address")
    given = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
    settings: dict[str, Any] = {name: path for name, path in given.items() if path}
    for path in settings.values():
        if not Path(path).is_file():
            raise InputError(f"The TLS file {path} does not exist.")
    if settings:
        if not (ca_file and cert):
            raise InputError("TLS needs `tls_ca_file` and `tls_cert`, and usually `tls_key`.")
        address = address if "://" in address else f"tls://{address}"
        if not address.startswith("tls://"):
            raise InputError(f"With TLS settings, the scheduler must be at tls://, not {address}.")
    try:
        security = Security(require_encryption=True, **settings) if settings else Security()
        has_certificate = security.get_connection_args("client")["ssl_context"] is not None
    except OSError as error:
        raise InputError(f"Cannot use the TLS certificates and key: {error}") from error
    if address.startswith("tls://") and not has_certificate:
        raise InputError(f"{address} needs `tls_ca_file`, `tls_cert` and `tls_key`.")
    try:
        client = Client(address, security=security, set_as_default=False)
    except OSError as error:
        cause = error.__cause__ or error
        raise JobError(f"Cannot connect to the scheduler at {address}: {cause}") from error
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot use the scheduler address {address}: {error}") from error
    try:
        yield client
    finally:
        _close(client)


def _close(client: Client) -> None:
    # A client whose scheduler is gone would try to reconnect for half a minute, and log a
    # traceback when it is stopped.
    log = logging.getLogger("distributed.client")
    was_disabled, log.disabled = log.disabled, True
    with suppress(TimeoutError):
        client.close(timeout=2)
    log.disabled = was_disabled


def _check_memory_limit(text: str) -> None:
    try:
        enough = parse_bytes(text) >= _SMALLEST_WORKER
    except ValueError:
        enough = False
    if not enough:
        raise InputError(f"`memory_limit` takes a size of 400MB or more, as in 4GB: {text}.")
