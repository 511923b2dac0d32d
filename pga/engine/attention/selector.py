"""Selects the attention backend."""

import torch

from pga.engine.attention.backend import AttentionBackend
from pga.engine.attention.int16_cpu import Int16CpuBackend
from pga.engine.attention.numba_cpu import NumbaCpuBackend
from pga.engine.attention.sdpa import SdpaBackend
from pga.engine.attention.triton_gpu import TritonBackend
from pga.engine.execution_mode import ExecutionMode

# In order of preference.
_OPTIMIZED_BACKENDS: tuple[type[AttentionBackend], ...] = (
    Int16CpuBackend,
    NumbaCpuBackend,
    TritonBackend,
)


def select_attention_backend(
    device: torch.device, precision: str, head_dim: int, execution_mode: ExecutionMode
) -> AttentionBackend:
    """Return the first optimized backend that supports the arguments, or else SDPA."""
    for backend_class in _OPTIMIZED_BACKENDS:
        supports_mode = execution_mode in backend_class.execution_modes
        if supports_mode and backend_class.supports(device, precision, head_dim):
            return backend_class(execution_mode)
    return SdpaBackend(execution_mode)
