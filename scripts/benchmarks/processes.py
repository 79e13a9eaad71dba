"""A cluster of separate processes, as an operator starts it, for benchmarks to harm or weigh."""

import asyncio
import ctypes
import itertools
import multiprocessing
import os
import runpy
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil


def command(line):
    return [sys.executable, "-m", "distsparse", *shlex.split(line)]


def wait_until(condition, seconds=120):
    """Return the first true `condition()`, or raise TimeoutError."""
    for _ in range(int(seconds / 0.05)):
        if value := condition():
            return value
        time.sleep(0.05)
    raise TimeoutError


def kill(process):
    """Kill a process of ours, and its children."""
    if process.poll() is None:
        for member in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class Loopback:
    """Every process on this host's loopback address."""

    def host(self, number):
        """The namespace and the address of a host. The scheduler and client are on host 0."""
        return None, "127.0.0.1"

    def close(self):
        pass


class Namespaces:
    """A network namespace for each host, joined by a bridge in host 0's. It needs root."""

    def __init__(self):
        self._names = {}

    def host(self, number):
        address = f"10.77.0.{number + 1}"
        if number not in self._names:
            self._names[number] = name = f"distsparse-{os.getpid()}-{number}"
            subprocess.run(["ip", "netns", "add", name], check=True)
            if number == 0:
                self._ip(0, "link add eth0 type bridge")
            else:
                self._ip(0, f"link add port{number} type veth peer name eth0 netns {name}")
                self._ip(0, f"link set port{number} master eth0 up")
            self._ip(number, f"address add {address}/24 dev eth0")
            self._ip(number, "link set eth0 up")
            self._ip(number, "link set lo up")
        return self._names[number], address

    def unplug(self, number):
        self._ip(0, f"link set port{number} down")

    def close(self):
        for name in self._names.values():
            subprocess.run(["ip", "netns", "delete", name], check=True)

    def _ip(self, number, line):
        subprocess.run(["ip", "-netns", self._names[number], *line.split()], check=True)


def spawn(arguments, log, namespace, environment):
    """A new `python ARGUMENTS`."""
    prefix = ["ip", "netns", "exec", namespace] if namespace else []
    with log.open("a") as file:
        arguments = [*prefix, sys.executable, *arguments]
        return subprocess.Popen(arguments, stdout=file, stderr=file, env=environment)


class Fork:
    """As `spawn` for `-m MODULE ...`, but a fork of a process that has done the imports."""

    _context = multiprocessing.get_context("forkserver")
    _context.set_forkserver_preload(
        [
            *("distributed.cli.dask_scheduler", "distributed.cli.dask_worker", "s3fs"),
            *("unittest.mock", "distsparse.jobs.classify.shards", "distsparse.jobs.dask.detaching"),
            *("distsparse.cli.running", "distsparse.jobs.worker_template"),
        ]
    )

    def __init__(self, arguments, log, namespace, environment):
        self._process = self._context.Process(
            target=_run_module, args=(arguments[1:], log, namespace, environment)
        )
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill
        self.terminate, self.wait = self._process.terminate, self._process.join

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _run_module(arguments, log, namespace, environment):
    if namespace:
        handle = os.open(f"/run/netns/{namespace}", os.O_RDONLY)
        assert ctypes.CDLL(None).setns(handle, 0) == 0
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.update(environment)
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__")


class Cluster:
    """A scheduler and two single-threaded workers, run as in deploy/. Logs go to `folder`."""

    def __init__(self, folder, network=None, *, launch=spawn, memory="3GB"):
        self.folder, self.network = folder, network or Loopback()
        self.environment = dict(os.environ)
        self.workers = {}
        self._launch, self._memory = launch, memory
        self._numbers = itertools.count(1)
        self._started = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._stop()
        self.network.close()

    def start(self):
        """Start the cluster afresh."""
        self._stop()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.address = f"tcp://{self.network.host(0)[1]}:{port}"
        self.scheduler = self._dask(0, f"scheduler --port {port}")
        self.fill()

    def fill(self):
        """Bring the workers back to two, and wait until they have joined."""
        while len(self.workers) > 2:
            kill(self.workers.popitem()[1])
        while len(self.workers) < 2:
            self.add_worker()
        for number in self.workers:
            log = self.folder / f"host{number}.log"
            wait_until(lambda log=log: "Registered to" in log.read_text())

    def add_worker(self, setup=None):
        """Start a worker and return its number. It runs the code `setup` before any import."""
        number = next(self._numbers)
        line = f"worker {self.address} --nthreads 1 --memory-limit {self._memory} --no-nanny"
        self.workers[number] = self._dask(
            number, f"{line} --preload distsparse.jobs.retirement", setup
        )
        return number

    def submit(self, line):
        arguments = command(f"{line} --scheduler {self.address}")[1:]
        return self._start(self._launch, 0, arguments, "client.log")

    def _dask(self, number, line, setup=None):
        address = self.network.host(number)[1]
        line += f" --host {address} --dashboard-address {address}:0 --no-dashboard"
        launch, program = self._launch, ["-m", "dask"]
        if setup:
            launch, program = spawn, ["-c", f"{setup}\nimport dask.__main__ as m\nm.main()"]
        return self._start(launch, number, [*program, *line.split()], f"host{number}.log")

    def _start(self, launch, number, arguments, log):
        (self.folder / log).write_text("")
        namespace = self.network.host(number)[0]
        self._started.append(launch(arguments, self.folder / log, namespace, self.environment))
        return self._started[-1]

    def _stop(self):
        while self._started:
            kill(self._started.pop())
        self.workers = {}


class Gateway:
    """Stands on loopback in front of a server there, and fails on its behalf when told to."""

    SERVER_ERROR = b"HTTP/1.1 500 Internal Server Error\r\nConnection: close\r\n\r\n"

    def __init__(self, port):
        self._port, self._answer, self._open = port, None, set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._serve, "127.0.0.1", 0)
        )
        self.port = self._server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def fail(self, answer):
        """Cut all connections, and give new ones only the bytes `answer`. None ends that."""
        self._answer = answer
        for writer in list(self._open):
            self._loop.call_soon_threadsafe(writer.transport.abort)

    async def _serve(self, reader, writer):
        self._open.add(writer)
        with suppress(OSError):
            if (answer := self._answer) is None:
                answers, requests = await asyncio.open_connection("127.0.0.1", self._port)
                await asyncio.gather(_pass_on(reader, requests), _pass_on(answers, writer))
            else:
                await reader.read(2**16)
                writer.write(answer)
        writer.close()
        self._open.discard(writer)


async def _pass_on(reader, writer):
    with suppress(OSError):
        while chunk := await reader.read(2**16):
            writer.write(chunk)
            await writer.drain()
    writer.close()
