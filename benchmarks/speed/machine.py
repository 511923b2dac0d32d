"""Timing, peak memory, and the peak throughput of this machine."""

import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import torch

from pga.engine.layers.linear import create_linear
from pga.kernels.device import get_activation_dtype, get_default_device

Result = TypeVar("Result")

_TIMING_REPETITIONS = 8


def is_gpu() -> bool:
    return get_default_device().type == "cuda"


def get_synchronized_time() -> float:
    """Return `perf_counter()` once the device has finished its queued work."""
    if is_gpu():
        torch.cuda.synchronize()
    return time.perf_counter()


def run_in_subprocess(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` in a new process, so that it shares no memory or threads with other runs."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        result = pool.submit(function, *arguments).result()
    if isinstance(result, dict):  # Printed at once, in case a long benchmark is interrupted.
        print(function.__name__, result, file=sys.stderr)
    return result


def get_peak_memory() -> dict[str, float]:
    """Return this process's peak. A GPU's current use is its peak, since allocators cache it."""
    [kilobytes] = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    peaks = {"peak_gb": int(kilobytes) * 1024 / 1e9}
    if is_gpu():
        free_bytes, total_bytes = torch.cuda.mem_get_info()
        peaks["gpu_gb"] = (total_bytes - free_bytes) / 1e9
    return peaks


@torch.inference_mode()
def measure_peak_rates(precisions: set[str]) -> dict[str, float]:
    """Return FLOP/s of a large matrix product in each precision, and "memory" in bytes/s."""
    if is_gpu():  # The products use pga's linear layers, which have no int8 on a GPU.
        precisions = precisions - {"int8"}
    device = get_default_device()
    row_count = 32768 if is_gpu() else 1024
    weight = torch.randn(4096, 1024)
    large_tensor = torch.ones(2**28, device=device)

    def measure_flops(precision: str) -> float:
        linear = create_linear(weight, torch.zeros(len(weight)), precision, device)
        inputs = torch.randn(row_count, weight.shape[1]).to(device, get_activation_dtype(precision))
        return 2 * row_count * weight.numel() / _measure_min_seconds(lambda: linear(inputs))

    rates = {precision: measure_flops(precision) for precision in sorted(precisions)}
    return rates | {"memory": large_tensor.nbytes / _measure_min_seconds(large_tensor.sum)}


def _measure_min_seconds(function: Callable[[], object]) -> float:
    durations = []
    for _ in range(_TIMING_REPETITIONS):
        start_time = get_synchronized_time()
        function()
        durations.append(get_synchronized_time() - start_time)
    return min(durations)
