"""The command's own cluster: who is let in, and how it shares the machine."""

import os
import socket
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import urlopen

import psutil
import pytest
from distributed import Client, Security

from distsparse.jobs.dask import connecting, monitor
from distsparse.jobs.dask.connecting import local_cluster
from distsparse.jobs.dask.preflight import prepare_scheduler


def listening():
    processes = [me := psutil.Process(), *me.children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections()]
    return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}


@pytest.fixture(scope="module")
def local():
    """A client of a local cluster in a container of 1.5 GB, and the addresses that it opened."""
    before, environment = listening(), dict(os.environ)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connecting.memory, "memory_limit", lambda: 1_500_000_000)
        with local_cluster() as client:
            prepare_scheduler(client)
            yield client, listening() - before
    del environment["PYTEST_CURRENT_TEST"]
    assert {**os.environ, "PYTEST_CURRENT_TEST": ""} == {**environment, "PYTEST_CURRENT_TEST": ""}


def test_it_listens_on_loopback_only(local):
    _, opened = local
    assert len(opened) >= 5, "the scheduler, its dashboard, a nanny, a worker and its HTTP port"
    assert {address.ip for address in opened} == {"127.0.0.1"}


def test_it_fits_the_container(local):
    (worker,) = local[0].scheduler_info()["workers"].values()
    assert worker["memory_limit"] == 1_500_000_000


@pytest.mark.parametrize(
    ("given", "expected"),
    [((None, None), (2, 8, 10**9)), ((4, None), (4, 1, 5 * 10**8)), ((None, 16), (1, 16, 2e9))],
)
def test_many_cores_with_little_memory_get_few_workers(monkeypatch, given, expected):
    monkeypatch.setattr(connecting, "thread_count", lambda _: 16)
    monkeypatch.setattr(connecting.memory, "memory_limit", lambda: 2 * 10**9)
    assert connecting._share_machine(*given) == expected


@pytest.mark.parametrize("protocol", ["tcp", "tls"])
def test_a_client_without_its_credentials_is_refused(local, protocol):
    client, _ = local
    (worker,) = client.scheduler_info()["workers"].values()
    assert all(each.startswith("tls://") for each in (*client.nthreads(), worker["nanny"]))
    address = client.scheduler.address.replace("tls", protocol)
    security = Security.temporary() if protocol == "tls" else None
    with pytest.raises(OSError, match=r"(?i)connect|certificate"):
        Client(address, security=security, timeout=1, set_as_default=False)


def test_a_workers_http_port_serves_nothing(local):
    (worker,) = local[0].scheduler_info()["workers"].values()
    with pytest.raises(HTTPError, match="404"):
        urlopen(f"http://127.0.0.1:{worker['services']['dashboard']}/metrics")


def test_the_dashboard_answers_its_owner(local):
    with urlopen(monitor.page_address(local[0])) as response:
        assert b"distsparse" in response.read()


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="only root can be another user")
def test_the_dashboard_hangs_up_on_another_user(local):
    visit = """
import os, sys, urllib.request, encodings.idna
os.setuid(int(sys.argv[2]))
try:
    print(urllib.request.urlopen(sys.argv[1]).status)
except OSError:
    print("refused")
"""
    command = [sys.executable, "-c", visit, monitor.page_address(local[0])]
    answers = [subprocess.check_output([*command, user], text=True) for user in ("0", "65534")]
    assert answers == ["200\n", "refused\n"]


@pytest.mark.parametrize("platform", [sys.platform, "darwin"])
def test_only_an_open_connection_is_taken_for_the_owners(monkeypatch, platform):
    monkeypatch.setattr(monitor.sys, "platform", platform)
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as visitor:
            ports = visitor.getsockname()[1], server.getsockname()[1]
            assert monitor._is_owners(*ports)
        assert not monitor._is_owners(*ports)
