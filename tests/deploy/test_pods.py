"""The rendered manifests' commands and environments, run as processes on loopback."""

import json
import runpy
import signal
import socket
import ssl

import pandas as pd
import psutil
import pytest
from distributed import Client
from sklearn.datasets import load_digits

from distsparse import job_status, open_cube
from distsparse.cli.app import main
from distsparse.jobs.dask.certificates import make_certificates
from distsparse.jobs.dask.detaching import detach
from distsparse.jobs.runtime.coordinator import prepare
from distsparse.jobs.runtime.lease import latest_attempt
from tests.deploy.loopback import LOOPBACK, Node
from tests.deploy.manifests import DEPLOY, render
from tests.jobs.conftest import client, s3_url  # noqa: F401
from tests.jobs.squares import Squares, wait_until

DIGITS = load_digits().target


def write_example_data(location):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DATA", str(location))
        runpy.run_path(DEPLOY / "example_data.py")


def accuracy(output, truth):
    return (open_cube(output)["label"].to_numpy() == truth).mean()


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """The plain cluster with a shared volume, and two workers."""
    with Node(render("volume/cluster", "volume/jobs"), tmp_path_factory.mktemp("node")) as node:
        node.start_scheduler()
        node.workers = [node.start("distsparse-worker") for _ in range(2)]
        write_example_data(node.data)
        for pod in node.scheduler, *node.workers:
            pod.ready()
        node.client = node.enter_context(node.connect())
        node.client.wait_for_workers(2)
        yield node


def test_both_jobs_finish_over_tls(node):
    # Two partitions, so that halos travel between the workers too.
    jobs = node.start("distsparse-classify"), node.start("distsparse-cluster", "--partitions=2")
    for job in jobs:
        assert "Dashboard: http://localhost:8787/distsparse" in job.succeeds()
    assert accuracy(node.data / "classified.zarr", DIGITS[1000:]) > 0.95
    assert accuracy(node.data / "clustered.zarr", DIGITS) > 0.9
    _, metrics = node.scheduler.request("http-dashboard", "/metrics")
    assert "classified.zarr" in metrics
    assert "clustered.zarr" in metrics


def test_workers_take_their_size_from_the_pods_limits(node):
    workers = node.client.scheduler_info(n_workers=-1)["workers"]
    assert {(each["nthreads"], each["memory_limit"]) for each in workers.values()} == {(4, 2**33)}
    assert all(address.startswith("tls://") for address in workers)


def test_pods_listen_only_on_the_ports_that_they_declare(node):
    for pod in node.scheduler, *node.workers:
        sockets = psutil.Process(pod.pid).net_connections()
        listening = {tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN}
        assert listening == {(LOOPBACK, port) for port in pod.ports.values()}
    assert node.scheduler.request("http-dashboard", "/api/v1")[0] == 404


def test_a_client_without_the_clusters_certificate_is_refused(node):
    trusting = ssl.create_default_context(cadata=node.certificates["ca.crt"])
    trusting.check_hostname = False
    trusting.maximum_version = ssl.TLSVersion.TLSv1_2  # Its handshake waits for the verdict.
    for pod in node.scheduler, node.workers[0]:
        with (
            socket.create_connection((LOOPBACK, pod.ports["tcp-comm"])) as connection,
            pytest.raises((ssl.SSLError, ConnectionError)),
        ):
            trusting.wrap_socket(connection)
        wait_until(lambda pod=pod: "PEER_DID_NOT_RETURN_A_CERTIFICATE" in pod.log, seconds=10)

    with pytest.raises(OSError, match="TCP"):
        Client(node.address.replace("tls", "tcp"), timeout=0.5, set_as_default=False)
    foreign = {name: content.decode() for name, content in make_certificates(days=1).items()}
    with pytest.raises(OSError, match=r"Timed out|TLS"):
        node.connect(foreign, timeout=0.5)


def test_on_sigterm_a_worker_finishes_its_tasks_and_hands_the_rest_over(node, tmp_path):
    rounds = range(10)  # More than the threads of both workers.
    for number in rounds:
        (tmp_path / str(number)).write_text("wait")
    job = Squares(output=tmp_path / "out", script=str(tmp_path), rounds=len(rounds))
    detach(prepare(job), node.client)
    (leaving,) = (pod for pod in node.workers if pod.pid == latest_attempt(tmp_path / "out").pid)
    address = f"tls://{LOOPBACK}:{leaving.ports['tcp-comm']}"
    only_copy = node.client.scatter("irreplaceable", workers=[address])

    def rounds_begun():
        files = tmp_path.glob("*.pid")
        return {file.stem for file in files if file.read_text() == str(leaving.pid)}

    def status():
        return node.client.scheduler_info(n_workers=-1)["workers"][address]["status"]

    wait_until(lambda: len(rounds_begun()) == 4)
    begun = rounds_begun()
    leaving.send_signal(signal.SIGTERM)
    wait_until(lambda: status() == "closing_gracefully")
    assert leaving.passes_its_probes()
    for number in begun:
        (tmp_path / number).unlink()
    leaving.succeeds()
    node.workers.remove(leaving)

    for number in rounds:
        (tmp_path / str(number)).unlink(missing_ok=True)
    assert main(["status", "--watch", str(tmp_path / "out")]) == 0
    assert open_cube(tmp_path / "out")["error"].values.tolist() == [[n**2 for n in rounds]]
    assert rounds_begun() == begun  # It began no other, and none of these ran again.
    assert latest_attempt(tmp_path / "out").pid == node.workers[0].pid
    assert only_copy.result() == "irreplaceable"


def test_the_operators_job_finishes_and_its_worker_retires_by_name(tmp_path):
    with Node(render("operator/job"), tmp_path) as node:
        write_example_data(node.data)
        node.start_scheduler()
        worker = node.start("distsparse-once-worker", DASK_WORKER_NAME="its-deployment")
        node.start("distsparse-once-runner").succeeds()
        assert accuracy(node.data / "classified.zarr", DIGITS[1000:]) > 0.95

        # The two requests with which the operator scales a cluster.
        scheduler = node.scheduler.ready()
        assert "workers" in scheduler.request("http-dashboard", "/api/v1/adaptive_target")[1]
        _, retired = scheduler.request("http-dashboard", "/api/v1/retire_workers", '{"n": 1}')
        assert [each["name"] for each in json.loads(retired).values()] == ["its-deployment"]
        worker.send_signal(signal.SIGTERM)
        worker.succeeds()


@pytest.mark.parametrize("storage", ["volume", "s3"])
def test_the_other_jobs_arguments_fit_together(storage, tmp_path, request):
    secrets = storage == "s3" and {"distsparse-s3": {"DATA": request.getfixturevalue("s3_url")}}
    with Node(render(f"{storage}/cluster", f"{storage}/jobs"), tmp_path, secrets) as node:
        data = node.resolve("distsparse-worker", tmp_path / "worker")[1]["DATA"]
        write_example_data(data)
        for job in "convert", "fit", "nightly", "classify", "export", "report":
            (_, *arguments), _ = node.resolve(f"distsparse-{job}", tmp_path / job)
            assert main(arguments + ["--method=nn"] * (job in ("fit", "classify"))) == 0
        assert job_status(f"{data}/distsparse-nightly-1.zarr")["state"] == "done"
        assert (pd.read_csv(f"{data}/classified.csv")["label"] == DIGITS[1000:]).mean() > 0.9
