import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

# Ray is imported first, so it reads its environment variables before `connect` sets them.
_EMBEDDED_CLUSTER_SCRIPT = """
import json, os, sys
import ray
from ray._raylet import AuthenticationMode, get_authentication_mode
from actors.cluster.connection import connect

report = {}
try:
    with connect(log_to_driver=False):
        report["gcs_host"] = ray.get_runtime_context().gcs_address.rpartition(":")[0]
        report["node_addresses"] = [node["NodeManagerAddress"] for node in ray.nodes()]
        report["requires_token"] = get_authentication_mode() == AuthenticationMode.TOKEN
        names = ["HOME", "RAY_USAGE_STATS_ENABLED"]
        read_environment = ray.remote(lambda: [os.environ[name] for name in names])
        report["worker_environment"] = ray.get(read_environment.remote())
        ray.get(ray.remote(lambda: 1 / 0).remote())
except Exception as error:
    report["is_plain_error"] = type(error) is ZeroDivisionError
report["is_token_set"] = "RAY_AUTH_TOKEN" in os.environ
print(json.dumps(report))
"""


@pytest.mark.slow
def test_embedded_cluster_is_private_if_ray_was_imported_first():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    command = [sys.executable, "-c", _EMBEDDED_CLUSTER_SCRIPT]
    output = subprocess.check_output(command, env=environment, text=True, timeout=300)
    assert json.loads(output.splitlines()[-1]) == {
        "gcs_host": "127.0.0.1",
        "node_addresses": ["127.0.0.1"],
        "requires_token": True,
        "worker_environment": [str(Path.home()), "0"],
        "is_plain_error": True,
        "is_token_set": False,
    }
