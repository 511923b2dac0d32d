"""The CPU backend for int8 models. Cross-attention and encoder attention run in int16."""

import torch
from torch import Tensor

from pga.engine.attention.backend import AttentionBackend
from pga.engine.attention.cross_attention_cache import CrossAttentionCache, SharedBlockCache
from pga.engine.attention.metadata import AttentionMetadata, CachedAttention, LayerAttention
from pga.engine.attention.numba_cpu import SparseAttention
from pga.engine.attention.sdpa import PaddedAttention
from pga.engine.execution_mode import ExecutionMode
from pga.kernels.packing import CPU_VECTOR_LANES


class Int16CpuBackend(AttentionBackend):
    """The decoder's self-attention stays in floating point, because its keys change every step."""

    execution_modes = (ExecutionMode.DYNAMIC, ExecutionMode.STATIC)
    cross_attention_dtype = torch.int16
    shares_cross_attention_blocks = True

    @classmethod
    def supports(cls, device: torch.device, precision: str, head_dim: int) -> bool:
        # `resolve_precision` accepts int8 only if Numba is installed.
        return device.type == "cpu" and precision == "int8" and head_dim == CPU_VECTOR_LANES

    @property
    def requires_zeroed_cache(self) -> bool:
        return self.execution_mode is not ExecutionMode.DYNAMIC

    def create_attention(self, kv_cache: Tensor, metadata: AttentionMetadata) -> CachedAttention:
        if self.execution_mode is ExecutionMode.DYNAMIC:
            return SparseAttention(metadata)
        return PaddedAttention(kv_cache, metadata)

    def create_cross_attention_cache(
        self, kv_cache: Tensor, *, slot_count: int, rows_per_slot: int, slots_per_block: int
    ) -> CrossAttentionCache:
        return Int16Cache(kv_cache, slot_count, slots_per_block)

    def compute_encoder_attention(self, qkv: Tensor, lengths: list[int], num_heads: int) -> Tensor:
        """Treat each sequence as a slot whose rows attend to that sequence's keys."""
        from pga.kernels.cpu.int16_attention import PANEL_COLUMNS

        qkv = qkv.view(len(qkv), 3, num_heads, CPU_VECTOR_LANES)
        keys_per_block = max(lengths) + -max(lengths) % PANEL_COLUMNS
        cache_shape = (1, 2, len(lengths), num_heads, keys_per_block, CPU_VECTOR_LANES)
        kv_cache = torch.empty(cache_shape, dtype=torch.int16)
        cache = Int16Cache(kv_cache, slot_count=len(lengths), slots_per_block=1)
        for slot, sequence_qkv in enumerate(qkv.split(lengths)):
            cache.allocate(slot, [sequence_qkv[:, 1:].permute(1, 2, 0, 3)], mask=None)
        slots = torch.repeat_interleave(torch.tensor(lengths))  # [tokens]
        # `Int16Cache` does not read `rows`.
        attention = cache.create_attention(slots, rows=slots)
        return attention(0, qkv[:, 0])


class Int16Cache(SharedBlockCache):
    """Quantizes a block with one scale for each head's keys, and one for each head's values."""

    def __init__(self, kv_cache: Tensor, slot_count: int, slots_per_block: int) -> None:
        super().__init__(kv_cache, slot_count, slots_per_block)
        self._kv_scales = torch.zeros(kv_cache.shape[:4])  # [num_layers, 2, blocks, num_heads]

    def _write_block(self, block_id: int, keys_values: list[Tensor]) -> None:
        from pga.kernels.cpu.int16_attention import quantize_kv_block

        for layer_kv, layer_cache, layer_scales in zip(
            keys_values, self._kv_cache, self._kv_scales, strict=True
        ):
            quantize_kv_block(layer_kv, block_id, layer_cache, layer_scales)

    def create_attention(self, slots: Tensor, rows: Tensor) -> LayerAttention:
        from pga.kernels.cpu.int16_attention import compute_int16_attention

        # The kernel visits the rows block by block.
        sorted_block_ids, row_order = self._block_table[slots].sort(stable=True)
        block_ids, row_counts = sorted_block_ids.unique_consecutive(return_counts=True)
        # The conversion to NumPy happens once per step, not once per layer.
        tables = {
            "block_ids": block_ids.numpy(),
            "block_row_ends": row_counts.cumsum(0).numpy(),
            "row_order": row_order.numpy(),
            "row_slots": slots.contiguous().numpy(),
            "kv_lengths": self._kv_lengths.numpy(),
            "bias": self._bias.numpy(),
        }

        def attend(layer_index: int, queries: Tensor) -> Tensor:
            return compute_int16_attention(
                queries, self._kv_cache[layer_index], self._kv_scales[layer_index], **tables
            )

        return attend
