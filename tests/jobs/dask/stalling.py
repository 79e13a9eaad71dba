"""Stopping a worker of the tests' cluster for a while."""

import os
from contextlib import contextmanager

import psutil
import pytest


@pytest.fixture
def stall(client, monkeypatch):
    """Holds a worker's process still for a block, and checks that it is left in the cluster."""
    monkeypatch.setenv("DISTSPARSE_TIMEOUT", "3")

    @contextmanager
    def stall(pid):
        process, before = psutil.Process(pid), set(client.cluster.scheduler.workers)
        process.suspend()
        try:
            yield pid
            assert set(client.cluster.scheduler.workers) == before
        finally:
            process.resume()
        assert pid in client.run(os.getpid).values()

    return stall
