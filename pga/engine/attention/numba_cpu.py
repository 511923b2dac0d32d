"""The floating-point CPU backend. Its Numba kernel reads only the keys that a row attends to."""

import torch
from torch import Tensor

from pga.engine.attention.metadata import AttentionMetadata, CachedAttention
from pga.engine.attention.sdpa import SdpaBackend
from pga.engine.execution_mode import ExecutionMode
from pga.kernels.device import HAS_NUMBA
from pga.kernels.packing import CPU_VECTOR_LANES


class NumbaCpuBackend(SdpaBackend):
    """The SDPA backend, with `SparseAttention` replacing `PaddedAttention`."""

    execution_modes = (ExecutionMode.DYNAMIC,)

    @classmethod
    def supports(cls, device: torch.device, precision: str, head_dim: int) -> bool:
        return (
            HAS_NUMBA
            and device.type == "cpu"
            and precision != "fp16"
            and head_dim == CPU_VECTOR_LANES
        )

    def _create_batched_attention(
        self, kv_cache: Tensor, metadata: AttentionMetadata
    ) -> CachedAttention:
        return SparseAttention(metadata)


class SparseAttention:
    """Attention that gathers each row's keys through the cache indirection table."""

    def __init__(self, metadata: AttentionMetadata) -> None:
        from pga.kernels.cpu.sparse_attention import compute_sparse_attention

        self._compute_attention = compute_sparse_attention
        self._groups, self._row_offsets = metadata.get_group_offsets()
        self._key_indices = metadata.get_key_indices().contiguous()
        self._key_counts = metadata.key_counts
        # The kernel takes an empty tensor for no bias.
        self._bias = torch.empty(0, 0) if metadata.bias is None else metadata.bias

    def __call__(self, queries: Tensor, kv_cache: Tensor) -> Tensor:
        return self._compute_attention(
            queries,
            kv_cache,
            active_slots=self._groups,
            slot_row_offsets=self._row_offsets,
            key_indices=self._key_indices,
            key_counts=self._key_counts,
            bias=self._bias,
        )
