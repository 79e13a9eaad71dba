"""A stand-in for the kubelet, which runs a pod's command and environment as a local process.

It changes only what a container would have to itself: mounts become folders, addresses become
127.0.0.1, and ports become free ones.
"""

import base64
import os
import re
import subprocess
import sys
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path

from dask.utils import parse_bytes
from distributed import Client, Security

from distsparse.jobs.dask.certificates import as_secret, make_certificates
from tests.deploy.manifests import ROOT, pods, scheduler_service
from tests.jobs.object_store import free_ports
from tests.jobs.squares import wait_until

LOOPBACK = "127.0.0.1"


class Node(ExitStack):
    """Starts the resources' pods by name, and kills them when it is closed."""

    def __init__(self, resources, folder, secrets=None):
        super().__init__()
        self.data, self._folder = folder / "data", folder
        self.data.mkdir()
        self._pods, self._service = pods(resources), scheduler_service(resources)
        self._routes, self._n_started = {}, 0
        tls = as_secret(make_certificates(days=1))
        files = {name: base64.b64decode(text).decode() for name, text in tls["data"].items()}
        self._secrets = {tls["metadata"]["name"]: files, **(secrets or {})}
        self.certificates = files

    def start_scheduler(self):
        name, service = self._service
        self.scheduler = self.start(name)
        for port in service["ports"]:
            target = self.scheduler.ports[port["targetPort"]]
            self._routes[f"{name}:{port['port']}"] = f"{LOOPBACK}:{target}"
        self.address = f"tls://{LOOPBACK}:{self.scheduler.ports['tcp-comm']}"

    def connect(self, certificates=None, **settings):
        files = certificates or self.certificates
        security = Security(
            tls_ca_file=self.certificates["ca.crt"],
            tls_client_cert=files["tls.crt"],
            tls_client_key=files["tls.key"],
        )
        return Client(self.address, security=security, set_as_default=False, **settings)

    def start(self, name, *more_arguments, **injected):
        """Start a pod. `injected` holds the variables that the operator would add."""
        (container,) = self._pods[name]["spec"]["containers"]
        self._n_started += 1
        declared = container.get("ports", [])
        ports = dict(zip([port["name"] for port in declared], free_ports(2), strict=False))
        folder = self._folder / f"{name}-{self._n_started}"
        command, environment = self.resolve(name, folder, **injected)
        for port in declared:
            number = str(port["containerPort"])
            command = [re.sub(rf"(?<=[=:]){number}$", str(ports[port["name"]]), c) for c in command]
        command = [word.replace("0.0.0.0", LOOPBACK) for word in command]
        if name != self._service[0]:
            # An address that the Service does not answer to ends the test here, unresolved.
            scheme, _, service = environment["DASK_SCHEDULER_ADDRESS"].partition("://")
            environment["DASK_SCHEDULER_ADDRESS"] = f"{scheme}://{self._routes[service]}"
        pod = Pod(container, [*command, *more_arguments], environment, folder, ports)
        self.enter_context(pod)
        self.callback(pod.kill)
        return pod

    def resolve(self, name, folder, **injected):
        """A pod's command and environment, with its volumes set up in `folder`."""
        spec = self._pods[name]["spec"]
        (container,) = spec["containers"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        mounts = {
            mount["mountPath"]: self._provide(volumes[mount["name"]], folder / mount["name"])
            for mount in container["volumeMounts"]
        }
        environment = {"TMPDIR": str(mounts["/tmp"])}
        for source in container.get("envFrom", []):
            environment |= self._secrets[source["secretRef"]["name"]]
        for variable in container["env"]:
            value = _expand(variable.get("value") or _field(variable, container), environment)
            mount = next((path for path in mounts if Path(value).is_relative_to(path)), None)
            environment[variable["name"]] = (
                value.replace(mount, str(mounts[mount]), 1) if mount else value
            )
        environment = injected | environment
        words = container["command"] + container["args"]
        return [_expand(word, environment) for word in words], environment

    def _provide(self, volume, folder):
        if "persistentVolumeClaim" in volume:
            return self.data
        folder.mkdir(parents=True)
        if "secret" in volume:
            for name, content in self._secrets[volume["secret"]["secretName"]].items():
                (folder / name).write_text(content)
        return folder


class Pod(subprocess.Popen):
    def __init__(self, container, command, environment, folder, ports):
        self.container, self.ports, self._log = container, ports, folder / "log"
        image = {"PATH": str(Path(sys.executable).parent), "HOME": environment["TMPDIR"]}
        # With these, the workers find the tests' own jobs and the kernels compiled so far.
        image["PYTHONPATH"] = str(ROOT)
        image |= {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
        with self._log.open("w") as log:
            super().__init__(command, env=image | environment, cwd=folder, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def request(self, port, path, body=None):
        connection = HTTPConnection(LOOPBACK, self.ports[port])
        try:
            connection.request("POST" if body else "GET", path, body)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def passes_its_probes(self):
        assert self.poll() is None, self.log
        probes = [self.container[f"{kind}Probe"]["httpGet"] for kind in ("readiness", "liveness")]
        with suppress(ConnectionError):
            return all(self.request(probe["port"], probe["path"])[0] == 200 for probe in probes)

    def ready(self):
        wait_until(self.passes_its_probes)
        return self

    def succeeds(self):
        assert self.wait() == 0, self.log
        return self.log


def _field(variable, container):
    match variable["valueFrom"]:
        case {"resourceFieldRef": {"resource": resource}}:
            kind, name = resource.split(".")
            return str(parse_bytes(container["resources"][kind][name]))
        case {"fieldRef": {"fieldPath": path}}:
            job_name = "metadata.labels['batch.kubernetes.io/job-name']"
            return {"status.podIP": LOOPBACK, job_name: "distsparse-nightly-1"}[path]


def _expand(text, environment):
    return re.sub(r"\$\((\w+)\)", lambda reference: environment[reference[1]], text)
