"""Self-attention without a KV cache, over sequences that are concatenated without padding."""

from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pga.kernels.device import copy_to_device, supports_bf16

_FLASH_ATTENTION_HEAD_DIMS = (16, 32, 64, 128)


def compute_packed_attention(
    qkv: Tensor, lengths: list[int], num_heads: int, is_causal: bool
) -> Tensor:
    """Attend within each sequence: [sum(lengths), 3 * hidden_size] to [..., hidden_size]."""
    head_dim = qkv.shape[1] // 3 // num_heads
    if _supports_flash_attention(qkv, head_dim):
        return _compute_flash_attention(
            qkv.view(len(qkv), 3, num_heads, head_dim), lengths, is_causal
        )
    outputs = []
    for sequence_qkv in qkv.split(lengths):
        sequence_qkv = sequence_qkv.view(1, len(sequence_qkv), 3, num_heads, head_dim)
        queries, keys, values = sequence_qkv.permute(2, 0, 3, 1, 4)  # [1, heads, tokens, head_dim]
        output = F.scaled_dot_product_attention(queries, keys, values, is_causal=is_causal)
        outputs.append(output[0].transpose(0, 1).flatten(1))
    return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


def _supports_flash_attention(qkv: Tensor, head_dim: int) -> bool:
    # FlashAttention needs 16-bit inputs and an Ampere or later GPU, which bf16 support implies.
    return (
        qkv.is_cuda
        and qkv.itemsize == 2
        and head_dim in _FLASH_ATTENTION_HEAD_DIMS
        and supports_bf16(qkv.device)
    )


def _compute_flash_attention(qkv: Tensor, lengths: list[int], is_causal: bool) -> Tensor:
    """Attend within all sequences in one launch. `qkv` is [tokens, 3, num_heads, head_dim]."""
    from torch.nn.attention.varlen import varlen_attn

    offsets = torch.tensor([0, *accumulate(lengths)], dtype=torch.int32)
    offsets = copy_to_device(offsets, qkv.device)
    queries, keys, values = qkv.unbind(1)
    max_seq_len = max(lengths)
    window_size = (-1, 0) if is_causal else (-1, -1)  # (left, right), where -1 is unlimited
    output: Any = varlen_attn(
        queries, keys, values, offsets, offsets, max_seq_len, max_seq_len, window_size=window_size
    )
    return output.flatten(1)
