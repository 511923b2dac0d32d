import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import ray.autoscaler
import yaml

from actors.cluster.autoscaler import get_autoscaler_limits

CLUSTER_FILE = Path(__file__).parents[2] / "cluster.yaml"
TEXT = CLUSTER_FILE.read_text()
CONFIG = yaml.safe_load(TEXT)


def test_cluster_file_matches_ray_schema():
    schema = json.loads(Path(ray.autoscaler.__file__).with_name("ray-schema.json").read_text())
    jsonschema.validate(CONFIG, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(CONFIG | {"environment": {}}, schema)


def test_cluster_file_requests_all_worker_gpus():
    workers = CONFIG["available_node_types"]["gpu"]
    assert f"PGA_GPUS={workers['max_workers'] * workers['resources']['GPU']}\n" in TEXT
    assert CONFIG["max_workers"] == workers["max_workers"]


def test_cluster_file_exposes_no_port_or_credential():
    assert "IamInstanceProfile" in CONFIG["available_node_types"]["gpu"]["node_config"]
    assert re.findall(r"dashboard-host=(\S+)", TEXT) == ["127.0.0.1"]
    assert not re.search(r"0\.0\.0\.0|AWS_|TOKEN|security_group", TEXT)


def test_cluster_file_excludes_no_source_file():
    source_paths = CLUSTER_FILE.parent.glob("pga/**/*.py")
    names = [part for path in source_paths for part in path.parts[-2:]]
    for pattern in CONFIG["rsync_exclude"]:
        assert not [name for name in names if Path(name).match(pattern)]


def test_autoscaler_limits_come_from_monitor_config():
    options = [f"--autoscaling-config={CLUSTER_FILE}", "--gcs-address=127.0.0.1:1"]
    command = [sys.executable, "-c", "input()", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as fake_monitor:
        assert get_autoscaler_limits("127.0.0.1:1") == {"CPU": 128, "GPU": 16}
        assert get_autoscaler_limits("127.0.0.1:2") == {}
        fake_monitor.communicate(b"\n")
