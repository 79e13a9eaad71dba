"""A real kube-apiserver and its etcd on loopback. It has no nodes, so it runs no pod."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from distsparse.jobs.dask.certificates import make_certificates, write_certificates
from tests.deploy.manifests import require
from tests.jobs.object_store import free_ports
from tests.jobs.squares import wait_until

NAMESPACE = "distsparse"


@contextmanager
def serving_kubernetes(folder):
    """Yield a function that runs kubectl against the server, and can reach no other."""
    require("etcd", "kube-apiserver", "kubectl")
    store, peer, address = (f"127.0.0.1:{port}" for port in free_ports(3))
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    write_certificates(make_certificates(days=1), folder)  # It needs a key pair to sign tokens.
    (folder / "kubeconfig").write_text(json.dumps(_kubeconfig(address, token)))
    etcd = [
        *("etcd", "--data-dir=etcd", "--unsafe-no-fsync"),
        *(f"--listen-client-urls=http://{store}", f"--advertise-client-urls=http://{store}"),
        *(f"--listen-peer-urls=http://{peer}", f"--initial-advertise-peer-urls=http://{peer}"),
        f"--initial-cluster=default=http://{peer}",
    ]
    api_server = [
        *("kube-apiserver", f"--etcd-servers=http://{store}", "--cert-dir=."),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
        *(f"--secure-port={address.partition(':')[2]}", "--endpoint-reconciler-type=none"),
        *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
        "--service-account-key-file=tls.crt",
        "--service-account-signing-key-file=tls.key",
        "--service-account-issuer=https://127.0.0.1",
        "--service-cluster-ip-range=127.77.0.0/24",
    ]

    def kubectl(*arguments, input=None, check=True):
        command = ["kubectl", "--kubeconfig=kubeconfig", "--cache-dir=cache", *arguments]
        done = subprocess.run(command, input=input, cwd=folder, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    def is_ready():
        assert all(server.poll() is None for server in servers), (folder / "log").read_text()
        return kubectl("get", "--raw=/readyz", check=False).returncode == 0

    with ExitStack() as stack:
        log, servers = stack.enter_context((folder / "log").open("w")), []
        for command in etcd, api_server:
            server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
            servers.append(stack.enter_context(server))
            stack.callback(server.kill)
        wait_until(is_ready, seconds=30)
        yield kubectl


def _kubeconfig(address, token):
    cluster = {"server": f"https://{address}", "certificate-authority": "apiserver.crt"}
    context = {"cluster": "test", "user": "test", "namespace": NAMESPACE}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": context}],
        "current-context": "test",
    }
