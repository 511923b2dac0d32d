"""The decoder's KV caches. Reordering beams updates an index table and copies no keys or values."""

from collections.abc import Callable

import torch
from torch import Tensor

from pga.engine.attention.metadata import AttentionMetadata, LayerAttention
from pga.engine.kv_cache_spec import KVCacheSpec
from pga.engine.request import Request
from pga.engine.search.base import RowIndex, Search


class KVCacheManager:
    """Holds the self-attention and cross-attention caches of one search's slots.

    A sequence group is the `beam_width` adjacent rows that can continue each other's prefixes:
    all beams of a slot, or one sample. Beam b writes position p to key `p * beam_width + b` of its
    group's cache, and the cache indirection table lists the keys of each row's prefix.
    """

    def __init__(
        self, spec: KVCacheSpec, search: Search, get_buffer: Callable[[int], Tensor]
    ) -> None:
        """`get_buffer` returns a uint8 tensor of the requested number of bytes."""
        self._model = spec.model
        self._backend = spec.backend
        self._scores = search.scores
        self._beam_width = search.beam_width
        self._slot_count, self._rows_per_slot, max_length = search.tokens.shape

        cache_bytes = spec.get_bytes(self._slot_count, self._rows_per_slot)
        self_buffer, cross_buffer = get_buffer(cache_bytes.total).split(list(cache_bytes))

        group_count = self._slot_count * self._rows_per_slot // self._beam_width
        self_shape = spec.get_self_attention_shape(group_count, self._beam_width, max_length)
        self._self_attention_cache = self_buffer.view(spec.self_attention_dtype).view(self_shape)
        if self._backend.requires_zeroed_cache:
            self._self_attention_cache.zero_()

        cross_shape = spec.get_cross_attention_shape(self._slot_count)
        self._cross_attention_cache = self._backend.create_cross_attention_cache(
            cross_buffer.view(spec.cross_attention_dtype).view(cross_shape),
            slot_count=self._slot_count,
            rows_per_slot=self._rows_per_slot,
            slots_per_block=spec.slots_per_block,
        )
        self._cache_indirection = torch.zeros_like(search.tokens)  # [slots, rows, max_length]

    def can_allocate(self) -> bool:
        return self._cross_attention_cache.can_allocate()

    def allocate(self, slot: int, request: Request) -> None:
        """Store the cross-attention keys and values of `request` for a free slot."""
        keys_values = self._model.get_cross_attention_kv(request.encoder_output)
        self._cross_attention_cache.allocate(slot, keys_values, request.cross_attention_mask)

    def free(self, slot: int, may_contain_nan: bool) -> None:
        if may_contain_nan and self._backend.requires_zeroed_cache:
            cache = self._self_attention_cache
            cache.view(*cache.shape[:2], self._slot_count, -1)[:, :, slot] = 0
        self._cross_attention_cache.free(slot, may_contain_nan)

    def sync_to_device(self) -> None:
        """Make the preceding `allocate` and `free` calls visible to the attention kernels."""
        self._cross_attention_cache.sync_to_device()

    def reorder(self, parent_rows: Tensor) -> None:
        """Give each row the prefix of its parent. `parent_rows` is [slots, rows_per_slot]."""
        reordered = self._cache_indirection.take_along_dim(parent_rows[..., None], 1)
        self._cache_indirection.copy_(reordered)

    def prepare_step(
        self, row_index: RowIndex, lengths: Tensor, max_seq_len: int
    ) -> tuple[LayerAttention, LayerAttention]:
        """Return the self-attention and cross-attention for the last token of the indexed rows."""
        slots, rows = row_index
        beam_width = self._beam_width
        group_indices = (slots * self._rows_per_slot + rows) // beam_width
        beam_indices = rows % beam_width
        write_indices = (lengths - 1) * beam_width + beam_indices
        self._cache_indirection[slots, rows, lengths - 1] = write_indices
        cache_indirection = self._cache_indirection[slots, rows, :max_seq_len]
        key_counts = lengths
        if self._backend.skips_idle_groups:
            is_group_active = (self._scores > -torch.inf).view(-1, beam_width).any(1)
            key_counts = lengths * is_group_active[group_indices]
        metadata = AttentionMetadata(
            rows_per_group=beam_width,
            group_indices=group_indices,
            beam_indices=beam_indices,
            key_counts=key_counts,
            max_kv_len=max_seq_len * beam_width,
            cache_indirection=cache_indirection,
        )
        cache = self._self_attention_cache
        attend_to_prefix = self._backend.create_attention(cache[0], metadata)
        attend_to_source = self._cross_attention_cache.create_attention(slots, rows)
        num_heads = self._model.num_heads
        head_dim = self._model.head_dim

        def self_attention(layer_index: int, qkv: Tensor) -> Tensor:
            qkv = qkv.view(-1, 3, num_heads, head_dim)
            cache[layer_index][:, group_indices, :, write_indices] = qkv[:, 1:].to(cache.dtype)
            return attend_to_prefix(qkv[:, 0], cache[layer_index])

        def cross_attention(layer_index: int, queries: Tensor) -> Tensor:
            return attend_to_source(layer_index, queries.view(-1, num_heads, head_dim))

        return self_attention, cross_attention
