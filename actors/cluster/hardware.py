"""Waits for a worker node, and inspects the device on which it would run models."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import ray

from actors.cluster import resources
from actors.cluster.errors import reraise_pga_errors
from pga.core.errors import ErrorCode, PgaError

_POLL_INTERVAL_SECONDS = 1

Result = TypeVar("Result")
StatusCallback = Callable[[str], None]


class WorkerHardware(NamedTuple):
    precision: str  # never "auto"
    use_gpu: bool
    gpu_memory_bytes: int


def probe_worker_hardware(
    precision: str, use_gpu: bool, on_status: StatusCallback
) -> WorkerHardware:
    """Resolve `precision` on the workers' hardware, which may differ from the driver's."""
    probe = partial(_probe_local_hardware, precision, use_gpu)
    if use_gpu or resources.get_unavailable_reason(use_gpu) or len(resources.get_nodes()) > 1:
        return _run_on_worker(probe, use_gpu, on_status)
    return probe()


def wait_for_worker(use_gpu: bool, on_status: StatusCallback) -> None:
    """Block until the cluster has a node with a GPU, or with a CPU if `use_gpu` is False."""
    if resources.get_unavailable_reason(use_gpu):
        _run_on_worker(lambda: None, use_gpu, on_status)


def _probe_local_hardware(precision: str, use_gpu: bool) -> WorkerHardware:
    # Imported lazily, because torch takes seconds to load and evaluation does not need it.
    import torch

    from pga.kernels.device import get_default_device, resolve_precision

    device = get_default_device() if use_gpu else torch.device("cpu")
    memory_bytes = torch.cuda.get_device_properties().total_memory if device.type == "cuda" else 0
    return WorkerHardware(resolve_precision(precision, device), use_gpu, memory_bytes)


def _run_on_worker(
    function: Callable[[], Result], use_gpu: bool, on_status: StatusCallback
) -> Result:
    """Run `function` as a task. While it is pending, the autoscaler adds a node for it."""
    if not use_gpu and _is_head_without_cpus():
        raise PgaError(
            "The Ray cluster has no CPU or GPU to run on. Add a worker, or set PGA_GPUS.",
            ErrorCode.CLUSTER_ERROR,
        )
    # `ray.remote` rejects a `functools.partial`.
    task = ray.remote(lambda: function())
    result_ref = task.options(num_cpus=0 if use_gpu else 1, num_gpus=1 if use_gpu else 0).remote()
    while True:
        ready_refs, _ = ray.wait([result_ref], timeout=_POLL_INTERVAL_SECONDS)
        if ready_refs:
            break
        on_status(resources.get_unavailable_reason(use_gpu))
    with reraise_pga_errors():
        return ray.get(result_ref)


def _is_head_without_cpus() -> bool:
    """Return whether the cluster has no CPU, has never had a worker node and cannot add one."""
    # `ray.nodes()` includes dead nodes, whose replacements are worth waiting for.
    has_had_workers = len(ray.nodes()) > 1
    return not (resources.is_multi_node() or resources.get_max_count("CPU") or has_had_workers)
