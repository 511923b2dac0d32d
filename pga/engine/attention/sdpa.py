"""The fallback backend, on torch's `scaled_dot_product_attention` (SDPA). It runs everywhere."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from pga.engine.attention.backend import AttentionBackend
from pga.engine.attention.cross_attention_cache import CrossAttentionCache, PerSlotCache
from pga.engine.attention.metadata import AttentionMetadata, CachedAttention
from pga.engine.execution_mode import ExecutionMode

# With more rows than this on the same keys, a dense product for each group is the fastest kernel.
_PER_GROUP_THRESHOLD_ROWS = 8


class SdpaBackend(AttentionBackend):
    execution_modes: ClassVar[tuple[ExecutionMode, ...]] = tuple(ExecutionMode)

    @classmethod
    def supports(cls, device: torch.device, precision: str, head_dim: int) -> bool:
        return True

    def create_attention(self, kv_cache: Tensor, metadata: AttentionMetadata) -> CachedAttention:
        if (
            self.execution_mode is ExecutionMode.DYNAMIC
            and metadata.cache_indirection is None
            and metadata.rows_per_group > _PER_GROUP_THRESHOLD_ROWS
        ):
            return PerGroupAttention(metadata)
        return self._create_batched_attention(kv_cache, metadata)

    def create_cross_attention_cache(
        self, kv_cache: Tensor, *, slot_count: int, rows_per_slot: int, slots_per_block: int
    ) -> CrossAttentionCache:
        is_graph_captured = self.execution_mode is ExecutionMode.CUDA_GRAPH
        return PerSlotCache(kv_cache, rows_per_slot, self.create_attention, is_graph_captured)

    def _create_batched_attention(
        self, kv_cache: Tensor, metadata: AttentionMetadata
    ) -> CachedAttention:
        """Return an attention function that computes all groups in one call."""
        return PaddedAttention(kv_cache, metadata)


class PerGroupAttention:
    """One SDPA call for each group, so that no finished row is computed."""

    def __init__(self, metadata: AttentionMetadata) -> None:
        groups, row_offsets = metadata.get_group_offsets()
        self._row_counts = row_offsets.diff().tolist()
        self._key_counts = metadata.key_counts[row_offsets[:-1]].tolist()
        self._groups = groups.tolist()
        self._bias = metadata.bias

    def __call__(self, queries: Tensor, kv_cache: Tensor) -> Tensor:
        # Each is [1, num_heads, the group's rows, head_dim].
        queries_by_group = queries.transpose(0, 1)[None].split(self._row_counts, 2)
        outputs = []
        for group_queries, group, key_count in zip(
            queries_by_group, self._groups, self._key_counts, strict=True
        ):
            keys, values = kv_cache[:, group, None, :, :key_count]
            bias = None
            if self._bias is not None:
                bias = self._bias[group, None, :key_count].to(group_queries.dtype)
            outputs.append(F.scaled_dot_product_attention(group_queries, keys, values, bias))
        return torch.cat([output[0].transpose(0, 1) for output in outputs]).flatten(1)


class PaddedAttention:
    """One masked SDPA call over every row of every group, idle rows included."""

    def __init__(self, kv_cache: Tensor, metadata: AttentionMetadata) -> None:
        _, group_count, num_heads, _, head_dim = kv_cache.shape
        rows_per_group = metadata.rows_per_group
        self._row_index = (metadata.group_indices, metadata.beam_indices)
        self._max_kv_len = metadata.max_kv_len
        key_indices = metadata.get_key_indices()  # [rows, max_seq_len]
        self._padded_queries = kv_cache.new_zeros(group_count, rows_per_group, num_heads, head_dim)

        positions = torch.arange(key_indices.shape[1], device=key_indices.device)
        is_padding = positions >= metadata.key_counts[:, None]
        row_masks = kv_cache.new_full((len(key_indices), self._max_kv_len), -torch.inf)
        self._mask = kv_cache.new_zeros(group_count, rows_per_group, self._max_kv_len)
        # Padding points at the row's first key, which is unmasked in any case.
        attended_keys = key_indices.where(~is_padding, key_indices[:, :1])
        self._mask[self._row_index] = row_masks.scatter_(1, attended_keys, 0)
        if metadata.bias is not None:
            self._mask += metadata.bias[:, None, : self._max_kv_len]

    def __call__(self, queries: Tensor, kv_cache: Tensor) -> Tensor:
        self._padded_queries[self._row_index] = queries.to(self._padded_queries.dtype)
        keys, values = kv_cache[:, :, :, : self._max_kv_len]
        output = F.scaled_dot_product_attention(
            self._padded_queries.transpose(1, 2), keys, values, self._mask[:, None]
        )  # [groups, num_heads, rows_per_group, head_dim]
        return output.transpose(1, 2)[self._row_index].flatten(1).to(queries.dtype)
