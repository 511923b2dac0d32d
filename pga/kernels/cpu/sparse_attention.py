"""Decode attention in floating point, where each query reads only the keys that it lists."""

import numpy as np
from numba import prange
from torch import Tensor

from pga.kernels.cpu import simd
from pga.kernels.cpu.launch import launch_kernel, parallel_kernel
from pga.kernels.cpu.simd import LANES
from pga.kernels.cpu.softmax import exponentiate_scores

# One head of a query, key or value is one vector.
_HEAD_DIM = LANES


def compute_sparse_attention(
    queries: Tensor,
    kv_cache: Tensor,
    active_slots: Tensor,
    slot_row_offsets: Tensor,
    key_indices: Tensor,
    key_counts: Tensor,
    bias: Tensor,
) -> Tensor:
    """Return the attention output as [rows, num_heads * 64].

    Args:
        queries: [rows, num_heads, 64] in fp32 or bf16, sorted by slot.
        kv_cache: [2, slots, num_heads, max_kv_len, 64] in fp32 or bf16, contiguous.
        active_slots: the slots that have rows.
        slot_row_offsets: the first row of each active slot, followed by the row count.
        key_indices: [rows, max_keys], the cache positions in its slot that each row attends to.
        key_counts: [rows], how many of each row's `key_indices` are valid.
        bias: [slots, keys], added to the scores; or [0, 0] for no bias.
    """
    output = queries.new_empty(len(queries), queries.shape[1] * _HEAD_DIM)
    launch_kernel(
        _sparse_attention_kernel,
        queries.contiguous(),
        *kv_cache,
        active_slots,
        slot_row_offsets,
        key_indices,
        key_counts,
        bias,
        output,
    )
    return output


@parallel_kernel
def _sparse_attention_kernel(
    queries: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    active_slots: np.ndarray,
    slot_row_offsets: np.ndarray,
    key_indices: np.ndarray,
    key_counts: np.ndarray,
    bias: np.ndarray,
    output: np.ndarray,
) -> None:
    _, num_heads, max_kv_len, _ = keys.shape
    for head in prange(num_heads):
        scores = np.empty(key_indices.shape[1] + LANES, np.float32)
        for slot_index in range(len(active_slots)):
            kv_start = (active_slots[slot_index] * num_heads + head) * max_kv_len
            # A slot's rows run consecutively, so only the first reads its keys from main memory.
            for row in range(slot_row_offsets[slot_index], slot_row_offsets[slot_index + 1]):
                query = simd.load(queries, (row * num_heads + head) * _HEAD_DIM)
                query = simd.multiply(query, simd.broadcast(_HEAD_DIM**-0.5))

                # A row has too few keys for the hardware prefetcher, so prefetch the next row's.
                next_row = min(row + 1, len(key_counts) - 1)
                next_slot_index = slot_index + (next_row == slot_row_offsets[slot_index + 1])
                next_kv_start = (active_slots[next_slot_index] * num_heads + head) * max_kv_len

                for k in range(key_counts[row]):
                    simd.prefetch(keys, (next_kv_start + key_indices[next_row, k]) * _HEAD_DIM)
                    key = simd.load(keys, (kv_start + key_indices[row, k]) * _HEAD_DIM)
                    scores[k] = simd.reduce_sum(simd.multiply(query, key))
                    if len(bias):
                        scores[k] += bias[active_slots[slot_index], key_indices[row, k]]

                accumulator = simd.broadcast(0)
                denominator = exponentiate_scores(scores, key_counts[row])
                for k in range(key_counts[row]):
                    simd.prefetch(values, (next_kv_start + key_indices[next_row, k]) * _HEAD_DIM)
                    value = simd.load(values, (kv_start + key_indices[row, k]) * _HEAD_DIM)
                    accumulator = simd.multiply_add(value, simd.broadcast(scores[k]), accumulator)
                simd.store(
                    output,
                    (row * num_heads + head) * _HEAD_DIM,
                    simd.multiply(accumulator, simd.broadcast(1 / denominator)),
                )
