"""Fused row-wise kernels, which read each row once where torch would make several passes."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_LOGSUMEXP_BLOCK_SIZE = 4096


def fused_add_layer_norm(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Overwrite `x` with `layer_norm(x + residual)`. Both are contiguous [rows, hidden_size]."""
    hidden_size = x.shape[1]
    block_size = triton.next_power_of_2(hidden_size)
    _add_layer_norm_kernel[(len(x),)](x, residual, weight, bias, hidden_size, block_size)
    return x


def logsumexp(logits: Tensor) -> Tensor:
    """Reduce contiguous fp32 [rows, vocab_size] to [rows, 1]."""
    output = torch.empty_like(logits[:, :1])
    vocab_size = logits.shape[1]
    grid = (len(logits),)
    _logsumexp_kernel[grid](logits, output, vocab_size, _LOGSUMEXP_BLOCK_SIZE, num_warps=8)
    return output


@triton.jit
def _add_layer_norm_kernel(  # type: ignore[no-untyped-def]
    x_ptr,
    residual_ptr,
    weight_ptr,
    bias_ptr,
    HIDDEN_SIZE: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    columns = tl.arange(0, BLOCK_SIZE)
    mask = columns < HIDDEN_SIZE
    offsets = tl.program_id(0).to(tl.int64) * HIDDEN_SIZE + columns
    row = tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
    row += tl.load(residual_ptr + offsets, mask=mask, other=0.0)
    centered = tl.where(mask, row - tl.sum(row) / HIDDEN_SIZE, 0.0)
    variance = tl.sum(centered * centered) / HIDDEN_SIZE
    normalized = centered * tl.rsqrt(variance + 1e-5)  # torch's default epsilon
    output = normalized * tl.load(weight_ptr + columns, mask=mask)
    output += tl.load(bias_ptr + columns, mask=mask)
    tl.store(x_ptr + offsets, output.to(x_ptr.dtype.element_ty), mask=mask)


@triton.jit
def _logsumexp_kernel(  # type: ignore[no-untyped-def]
    logits_ptr,
    output_ptr,
    VOCAB_SIZE: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    row_ptr = logits_ptr + tl.program_id(0).to(tl.int64) * VOCAB_SIZE
    # An online softmax in each lane. -1e30 replaces -inf, because -inf - -inf is NaN.
    running_max = tl.full((BLOCK_SIZE,), -1e30, tl.float32)
    running_sum = tl.zeros((BLOCK_SIZE,), tl.float32)
    for start in range(0, VOCAB_SIZE, BLOCK_SIZE):
        columns = start + tl.arange(0, BLOCK_SIZE)
        logit_ptrs = row_ptr + columns
        logits = tl.load(logit_ptrs, mask=columns < VOCAB_SIZE, other=-1e30)
        new_max = tl.maximum(running_max, logits)
        running_sum = running_sum * tl.exp(running_max - new_max) + tl.exp(logits - new_max)
        running_max = new_max
    row_max = tl.max(running_max)
    row_sum = tl.sum(running_sum * tl.exp(running_max - row_max))
    tl.store(output_ptr + tl.program_id(0), row_max + tl.log(row_sum))
