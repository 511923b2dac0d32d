"""The resources that the cluster's autoscaler may add."""

from functools import cache

import yaml

from actors.cluster import compat
from pga.core.json_types import JsonObject


@cache
def get_autoscaler_limits(gcs_address: str) -> dict[str, int]:
    """Return the workers' maximum "CPU" and "GPU" counts, or {} if no autoscaler config exists."""
    path = compat.find_autoscaling_config(gcs_address)
    if path is None:
        return {}
    config = yaml.safe_load(path.read_bytes())
    return {resource: _get_resource_limit(config, resource) for resource in ("CPU", "GPU")}


def _get_resource_limit(config: JsonObject, resource: str) -> int:
    """Return the total of `resource` if the autoscaler starts the workers that have the most."""
    max_workers = config.get("max_workers", 0)
    worker_amounts = []
    for name, node_type in config.get("available_node_types", {}).items():
        default_count = 0 if name == config.get("head_node_type") else max_workers
        worker_count = min(node_type.get("max_workers", default_count), max_workers)
        amount = node_type.get("resources", {}).get(resource, 0)
        worker_amounts += [amount] * worker_count
    return int(sum(sorted(worker_amounts, reverse=True)[:max_workers]))
