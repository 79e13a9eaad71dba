"""Rendering the overlays, and finding the pods in them."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
OVERLAYS = sorted(
    file.parent.relative_to(DEPLOY / "overlays").as_posix()
    for file in DEPLOY.glob("overlays/**/kustomization.yaml")
)


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"`{program}` is not on PATH")


def render(*overlays):
    """The resources of these overlays, as copies that a test may change."""
    return [each for overlay in overlays for each in yaml.safe_load_all(_kustomize(overlay))]


def of_kind(resources, kind):
    return [resource for resource in resources if resource["kind"] == kind]


def pods(resources):
    """Each pod that the resources would lead to, by name, labelled as its controller would."""
    found = {}
    for resource in resources:
        name, spec = resource["metadata"]["name"], resource["spec"]
        match resource["kind"]:
            case "Deployment" | "Job":
                found[name] = spec["template"]
            case "CronJob":
                found[name] = spec["jobTemplate"]["spec"]["template"]
            case "DaskCluster":
                found |= _operator_pods(resource, spec)
            case "DaskJob":
                found |= _operator_pods(resource, spec["cluster"]["spec"] | {"runner": spec["job"]})
    return {
        name: {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": template["metadata"]["labels"]},
            "spec": template["spec"],
        }
        for name, template in found.items()
    }


def scheduler_service(resources):
    """The name and the spec of the scheduler's Service, which the operator may be left to make."""
    for resource in resources:
        name, spec = resource["metadata"]["name"], resource["spec"]
        match resource["kind"]:
            case "Service":
                return name, spec
            case "DaskCluster":
                return f"{name}-scheduler", spec["scheduler"]["service"]
            case "DaskJob":
                return f"{name}-scheduler", spec["cluster"]["spec"]["scheduler"]["service"]
    raise LookupError("No scheduler.")


def _operator_pods(owner, roles):
    cluster = owner["metadata"]["name"]
    labels = owner["metadata"]["labels"] | {"dask.org/cluster-name": cluster}
    return {
        f"{cluster}-{role}": {
            "metadata": {"labels": labels | {"dask.org/component": role}},
            "spec": settings["spec"],
        }
        for role, settings in roles.items()
    }


@cache
def _kustomize(overlay):
    require("kubectl")
    command = ["kubectl", "kustomize", DEPLOY / "overlays" / overlay]
    environment = os.environ | {"KUBECONFIG": os.devnull}
    rendered = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (rendered.returncode, rendered.stderr) == (0, "")
    return rendered.stdout
