"""The interface between the engine and a set of attention kernels."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from pga.engine.attention.cross_attention_cache import CrossAttentionCache
from pga.engine.attention.metadata import AttentionMetadata, CachedAttention
from pga.engine.attention.packed import compute_packed_attention
from pga.engine.execution_mode import ExecutionMode


class AttentionBackend(ABC):
    """A set of attention kernels and the cache layout that they read.

    To add one, subclass this and list it in selector.py. The selector imports every backend's
    module, so import an optional dependency only where a kernel is about to run.
    """

    execution_modes: ClassVar[tuple[ExecutionMode, ...]]
    # None is the model's activation dtype.
    cross_attention_dtype: ClassVar[torch.dtype | None] = None
    # Whether consecutive requests with the same encoder output share a cross-attention KV block.
    shares_cross_attention_blocks: ClassVar[bool] = False
    # Whether self-attention accepts a key count of 0, and then skips that sequence group.
    skips_idle_groups: ClassVar[bool] = False

    def __init__(self, execution_mode: ExecutionMode) -> None:
        self.execution_mode = execution_mode

    @classmethod
    @abstractmethod
    def supports(cls, device: torch.device, precision: str, head_dim: int) -> bool: ...

    @property
    def requires_zeroed_cache(self) -> bool:
        """Whether the self-attention cache must be zeroed before use, and again after a NaN.

        SDPA reads unwritten cache entries, and an additive `-inf` mask does not cancel NaN.
        """
        return True

    @abstractmethod
    def create_attention(self, kv_cache: Tensor, metadata: AttentionMetadata) -> CachedAttention:
        """Return one step's attention function, for every layer's cache of `kv_cache`'s shape."""

    @abstractmethod
    def create_cross_attention_cache(
        self, kv_cache: Tensor, *, slot_count: int, rows_per_slot: int, slots_per_block: int
    ) -> CrossAttentionCache:
        """Wrap the uninitialized `kv_cache`, [num_layers, 2, blocks, num_heads, keys, head_dim]."""

    def compute_encoder_attention(self, qkv: Tensor, lengths: list[int], num_heads: int) -> Tensor:
        """Attend within each packed sequence. `qkv` is [sum(lengths), 3 * hidden_size]."""
        return compute_packed_attention(qkv, lengths, num_heads, is_causal=False)
