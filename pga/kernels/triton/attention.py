"""Flash attention for a decode step, which reads a KV block once for all the rows that share it."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

# `tl.dot` needs at least 16 rows.
_MIN_BLOCK_M = 16
_MAX_BLOCK_M = 64


class _LaunchConfig(NamedTuple):
    block_n: int  # the keys in one iteration
    num_warps: int
    num_stages: int


# Tuned on an H100.
_SINGLE_ROW_CONFIG = _LaunchConfig(block_n=32, num_warps=1, num_stages=2)
_BEAM_SEARCH_CONFIG = _LaunchConfig(block_n=32, num_warps=1, num_stages=1)
_SHARED_BLOCK_CONFIG = _LaunchConfig(block_n=64, num_warps=4, num_stages=3)


def compute_decode_attention(
    queries: Tensor,
    kv_cache: Tensor,
    kv_lengths: Tensor,
    beam_width: int,
    block_slots: Tensor | None = None,
    bias: Tensor | None = None,
    cache_indirection: Tensor | None = None,
) -> Tensor:
    """Return the attention output as [rows, num_heads * head_dim].

    The output rows of a slot that belongs to no KV block are uninitialized.

    Args:
        queries: [slots * beam_width, num_heads, head_dim], with a row for every beam of every slot.
        kv_cache: [2, blocks, num_heads, max_kv_len, head_dim], contiguous.
        kv_lengths: [blocks]. Later positions are never read, so they may be uninitialized.
        beam_width: the rows in each slot.
        block_slots: [blocks, slots_per_block], the slots that read each KV block, padded with -1.
            If it is None, slot i reads block i.
        bias: [slots, keys], added to the scores. Pass at most one of it and `cache_indirection`.
        cache_indirection: [rows, steps], for beam search: the one position that a row attends to
            among the `beam_width` positions of each step.
    """
    _, block_count, num_heads, max_kv_len, head_dim = kv_cache.shape
    output = queries.new_empty(len(queries), num_heads * head_dim)

    if block_slots is not None:
        slots_per_block = block_slots.shape[1]
        config = _SHARED_BLOCK_CONFIG
    else:
        slots_per_block = 1
        config = _BEAM_SEARCH_CONFIG if beam_width > 1 else _SINGLE_ROW_CONFIG
    rows_per_block = slots_per_block * beam_width
    block_m = min(max(triton.next_power_of_2(rows_per_block), _MIN_BLOCK_M), _MAX_BLOCK_M)
    table = cache_indirection if bias is None else bias
    table_stride = 0 if table is None else table.stride(0)
    softmax_scale = head_dim**-0.5
    dot_precision = "ieee" if queries.dtype == torch.float32 else "tf32"

    grid = (block_count * num_heads, triton.cdiv(rows_per_block, block_m))
    decode_attention_kernel[grid](
        queries,
        *kv_cache,
        kv_lengths,
        block_slots,
        bias,
        cache_indirection,
        output,
        queries.stride(0),
        table_stride,
        max_kv_len,
        slots_per_block,
        softmax_scale,
        beam_width,
        num_heads,
        head_dim,
        block_m,
        config.block_n,
        dot_precision,
        num_warps=config.num_warps,
        num_stages=config.num_stages,
    )
    return output


@triton.jit(do_not_specialize=["max_kv_len", "slots_per_block"])
def decode_attention_kernel(  # type: ignore[no-untyped-def]
    queries_ptr,
    keys_ptr,
    values_ptr,
    kv_lengths_ptr,
    block_slots_ptr,
    bias_ptr,
    cache_indirection_ptr,
    output_ptr,
    query_stride,
    table_stride,  # the row stride of whichever of `bias` and `cache_indirection` is passed
    max_kv_len,
    slots_per_block,
    softmax_scale,
    BEAM_WIDTH: tl.constexpr,
    NUM_HEADS: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    DOT_PRECISION: tl.constexpr,
):
    """Each program computes one head for `BLOCK_M` of the rows that share one KV block."""
    block_id = tl.program_id(0) // NUM_HEADS
    head = tl.program_id(0) % NUM_HEADS

    # [BLOCK_M]: indices among the rows of this KV block, and their slots, or -1 for padding.
    block_rows = tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)
    if block_slots_ptr is None:
        slots = tl.where(block_rows < BEAM_WIDTH, block_id, -1)
    else:
        slot_ptrs = block_slots_ptr + block_id * slots_per_block + block_rows // BEAM_WIDTH
        slots = tl.load(slot_ptrs, mask=block_rows < slots_per_block * BEAM_WIDTH, other=-1)
    # A program with only padding rows skips the loop.
    kv_length = tl.where(tl.max(slots) < 0, 0, tl.load(kv_lengths_ptr + block_id).to(tl.int32))

    slots = slots.to(tl.int32)[:, None]  # [BLOCK_M, 1]
    dims = tl.arange(0, HEAD_DIM)[None, :]  # [1, HEAD_DIM]
    rows = slots * BEAM_WIDTH + block_rows[:, None] % BEAM_WIDTH  # [BLOCK_M, 1]
    row_mask = slots >= 0
    queries = tl.load(
        queries_ptr + rows * query_stride + head * HEAD_DIM + dims, mask=row_mask, other=0.0
    )
    head_offset = tl.program_id(0).to(tl.int64) * max_kv_len * HEAD_DIM
    keys_ptr += head_offset
    values_ptr += head_offset

    # Online softmax. Masked scores are -1e30, not -inf, because all of a row's keys in one
    # iteration can be masked, and -inf - -inf is NaN.
    running_max = tl.full((BLOCK_M,), -1e30, tl.float32)
    running_sum = tl.zeros((BLOCK_M,), tl.float32)
    accumulator = tl.zeros((BLOCK_M, HEAD_DIM), tl.float32)
    for start in range(0, kv_length, BLOCK_N):
        positions = start + tl.arange(0, BLOCK_N)
        kv_mask = positions < kv_length
        kv_offsets = positions[:, None] * HEAD_DIM + dims  # [BLOCK_N, HEAD_DIM]
        score_mask = row_mask & kv_mask[None, :]  # [BLOCK_M, BLOCK_N]
        if cache_indirection_ptr is not None:
            ancestor_positions = tl.load(
                cache_indirection_ptr + rows * table_stride + positions[None, :] // BEAM_WIDTH,
                mask=score_mask,
                other=-1,
            )
            score_mask = ancestor_positions == positions[None, :]

        keys = tl.load(keys_ptr + kv_offsets, mask=kv_mask[:, None], other=0.0)
        scores = tl.dot(queries, tl.trans(keys), input_precision=DOT_PRECISION) * softmax_scale
        if bias_ptr is not None:
            scores += tl.load(
                bias_ptr + slots * table_stride + positions[None, :], mask=row_mask, other=0.0
            )
        scores = tl.where(score_mask, scores, -1e30)

        new_max = tl.maximum(running_max, tl.max(scores, 1))
        weights = tl.exp(scores - new_max[:, None])
        correction = tl.exp(running_max - new_max)
        values = tl.load(values_ptr + kv_offsets, mask=kv_mask[:, None], other=0.0)
        accumulator = accumulator * correction[:, None] + tl.dot(
            weights.to(values.dtype), values, input_precision=DOT_PRECISION
        )
        running_sum = running_sum * correction + tl.sum(weights, 1)
        running_max = new_max

    # `running_sum` is at least 1 unless `kv_length` is 0.
    output = (accumulator / tl.maximum(running_sum, 1.0)[:, None]).to(output_ptr.dtype.element_ty)
    tl.store(output_ptr + (rows * NUM_HEADS + head) * HEAD_DIM + dims, output, mask=row_mask)
