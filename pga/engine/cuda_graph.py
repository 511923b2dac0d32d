"""Captures a decode step as a CUDA graph, which launches hundreds of kernels in one call."""

from collections.abc import Callable

import torch


class CudaGraphRunner:
    """Captures every graph in one memory pool, so only the last graph may be replayed."""

    def __init__(self) -> None:
        self._capture_stream: torch.cuda.Stream | None = None
        self._last_graph: torch.cuda.CUDAGraph | None = None

    def run_and_capture(self, step: Callable[[], None]) -> Callable[[], None]:
        """Run `step` once, and return a function that replays it.

        `step` must keep all state in tensors that it updates in place. The capture itself
        executes no kernel.
        """
        if self._capture_stream is None:
            self._capture_stream = torch.cuda.Stream()
        graph = torch.cuda.CUDAGraph()
        memory_pool = self._last_graph.pool() if self._last_graph else None
        self._capture_stream.wait_stream(torch.cuda.current_stream())
        # `torch.cuda.graph` would synchronize the device and empty the allocator's cache.
        with torch.cuda.stream(self._capture_stream):
            # The warm-up compiles kernels and allocates workspaces, which a capture may not do.
            step()
            graph.capture_begin(memory_pool, capture_error_mode="thread_local")
            try:
                step()
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(self._capture_stream)
        self._last_graph = graph
        return graph.replay
