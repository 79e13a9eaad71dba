"""A real S3-compatible server, SeaweedFS, on loopback with made-up credentials."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

BUCKET = "bucket"
_PORTS = [
    f"{service}.port{protocol}"
    for service in ("master", "volume", "filer", "s3")
    for protocol in ("", ".grpc")
]


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def serving_s3(folder):
    """Yield the environment variables with which a process reaches the server, and only it."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    credentials = {"accessKey": "made-up", "secretKey": "made-up-too"}
    identity = {"name": "test", "credentials": [credentials], "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": credentials["accessKey"],
        "AWS_SECRET_ACCESS_KEY": credentials["secretKey"],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    command = [
        *("weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"),
        *("-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"),
        *("-master.electionTimeout=300ms", "-master.heartbeatInterval=100ms"),
        *("-volume.max=32", "-volume.minFreeSpace=0", "-volume.preStopSeconds=0"),
        *("-s3", f"-s3.config={folder / 's3.json'}", "-s3.port.iceberg=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as server,
    ):
        try:
            _create_bucket(environment, ports["s3.port"], server)
            yield environment
        finally:
            server.kill()


def _create_bucket(environment, port, server):
    import s3fs

    while True:
        assert server.poll() is None, "SeaweedFS did not start"
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.1)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem(skip_instance_cache=True).mkdir(BUCKET)
