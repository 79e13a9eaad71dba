import logging
import os
import uuid
from contextlib import ExitStack

import dask
import pytest
from distributed import Client, LocalCluster

from tests.jobs.object_store import BUCKET, serving_s3

_shared = {}

# Dask would close for good a worker that it finds restarting 15 s after an earlier loss.
dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})


def loopback_cluster(n_workers, **settings):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit="3GB",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
        **settings,
    )


@pytest.fixture
def client(request):
    """A client of two single-threaded workers. It is not the default: pass it as `client`."""
    # Kept here and not by a session scope, which would start one for each module that imports it.
    if not _shared:
        _shared["cluster"] = cluster = loopback_cluster(2)
        _shared["client"] = client = Client(cluster, set_as_default=False)
        request.config.add_cleanup(cluster.close)
        request.config.add_cleanup(client.close)
    _shared["cluster"].scale(2)
    _shared["client"].wait_for_workers(2, timeout=60)
    return _shared["client"]


@pytest.fixture
def s3_url(request, client, tmp_path_factory, monkeypatch):
    """An empty folder on an S3 server, which this process and `client`'s workers can reach."""
    if "s3" not in _shared:
        stack = ExitStack()
        _shared["s3"] = stack.enter_context(serving_s3(tmp_path_factory.mktemp("s3")))
        request.config.add_cleanup(stack.close)
    environment = _shared["s3"]
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    client.run(lambda: os.environ.update(environment))
    return f"s3://{BUCKET}/{uuid.uuid4().hex[:8]}"
