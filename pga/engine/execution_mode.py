"""The batch shapes with which a decode step can run."""

from enum import StrEnum

import torch

from pga.kernels.device import supports_triton


class ExecutionMode(StrEnum):
    """Which rows a decode step computes, and how its kernels are launched."""

    # Only the active rows are computed, which suits a CPU.
    DYNAMIC = "dynamic"
    # Every row is computed, so shapes are fixed and a step never synchronizes with the host.
    STATIC = "static"
    # A static step that is replayed as a CUDA graph. On a GPU this mode uses Triton kernels.
    CUDA_GRAPH = "cuda_graph"


def get_default_execution_mode(device: torch.device) -> ExecutionMode:
    if device.type != "cuda":
        return ExecutionMode.DYNAMIC
    return ExecutionMode.CUDA_GRAPH if supports_triton(device) else ExecutionMode.STATIC
