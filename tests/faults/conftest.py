"""A Ray cluster of several nodes on loopback, and an S3 proxy that can simulate an outage."""

import os
import select
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil
import pytest

from actors.cluster.compat import BOOTSTRAP_CONFIG_NAME, BOOTSTRAP_CONFIG_TEXT
from tests.faults import worker_node
from tests.jobs.conftest import RAY_COMMAND, ROOT, kill_process_tree, to_flags

_POLL_INTERVAL_SECONDS = 0.1
_BUFFER_BYTES = 2**16


def wait_until(condition, timeout_seconds=240):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} seconds"
        time.sleep(_POLL_INTERVAL_SECONDS)


class TcpProxy(socketserver.ThreadingTCPServer):
    """Forwards connections to a port on loopback, and drops them all while `is_down` is set."""

    daemon_threads = True

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), None)
        self.upstream_port = upstream_port
        self.is_down = False

    def finish_request(self, client, _):
        upstream = socket.create_connection(("127.0.0.1", self.upstream_port))
        with upstream, suppress(OSError):
            while not self.is_down:
                readable, _, _ = select.select([client, upstream], [], [], _POLL_INTERVAL_SECONDS)
                for source in readable:
                    data = source.recv(_BUFFER_BYTES)
                    if not data:
                        return
                    destination = upstream if source is client else client
                    destination.sendall(data)


@pytest.fixture(scope="module")
def s3_proxy(s3):
    with TcpProxy(urlsplit(s3.meta.endpoint_url).port) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


class RayNode(NamedTuple):
    process: subprocess.Popen
    cache_directory: Path

    def find_actor_processes(self):
        """Return the processes of Ray Data's actors on this node."""
        actor_processes = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if "MapWorker" in " ".join(process.cmdline()):
                    actor_processes.append(process)
        return actor_processes


class Driver(NamedTuple):
    process: subprocess.Popen
    log_path: Path

    def read_output(self):
        return self.log_path.read_text()

    def assert_exit_code(self, expected, timeout_seconds=400):
        assert self.process.wait(timeout_seconds) == expected, self.read_output()


class LocalCluster:
    """A head that offers no CPU, and workers of one CPU each."""

    def __init__(self, home, s3_endpoint, find_free_port):
        (home / BOOTSTRAP_CONFIG_NAME).write_text(BOOTSTRAP_CONFIG_TEXT)
        port = find_free_port()
        self.home = home
        self.address = f"127.0.0.1:{port}"
        self.workers = []
        self.drivers = []
        self.environment = os.environ | {
            "HOME": str(home),
            "AWS_ENDPOINT_URL": s3_endpoint,
            "PYTHONPATH": str(ROOT),
            "PYTHONUNBUFFERED": "1",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        options = {
            "port": port,
            "num_cpus": 0,
            "dashboard_agent_listen_port": find_free_port(),
            "node_ip_address": "127.0.0.1",
            "include_dashboard": "false",
        }
        command = [RAY_COMMAND, "start", "--head", "--block", *to_flags(options)]
        self.head = self._start_node(command, ready_message="--block")

    def _start_node(self, command, ready_message):
        cache_directory = Path(tempfile.mkdtemp(dir=self.home))
        environment = self.environment | {"XDG_CACHE_HOME": str(cache_directory)}
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        assert any(ready_message in line for line in process.stdout), "Ray did not start"
        return RayNode(process, cache_directory)

    def add_worker(self, gpu_count=0):
        command = [sys.executable, "-m", "tests.faults.worker_node", self.address, str(gpu_count)]
        self.workers.append(self._start_node(command, worker_node.READY_MESSAGE))

    def kill_last_worker(self):
        kill_process_tree(self.workers.pop().process)

    def set_worker_count(self, worker_count):
        while len(self.workers) < worker_count:
            self.add_worker()
        while len(self.workers) > worker_count:
            self.kill_last_worker()

    def has_actors(self):
        return any(node.find_actor_processes() for node in (self.head, *self.workers))

    def start_driver(self, *arguments, environment=None, **options):
        """Start Python as `ray job submit` would. Keywords become command-line options."""
        log_path = self.home / f"driver-{len(self.drivers)}.log"
        driver_environment = {
            **self.environment,
            "RAY_ADDRESS": self.address,
            "TMPDIR": str(self.home),
            "RAY_TMPDIR": os.environ.get("TMPDIR", "/tmp"),
            **(environment or {}),
        }
        command = [sys.executable, *arguments, *to_flags(options)]
        with log_path.open("w") as log:
            process = subprocess.Popen(
                command, env=driver_environment, cwd=ROOT, stdout=log, stderr=log
            )
        self.drivers.append(Driver(process, log_path))
        return self.drivers[-1]

    def shut_down(self):
        for member in (*self.drivers, *self.workers, self.head):
            if member.process.poll() is None:
                kill_process_tree(member.process)


@pytest.fixture(scope="module")
def cluster(s3_proxy, tmp_path_factory, find_free_port):
    s3_endpoint = f"http://127.0.0.1:{s3_proxy.server_address[1]}"
    cluster = LocalCluster(tmp_path_factory.mktemp("home"), s3_endpoint, find_free_port)
    yield cluster
    cluster.shut_down()
