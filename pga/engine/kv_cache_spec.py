"""The shapes, data types and memory use of the KV caches."""

import math
from bisect import bisect_right
from typing import NamedTuple

import torch

from pga.engine.attention.backend import AttentionBackend
from pga.engine.models.transformer import Transformer
from pga.engine.request import BatchLimits

# The int16 kernel reads keys in panels of this many.
_KEY_ALIGNMENT = 16


class KVCacheBytes(NamedTuple):
    self_attention: int
    cross_attention: int

    @property
    def total(self) -> int:
        return self.self_attention + self.cross_attention


class KVCacheSpec:
    """Describes the caches that `model` needs, with `backend`, for requests within `limits`."""

    def __init__(self, model: Transformer, limits: BatchLimits, backend: AttentionBackend) -> None:
        self.model = model
        self.limits = limits
        self.backend = backend
        # Cache reads are memory-bound, and bf16 rounds far less than the int8 products do.
        self.self_attention_dtype = torch.bfloat16 if model.precision == "int8" else model.dtype
        self.cross_attention_dtype = backend.cross_attention_dtype or model.dtype
        if backend.shares_cross_attention_blocks:
            self.slots_per_block = limits.requests_per_source
            key_count = limits.max_source_length
        else:
            # A block that serves one slot stores only the positions that the slot attends to.
            self.slots_per_block = 1
            key_count = limits.max_visible_length or limits.max_source_length
        self.keys_per_block = key_count + -key_count % _KEY_ALIGNMENT

    def get_block_count(self, slot_count: int) -> int:
        """Return the number of cross-attention blocks.

        A shared block stays allocated until its last slot finishes. So twice the number of full
        blocks is reserved, plus one that is being filled. If none is free, requests wait.
        """
        return min(slot_count, 2 * math.ceil(slot_count / self.slots_per_block) + 1)

    def get_self_attention_shape(
        self, group_count: int, beam_width: int, max_length: int
    ) -> tuple[int, ...]:
        """Return [num_layers, 2, sequence groups, num_heads, keys, head_dim]."""
        return self._get_shape(group_count, max_length * beam_width)

    def get_cross_attention_shape(self, slot_count: int) -> tuple[int, ...]:
        """Return [num_layers, 2, blocks, num_heads, keys, head_dim]."""
        return self._get_shape(self.get_block_count(slot_count), self.keys_per_block)

    def get_bytes(self, slot_count: int, rows_per_slot: int) -> KVCacheBytes:
        elements_per_token = 2 * self.model.num_decoder_layers * self.model.hidden_size
        decoder_tokens = slot_count * rows_per_slot * self.limits.max_length
        source_tokens = self.get_block_count(slot_count) * self.keys_per_block
        return KVCacheBytes(
            elements_per_token * decoder_tokens * self.self_attention_dtype.itemsize,
            elements_per_token * source_tokens * self.cross_attention_dtype.itemsize,
        )

    def get_slot_count(self, max_slots: int, rows_per_slot: int, max_bytes: int) -> int:
        """Return the largest useful number of slots that fits in `max_bytes`, or 1 if none does."""
        slot_counts = range(1, min(max_slots, self.limits.request_count) + 1)
        slot_count = bisect_right(
            slot_counts, max_bytes, key=lambda count: self.get_bytes(count, rows_per_slot).total
        )
        return max(1, slot_count)

    def _get_shape(self, block_count: int, key_count: int) -> tuple[int, ...]:
        model = self.model
        return model.num_decoder_layers, 2, block_count, model.num_heads, key_count, model.head_dim
