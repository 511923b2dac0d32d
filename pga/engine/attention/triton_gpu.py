"""The GPU backend for CUDA graphs. Its Triton kernel reads a group's keys once for all its rows.

The kernel needs a query for every row of every slot, so it runs only with static shapes.
"""

import os

import torch
from torch import Tensor

from pga.engine.attention.backend import AttentionBackend
from pga.engine.attention.cross_attention_cache import CrossAttentionCache, SharedBlockCache
from pga.engine.attention.mask import CrossAttentionMask
from pga.engine.attention.metadata import AttentionMetadata, CachedAttention, LayerAttention
from pga.engine.execution_mode import ExecutionMode
from pga.kernels.device import copy_to_device

_SUPPORTED_HEAD_DIMS = (16, 32, 64, 128)
_NO_SLOT = -1


class TritonBackend(AttentionBackend):
    # `get_default_execution_mode` returns this mode only where Triton can compile kernels.
    execution_modes = (ExecutionMode.CUDA_GRAPH,)
    shares_cross_attention_blocks = True
    skips_idle_groups = True

    @classmethod
    def supports(cls, device: torch.device, precision: str, head_dim: int) -> bool:
        # Triton's interpreter runs the kernels on a CPU.
        can_run = device.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"
        return can_run and head_dim in _SUPPORTED_HEAD_DIMS

    @property
    def requires_zeroed_cache(self) -> bool:
        return False

    def create_attention(self, kv_cache: Tensor, metadata: AttentionMetadata) -> CachedAttention:
        return TritonSelfAttention(metadata)

    def create_cross_attention_cache(
        self, kv_cache: Tensor, *, slot_count: int, rows_per_slot: int, slots_per_block: int
    ) -> CrossAttentionCache:
        return TritonCache(
            kv_cache,
            slot_count=slot_count,
            rows_per_slot=rows_per_slot,
            slots_per_block=slots_per_block,
        )


class TritonSelfAttention:
    """The decoder's self-attention. All rows of a sequence group must have the same key count."""

    def __init__(self, metadata: AttentionMetadata) -> None:
        from pga.kernels.triton.attention import compute_decode_attention

        self._compute_attention = compute_decode_attention
        beam_width = metadata.rows_per_group
        self._beam_width = beam_width
        self._kv_lengths = metadata.key_counts[::beam_width] * beam_width  # [groups]
        # The only row of a group attends to all of the group's keys.
        self._cache_indirection = metadata.cache_indirection if beam_width > 1 else None

    def __call__(self, queries: Tensor, kv_cache: Tensor) -> Tensor:
        return self._compute_attention(
            queries,
            kv_cache,
            self._kv_lengths,
            self._beam_width,
            cache_indirection=self._cache_indirection,
        )


class TritonCache(SharedBlockCache):
    """Mirrors the host tables in device tensors, whose addresses a CUDA graph can capture."""

    def __init__(
        self, kv_cache: Tensor, *, slot_count: int, rows_per_slot: int, slots_per_block: int
    ) -> None:
        super().__init__(kv_cache, slot_count, slots_per_block)
        self._rows_per_slot = rows_per_slot
        self._dirty_slots: list[int] = []  # allocated since the last `sync_to_device`
        self._device_block_slots = kv_cache.new_full(
            (len(self.block_slots), slots_per_block), _NO_SLOT, dtype=torch.long
        )
        self._device_kv_lengths = torch.zeros_like(self._kv_lengths, device=kv_cache.device)
        self._device_bias = torch.zeros_like(self._bias, device=kv_cache.device)

    def _write_block(self, block_id: int, keys_values: list[Tensor]) -> None:
        key_count = keys_values[0].shape[2]
        block = self._kv_cache[:, :, block_id, :, :key_count]
        torch._foreach_copy_(block.unbind(), keys_values)

    def allocate(
        self, slot: int, keys_values: list[Tensor], mask: CrossAttentionMask | None
    ) -> None:
        super().allocate(slot, keys_values, mask)
        self._dirty_slots.append(slot)

    def sync_to_device(self) -> None:
        device = self._kv_cache.device
        dirty_slots = torch.tensor(self._dirty_slots, dtype=torch.long)
        padded_block_slots = [
            slots + [_NO_SLOT] * (self._slots_per_block - len(slots)) for slots in self.block_slots
        ]
        self._device_block_slots.copy_(copy_to_device(torch.tensor(padded_block_slots), device))
        self._device_kv_lengths.copy_(copy_to_device(self._kv_lengths, device))
        dirty_bias = copy_to_device(self._bias[dirty_slots], device)
        self._device_bias[copy_to_device(dirty_slots, device)] = dirty_bias
        self._dirty_slots.clear()

    def create_attention(self, slots: Tensor, rows: Tensor) -> LayerAttention:
        from pga.kernels.triton.attention import compute_decode_attention

        def attend(layer_index: int, queries: Tensor) -> Tensor:
            return compute_decode_attention(
                queries,
                self._kv_cache[layer_index],
                self._device_kv_lengths,
                self._rows_per_slot,
                block_slots=self._device_block_slots,
                bias=self._device_bias,
            )

        return attend
