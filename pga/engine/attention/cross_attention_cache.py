"""The caches of the encoder output's keys and values, in blocks of one source each."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from pga.engine.attention.mask import CrossAttentionMask
from pga.engine.attention.metadata import AttentionMetadata, CachedAttention, LayerAttention
from pga.kernels.device import copy_to_device

_MASKED_BIAS = -1e20
# A kernel may load a whole vector of biases that starts at the last key.
_BIAS_PADDING_KEYS = 64


class CrossAttentionCache(ABC):
    """Manages a tensor of shape [num_layers, 2, blocks, num_heads, keys, head_dim]."""

    def can_allocate(self) -> bool:
        """Return whether a free slot can be given any source."""
        return True

    @abstractmethod
    def allocate(
        self, slot: int, keys_values: list[Tensor], mask: CrossAttentionMask | None
    ) -> None:
        """Give a free slot a source. `keys_values` has [2, heads, tokens, head_dim] per layer."""

    @abstractmethod
    def free(self, slot: int, may_contain_nan: bool = False) -> None: ...

    def sync_to_device(self) -> None:  # noqa: B027
        """Copy the host tables that `allocate` and `free` changed to the device."""

    @abstractmethod
    def create_attention(self, slots: Tensor, rows: Tensor) -> LayerAttention:
        """Return one step's attention for those rows' queries, [rows, num_heads, head_dim]."""


class PerSlotCache(CrossAttentionCache):
    """Each slot has one block, which stores only the positions that the slot attends to."""

    def __init__(
        self,
        kv_cache: Tensor,
        rows_per_slot: int,
        attention_factory: Callable[[Tensor, AttentionMetadata], CachedAttention],
        is_graph_captured: bool = False,
    ) -> None:
        # SDPA reads unwritten entries, and an additive `-inf` mask does not cancel NaN.
        self._kv_cache = kv_cache.zero_()
        self._rows_per_slot = rows_per_slot
        self._attention_factory = attention_factory
        slot_count = kv_cache.shape[2]
        keys_per_block = kv_cache.shape[4]
        # A slot that was never allocated attends to one key of zeros.
        self._key_counts = kv_cache.new_ones(slot_count, dtype=torch.long)
        self._bias = kv_cache.new_zeros(slot_count, keys_per_block, dtype=torch.float32)
        # These grow with the requests, but a captured graph cannot add a bias or keys later.
        self._has_bias = is_graph_captured
        self._max_kv_len = keys_per_block if is_graph_captured else 1

    def allocate(
        self, slot: int, keys_values: list[Tensor], mask: CrossAttentionMask | None
    ) -> None:
        self._bias[slot] = 0
        positions: Tensor | slice
        if mask is None:
            key_count = keys_values[0].shape[2]
            positions = slice(None)
        else:
            key_count = len(mask.bias)
            self._bias[slot, :key_count] = mask.bias
            self._has_bias = True
            positions = copy_to_device(mask.positions, self._kv_cache.device)
        self._key_counts[slot] = key_count
        self._max_kv_len = max(self._max_kv_len, key_count)
        for layer_index, layer_kv in enumerate(keys_values):
            self._kv_cache[layer_index, :, slot, :, :key_count] = layer_kv[:, :, positions]

    def free(self, slot: int, may_contain_nan: bool = False) -> None:
        if may_contain_nan:
            self._kv_cache[:, :, slot] = 0

    def create_attention(self, slots: Tensor, rows: Tensor) -> LayerAttention:
        metadata = AttentionMetadata(
            rows_per_group=self._rows_per_slot,
            group_indices=slots,
            beam_indices=rows,
            key_counts=self._key_counts[slots],
            max_kv_len=self._max_kv_len,
            bias=self._bias if self._has_bias else None,
        )
        attention = self._attention_factory(self._kv_cache[0], metadata)
        return lambda layer_index, queries: attention(queries, self._kv_cache[layer_index])


class SharedBlockCache(CrossAttentionCache):
    """Up to `slots_per_block` consecutive requests with the same encoder output share a block.

    The kernel reads a block once for all its slots, and applies a slot's mask as a bias over the
    whole block. The tables of this class are on the host.
    """

    def __init__(self, kv_cache: Tensor, slot_count: int, slots_per_block: int) -> None:
        block_count = kv_cache.shape[2]
        keys_per_block = kv_cache.shape[4]
        self.block_slots: list[list[int]] = [[] for _ in range(block_count)]
        self._kv_cache = kv_cache
        self._slots_per_block = slots_per_block
        self._kv_lengths = torch.zeros(block_count, dtype=torch.long)
        self._block_table = torch.full((slot_count,), -1)  # each slot's block id
        self._bias = torch.zeros(slot_count, keys_per_block + _BIAS_PADDING_KEYS)
        self._last_keys_values: list[Tensor] = []
        self._last_block_id = 0

    @abstractmethod
    def _write_block(self, block_id: int, keys_values: list[Tensor]) -> None: ...

    def can_allocate(self) -> bool:
        return [] in self.block_slots

    def allocate(
        self, slot: int, keys_values: list[Tensor], mask: CrossAttentionMask | None
    ) -> None:
        block_id = self._last_block_id
        is_block_full = len(self.block_slots[block_id]) == self._slots_per_block
        if keys_values is not self._last_keys_values or is_block_full:
            block_id = self.block_slots.index([])
            self._last_keys_values = keys_values
            self._last_block_id = block_id
            self._kv_lengths[block_id] = keys_values[0].shape[2]
            self._write_block(block_id, keys_values)
        self.block_slots[block_id].append(slot)
        self._block_table[slot] = block_id
        if mask is None:
            self._bias[slot] = 0
        else:
            self._bias[slot] = _MASKED_BIAS
            self._bias[slot, mask.positions] = mask.bias.float()

    def free(self, slot: int, may_contain_nan: bool = False) -> None:
        self.block_slots[self._block_table[slot]].remove(slot)
