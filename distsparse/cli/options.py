"""The options that several commands share. Importing them loads nothing heavy."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter, validators

Output = Annotated[str, Parameter(name=["--output", "-o"])]
Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]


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


@Parameter(name="*", group=Group("Running"))
@dataclass(frozen=True, kw_only=True)
class RunOptions(ClusterOptions):
    """Where and how a job runs. None of this changes its result.

    Parameters
    ----------
    overwrite
        Replace another job's result at the output. Only a distsparse store is ever replaced.
    detach
        Leave the job running on the scheduler's cluster, and return.
    """

    overwrite: bool = False
    detach: bool = False


DEFAULT_CLUSTER = ClusterOptions()
DEFAULT_RUN = RunOptions()
