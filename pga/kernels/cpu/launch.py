"""Compiling parallel Numba kernels, and calling them with torch tensors."""

import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch

from pga.core.jit import cached_jit

# torch uses OpenMP. A second kind of thread pool would oversubscribe the cores.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

# No fastmath: with it, rounding would depend on a row's index in its batch, and on whether the
# kernel was compiled or loaded from the disk cache.
parallel_kernel = cached_jit("pga.kernels", parallel=True, error_model="numpy")

# Numba's thread count is thread-local and slow to set, so each thread records its last value.
_thread_state = threading.local()


def launch_kernel(kernel: Callable[..., None], *arguments: Any) -> None:
    """Run `kernel` with torch's thread count. It receives tensors as NumPy views."""
    thread_count = torch.get_num_threads()
    if getattr(_thread_state, "thread_count", 0) != thread_count:
        _thread_state.thread_count = thread_count
        numba.set_num_threads(min(thread_count, numba.config.NUMBA_NUM_THREADS))
        # Initializing Numba's thread pool resets OpenMP's thread count to the number of cores.
        torch.set_num_threads(thread_count)
    kernel(*[_to_numpy(value) if type(value) is torch.Tensor else value for value in arguments])


def _to_numpy(tensor: torch.Tensor) -> np.ndarray:
    # NumPy has no bf16, so the kernels treat a uint16 array as bf16.
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.uint16).numpy()
    return tensor.numpy()
