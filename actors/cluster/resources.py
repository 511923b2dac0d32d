"""The CPUs and GPUs that the cluster has, and those that it can scale up to."""

import os
from typing import Literal, NamedTuple

import ray

from actors.cluster.autoscaler import get_autoscaler_limits
from pga.core.errors import ErrorCode, PgaError

Resource = Literal["CPU", "GPU"]


class NodeResources(NamedTuple):
    cpu_count: int
    gpu_count: int
    memory_bytes: int


def get_nodes() -> list[NodeResources]:
    """Return the resources of the nodes that are alive."""
    node_resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [
        NodeResources(
            cpu_count=int(resources.get("CPU", 0)),
            gpu_count=int(resources.get("GPU", 0)),
            memory_bytes=int(resources.get("memory", 0)),
        )
        for resources in node_resources
    ]


def _get_current_count(resource: Resource) -> int:
    return int(ray.cluster_resources().get(resource, 0))


def get_max_count(resource: Resource) -> int:
    """Return the cluster's current count of `resource`, or its autoscaler's limit if greater."""
    limits = get_autoscaler_limits(ray.get_runtime_context().gcs_address)
    return max(_get_current_count(resource), limits.get(resource, 0))


def _read_gpus_variable() -> int | None:
    """Return PGA_GPUS, or None if it is unset or the cluster is embedded and so cannot grow."""
    value = os.environ.get("PGA_GPUS", "").strip()
    if not value:
        return None
    if not value.isdecimal():
        raise PgaError(
            f"PGA_GPUS is {value!r}. Set it to a number of GPUs.", ErrorCode.INVALID_SETTING
        )
    return int(value) if os.environ.get("RAY_ADDRESS") else None


def get_requested_gpu_count(max_gpus: int | None) -> int:
    """Return how many GPUs a job uses, including those that it will wait for."""
    gpu_count = _read_gpus_variable()
    if gpu_count is None:
        gpu_count = get_max_count("GPU")
    return gpu_count if max_gpus is None else min(gpu_count, max_gpus)


def is_multi_node() -> bool:
    """Return whether the cluster has several nodes, or may scale up to several."""
    return (
        get_max_count("CPU") > _get_current_count("CPU")
        or get_requested_gpu_count(None) > _get_current_count("GPU")
        or len(get_nodes()) > 1
    )


def get_unavailable_reason(use_gpu: bool) -> str:
    """Return why no model can run on the cluster at the moment, or "" if one can."""
    resource: Resource = "GPU" if use_gpu else "CPU"
    if _get_current_count(resource):
        return ""
    return f"waiting for a worker with a {resource}; see `ray status`"


def get_node_selector(node_id: str) -> dict[str, str]:
    return {"ray.io/node-id": node_id}


def get_driver_node_selector() -> dict[str, str]:
    """Return the label selector for work that needs the driver's disk. Call it on the driver."""
    return get_node_selector(ray.get_runtime_context().get_node_id())
