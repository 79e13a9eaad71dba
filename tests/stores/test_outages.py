"""A store that fails for a moment ends no job, and one that stays away is named."""

import errno
import gc
import itertools
import time
import weakref
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem

from distsparse.errors import JobError, StoreOutage
from distsparse.io.files import open_file, reading
from distsparse.jobs.launch import run_job
from distsparse.jobs.runtime import coordinator
from distsparse.jobs.runtime.lease import latest_attempt
from distsparse.stores import locations, outages
from distsparse.stores.outages import retrying
from distsparse.stores.patient import PatientFileSystem
from tests.jobs.runtime.conftest import background, job, script  # noqa: F401
from tests.jobs.squares import errors, pid_of_round, wait_until
from tests.stores.web_server import serving

boto = pytest.importorskip("botocore.exceptions")

REFUSED = boto.EndpointConnectionError(endpoint_url="http://127.0.0.1:1/?Signature=SECRET")


def answered(status):
    error = OSError(errno.EIO, "The store said no")
    error.__cause__ = boto.ClientError({"ResponseMetadata": {"HTTPStatusCode": status}}, "Get")
    return error


@pytest.fixture
def failing(monkeypatch):
    """Makes these methods of a class raise `error` whenever `is_out()`."""
    monkeypatch.setattr(outages, "_FIRST_PAUSE", 0.001)

    def wrapped(method, error, is_out):
        def request(*arguments, **options):
            if is_out():
                raise error
            return method(*arguments, **options)

        return request

    def fail(kind, names, error, is_out):
        for name in names.split():
            monkeypatch.setattr(kind, name, wrapped(getattr(kind, name), error, is_out))

    return fail


def every(count):
    return itertools.cycle([True] + [False] * (count - 1)).__next__


@pytest.mark.parametrize("error", [REFUSED, answered(500)])
def test_a_job_rides_out_failed_requests(job, tmp_path, failing, error):  # noqa: F811
    failing(MemoryFileSystem, "cat_file pipe_file rm_file cp_file", error, every(5))
    remote = replace(job, output=f"memory://{tmp_path.name}", rounds=2)
    run_job(remote)
    run_job(remote, overwrite=True)
    assert errors(remote) == [[0, 1]]


def test_a_stale_handle_is_retried(tmp_path, failing):
    locations.write_json(tmp_path / "a.json", 1)
    failing(LocalFileSystem, "cat_file", OSError(errno.ESTALE, "Stale file handle"), every(2))
    assert locations.read_json(tmp_path / "a.json") == 1


def test_a_file_is_read_on_from_where_it_failed(tmp_path, failing):
    content = bytes(range(256)) * 500
    with locations.whole_file(url := f"memory://{tmp_path.name}/a.bin") as file:
        file.write(content)
    failing(MemoryFile, "read", ConnectionResetError(), every(2))
    with open_file(url) as file:
        assert file.read() == content


def test_the_lease_is_renewed_after_an_outage(job, script, background, failing, monkeypatch):  # noqa: F811
    monkeypatch.setattr(coordinator, "RENEWAL_SECONDS", 0.02)
    (script / "0").write_text("wait")
    running = background(run_job, replace(job, rounds=1))
    pid_of_round(script, 0)
    refusals = [True] * 3
    failing(LocalFileSystem, "cat_file", REFUSED, lambda: refusals and refusals.pop())
    wait_until(lambda: not refusals)

    now = time.time()
    wait_until(lambda: latest_attempt(job.output).expires > now + outages.patience(), 20)
    (script / "0").unlink()
    running.result()


def test_a_lasting_outage_is_named_and_the_job_resumes(job, script, tmp_path, failing, monkeypatch):  # noqa: F811
    monkeypatch.setenv("DISTSPARSE_TIMEOUT", "0.2")
    remote, switch = replace(job, output=f"memory://{tmp_path.name}", rounds=2), script / "1.pid"
    armed = [True]
    failing(MemoryFileSystem, "cat_file pipe_file", REFUSED, lambda: armed and switch.exists())
    with pytest.raises(StoreOutage, match=r"memory://.* has failed .* Could not connect") as raised:
        run_job(remote)
    assert "SECRET" not in str(raised.value)

    armed.clear()
    run_job(remote)
    assert errors(remote) == [[0, 1]]


@pytest.mark.parametrize(
    ("error", "raised"),
    [(answered(400), OSError), (boto.NoCredentialsError(), JobError), (KeyError(), KeyError)],
)
def test_what_will_not_pass_is_not_retried(error, raised):
    tries = []

    def request():
        tries.append(1)
        raise error

    with pytest.raises(raised):
        outages.retrying("memory://a", request)
    assert tries == [1]


def test_s3s_own_errors_are_outages(tmp_path, monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    monkeypatch.setenv("DISTSPARSE_TIMEOUT", "0")
    with serving(tmp_path) as server:
        server.failures = 100
        once = {"retries": {"total_max_attempts": 1}}
        files = s3fs.S3FileSystem(
            anon=True, endpoint_url=f"http://{server.host}", config_kwargs=once
        )
        files.retries = 1
        with pytest.raises(StoreOutage, match="Internal Server Error"):
            PatientFileSystem(files, "s3://bucket").cat_file("bucket/a")
    with pytest.raises(StoreOutage, match="Could not connect"):
        PatientFileSystem(files, "s3://bucket").cat_file("bucket/a")


def test_an_outage_that_a_library_renames_is_not_the_inputs():
    def read_archive():
        try:
            raise StoreOutage("It is away.")
        except OSError:
            raise ValueError("Not a zip file") from None

    with pytest.raises(StoreOutage), reading("memory://a.npz", "npz"):
        read_archive()


def test_an_empty_attempt_file_holds_the_lease_until_it_expires(job, monkeypatch):  # noqa: F811
    run_job(replace(job, rounds=1))
    with locations.whole_file(f"{job.output}/job/attempt-0002.json"):
        pass
    assert latest_attempt(job.output).state == "running"
    monkeypatch.setenv("DISTSPARSE_TIMEOUT", "0.2")
    run_job(replace(job, rounds=2), overwrite=True)
    assert latest_attempt(job.output).number == 3


def test_a_missing_file_keeps_none_of_its_callers_arrays_in_memory(tmp_path):
    def work():
        points = np.zeros(3)
        with suppress(FileNotFoundError):
            retrying("here", (tmp_path / "missing").read_bytes)
        return weakref.ref(points)

    gc.disable()
    try:
        assert work()() is None
    finally:
        gc.enable()
