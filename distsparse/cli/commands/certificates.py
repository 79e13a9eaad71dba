"""`distsparse certificates`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from distsparse.errors import InputError


def certificates(
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    days: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=36_500))] = 365,
) -> None:
    """Make a cluster's TLS certificates, and print them as a Secret for `kubectl create -f -`.

    Parameters
    ----------
    output
        Write ca.crt, tls.crt and tls.key to this folder instead.
    days
        How long they are valid.
    """
    import json
    import sys

    from distsparse.jobs.dask.certificates import as_secret, make_certificates, write_certificates

    if output:
        write_certificates(make_certificates(days), output)
        print(f"Wrote ca.crt, tls.crt and tls.key to {output}")
    elif sys.stdout.isatty():
        raise InputError(
            "The Secret holds a private key, so it is not shown. Pipe it to "
            "`kubectl create -f -`, or write files with --output FOLDER."
        )
    else:
        print(json.dumps(as_secret(make_certificates(days))))
