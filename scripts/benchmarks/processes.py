"""A cluster of separate processes, as an operator starts it, for benchmarks to harm or weigh."""

import itertools
import os
import shlex
import socket
import subprocess
import sys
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
        """The command prefix and the address of a host. The scheduler and client are on host 0."""
        return [], "127.0.0.1"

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
        return ["ip", "netns", "exec", self._names[number]], address

    def unplug(self, number):
        self._ip(0, f"link set port{number} down")

    def close(self):
        for name in self._names.values():
            subprocess.run(["ip", "netns", "delete", name], check=True)

    def _ip(self, number, line):
        subprocess.run(["ip", "-netns", self._names[number], *line.split()], check=True)


class Cluster:
    """A scheduler and two single-threaded workers, each under a nanny. Logs go to `folder`."""

    def __init__(self, folder, network=None):
        self.folder, self.network = folder, network or Loopback()
        self.workers = {}
        self._numbers = itertools.count(1)
        self._started = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for process in self._started:
            kill(process)
        self.network.close()

    def start(self):
        """Start the cluster afresh."""
        for process in self._started:
            kill(process)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.address = f"tcp://{self.network.host(0)[1]}:{port}"
        self.scheduler = self._dask(0, f"scheduler --port {port}")
        self.workers = {}
        self.fill()

    def fill(self):
        """Bring the workers back to two, and wait until they have joined."""
        while len(self.workers) < 2:
            self.add_worker()
        for number in self.workers:
            log = self.folder / f"host{number}.log"
            wait_until(lambda log=log: "Registered to" in log.read_text())

    def add_worker(self):
        number = next(self._numbers)
        line = f"worker {self.address} --nthreads 1 --memory-limit 3GB"
        self.workers[number] = self._dask(number, line)

    def worker_process(self, number):
        """The process that computes, which is a child of the nanny."""
        children = psutil.Process(self.workers[number].pid).children()
        return next(child for child in children if "spawn_main" in " ".join(child.cmdline()))

    def submit(self, line):
        return self._start(0, command(f"{line} --scheduler {self.address}"), "client.log")

    def _dask(self, number, line):
        address = self.network.host(number)[1]
        line += f" --host {address} --dashboard-address {address}:0"
        return self._start(
            number, [sys.executable, "-m", "dask", *line.split()], f"host{number}.log"
        )

    def _start(self, number, arguments, log):
        with (self.folder / log).open("w") as file:
            arguments = [*self.network.host(number)[0], *arguments]
            self._started.append(subprocess.Popen(arguments, stdout=file, stderr=file))
        return self._started[-1]
