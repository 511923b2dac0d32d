"""The types that the decode step and the attention backends share."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

# Maps a layer index and that layer's projected rows to the attention output, [rows, hidden_size].
LayerAttention = Callable[[int, Tensor], Tensor]
# Maps queries [rows, num_heads, head_dim] and one layer's KV cache
# [2, groups, num_heads, keys, head_dim] to the attention output, [rows, hidden_size].
CachedAttention = Callable[[Tensor, Tensor], Tensor]


class AttentionMetadata(NamedTuple):
    """The keys that each row attends to in one decode step.

    A group is a set of rows that share one cache: a sequence group in self-attention, and a slot
    in cross-attention. Row n attends to its group's keys `cache_indirection[n, : key_counts[n]]`,
    or to the first `key_counts[n]` keys if `cache_indirection` is None.
    """

    rows_per_group: int
    group_indices: Tensor  # [rows], ascending
    beam_indices: Tensor  # [rows], the index of each row within its group
    key_counts: Tensor  # [rows]
    max_kv_len: int  # every attended key has a smaller index
    cache_indirection: Tensor | None = None  # [rows, max_seq_len]
    bias: Tensor | None = None  # [groups, keys], added to the attention logits

    def get_group_offsets(self) -> tuple[Tensor, Tensor]:
        """Return the groups that have rows, and their first rows followed by the row count."""
        groups, row_counts = self.group_indices.unique_consecutive(return_counts=True)
        return groups, torch.cat([row_counts.new_zeros(1), row_counts.cumsum(0)])

    def get_key_indices(self) -> Tensor:
        """Return `cache_indirection`, or the identity table if it is None."""
        if self.cache_indirection is not None:
            return self.cache_indirection
        key_indices = torch.arange(self.max_kv_len, device=self.group_indices.device)
        return key_indices.expand(len(self.group_indices), -1)
