"""What a real API server says of the manifests, and what it cannot see in them."""

import base64
import json
import os
from pathlib import Path

import pytest

from distsparse.cli.app import main
from tests.deploy.api_server import NAMESPACE, serving_kubernetes
from tests.deploy.manifests import DEPLOY, OVERLAYS, of_kind, pods, render, scheduler_service
from tests.jobs.squares import wait_until

STRICT = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors")
CLUSTERS = [overlay for overlay in OVERLAYS if not overlay.endswith("/jobs")]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with serving_kubernetes(tmp_path_factory.mktemp("kubernetes")) as kubectl:
        kubectl("create", "namespace", NAMESPACE)
        modes = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        kubectl("label", "namespace", NAMESPACE, *modes)
        kubectl("create", "serviceaccount", "default")  # A controller's work, in a whole cluster.
        yield kubectl


@pytest.fixture(scope="module")
def operator(kubectl):
    if not (definitions := os.environ.get("DISTSPARSE_OPERATOR_CRDS")):
        pytest.skip("DISTSPARSE_OPERATOR_CRDS names no folder of dask-kubernetes's CRDs")
    kubectl("create", "-f", Path(definitions).absolute())
    # kubectl's wait gives up on a definition that has no conditions yet.
    established = ("wait", "--for=condition=Established", "crd", "--all")
    wait_until(lambda: kubectl(*established, check=False).returncode == 0, seconds=10)


def submit(kubectl, resources, check=True):
    listed = {"apiVersion": "v1", "kind": "List", "items": list(resources)}
    return kubectl(*STRICT, "-f", "-", input=json.dumps(listed), check=check)


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_server_accepts_an_overlay_and_its_pods(kubectl, overlay, request):
    if overlay.startswith("operator/"):
        request.getfixturevalue("operator")
    resources = render(overlay)
    accepted = kubectl(*STRICT, "-k", DEPLOY / "overlays" / overlay)
    assert accepted.stdout.count("created") == len(resources)
    # The server takes the pods inside the operator's resources on trust, so lift them out.
    lifted = pods(resources).values()
    assert submit(kubectl, lifted).stdout.count("created") == len(lifted) >= 2


def test_the_server_accepts_the_claim_that_the_pods_mount(kubectl):
    claim = kubectl(*STRICT, "-f", DEPLOY / "volume-claim.yaml", "-o=jsonpath={.metadata.name}")
    for pod in pods(render("volume/cluster", "volume/jobs")).values():
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        assert volumes["data"]["persistentVolumeClaim"]["claimName"] == claim.stdout


def test_a_label_picks_one_job(kubectl):
    picked = kubectl(*STRICT, "-k", DEPLOY / "overlays/volume/jobs", "-l=distsparse/job=classify")
    assert picked.stdout == "job.batch/distsparse-classify created (server dry run)\n"


@pytest.mark.parametrize("overlay", ["volume/cluster", "operator/cluster"])
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"readynessProbe": {}}, "unknown field"),
        ({"securityContext": {}}, "violate"),
        ({"resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}}, "less than or equal"),
    ],
)
def test_the_server_rejects_a_planted_fault(kubectl, overlay, fault, complaint):
    resources = render(overlay)
    worker = pods(resources)["distsparse-worker"]
    worker["spec"]["containers"][0].update(fault)  # The Deployment holds this same spec.
    refused = submit(kubectl, of_kind(resources, "Deployment") or [worker], check=False)
    assert refused.returncode != 0
    assert complaint in refused.stderr


@pytest.mark.usefixtures("operator")
def test_the_server_rejects_a_fault_in_the_operators_own_fields(kubectl):
    (cluster,) = of_kind(render("operator/cluster"), "DaskCluster")
    cluster["spec"]["worker"]["replica"] = 2
    assert "unknown field" in submit(kubectl, [cluster], check=False).stderr


def test_one_command_makes_the_secret_and_a_second_run_replaces_nothing(kubectl, capsys):
    printed = []
    for expected_status in (0, 1):
        assert main(["certificates"]) == 0
        printed.append(capsys.readouterr().out)
        created = kubectl("create", "-f", "-", input=printed[-1], check=False)
        assert created.returncode == expected_status
    stored = json.loads(kubectl("get", "secret", "distsparse-tls", "-o=json").stdout)["data"]
    assert stored == json.loads(printed[0])["data"]
    assert b"PRIVATE KEY" in base64.b64decode(stored["tls.key"])


@pytest.mark.parametrize("overlay", CLUSTERS)
def test_the_service_is_internal_and_selects_only_the_scheduler(overlay):
    resources = render(overlay, "volume/jobs")
    name, service = scheduler_service(resources)
    assert service["type"] == "ClusterIP"
    labels = {name: pod["metadata"]["labels"] for name, pod in pods(resources).items()}
    assert [pod for pod in labels if service["selector"].items() <= labels[pod].items()] == [name]


@pytest.mark.parametrize("overlay", CLUSTERS)
def test_only_our_own_pods_reach_any_port_but_the_dashboards(overlay):
    resources = render(overlay, "volume/jobs", "s3/jobs")
    (policy,) = (policy["spec"] for policy in of_kind(resources, "NetworkPolicy"))
    for pod in pods(resources).values():
        assert policy["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    own, *others = policy["ingress"]
    assert own == {"from": [{"podSelector": policy["podSelector"]}]}
    for rule in others:
        assert rule["from"]
        assert rule["ports"] == [{"protocol": "TCP", "port": 8787}]
