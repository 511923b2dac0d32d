import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from typer.testing import CliRunner

ROOT = Path(__file__).parents[2]
RAY_COMMAND = str(Path(sys.executable).with_name("ray"))


def to_flags(options):
    return [
        f"--{name.replace('_', '-')}={value}"
        for name, value in options.items()
        if value is not None
    ]


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@pytest.fixture(scope="session")
def run_cli():
    """Runs a `pga` command in this process. Keywords become flags."""
    from jobs.cli import app

    def invoke(*arguments, **options):
        return CliRunner().invoke(app, [*arguments, *to_flags(options)], catch_exceptions=False)

    return invoke


@pytest.fixture(scope="session")
def run_script():
    """Runs jobs/NAME.py in a subprocess, optionally through a `launcher` command."""

    def invoke(name, launcher=(), env=None, **options):
        script_path = str(ROOT / "jobs" / f"{name}.py")
        command = [*launcher, sys.executable, script_path, *to_flags(options)]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)

    return invoke


@pytest.fixture
def ray_head(s3, tmp_path_factory, find_free_port):
    """A Ray head with one CPU on loopback, and the command that submits a job to it."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    env = os.environ | {
        "HOME": str(home),
        "RAY_AUTH_TOKEN": os.urandom(16).hex(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    dashboard_port = find_free_port()
    options = {
        "num_cpus": 1,
        "node_ip_address": "127.0.0.1",
        "port": find_free_port(),
        "dashboard_port": dashboard_port,
        "dashboard_agent_listen_port": find_free_port(),
    }
    start_command = [RAY_COMMAND, "start", "--head", "--block", *to_flags(options)]
    address = f"--address=http://127.0.0.1:{dashboard_port}"
    with subprocess.Popen(
        start_command, env=env | {"PYTHONUNBUFFERED": "1"}, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any("--block" in line for line in process.stdout), "Ray did not start"
            yield SimpleNamespace(
                env=env, submit_command=[RAY_COMMAND, "job", "submit", address, "--"]
            )
        finally:
            kill_process_tree(process)


@pytest.fixture(scope="module")
def ray_cluster():
    """One embedded cluster, which all the commands of a test module share."""
    from actors.cluster.connection import connect

    # The cluster outlives each command, so a late worker log line would land in the next output.
    with connect(log_to_driver=False):
        yield


@pytest.fixture
def force_ray_executor(ray_cluster, monkeypatch):
    monkeypatch.setattr("pga.execution.run_job.is_small_job", lambda *_: False)
