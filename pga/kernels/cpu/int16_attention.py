"""Attention over an int16 KV cache, for many queries that share a block of keys and values.

int16 products have twice the throughput of fp32, and the cache is half the size. Both matrix
products of attention run on tiles of `TILE_ROWS` queries, with the microkernel of `int16_gemm`.
"""

import numpy as np
from numba import njit, prange
from torch import Tensor

from pga.kernels.cpu import simd
from pga.kernels.cpu.int16_gemm import PANEL_COLUMNS, TILE_ROWS, multiply_panel
from pga.kernels.cpu.launch import launch_kernel, parallel_kernel
from pga.kernels.cpu.simd import LANES
from pga.kernels.cpu.softmax import exponentiate_scores

# One head of a query, key or value is one vector.
_HEAD_DIM = LANES

# These bounds keep the int32 accumulators below 2 ** 31. A score is at most
# _HEAD_DIM * _MAX_QUANTIZED ** 2, and an output about _MAX_QUANTIZED * _MAX_WEIGHT_SUM.
_MAX_QUANTIZED = 5792
_MAX_WEIGHT = 32767
_MAX_WEIGHT_SUM = 300_000
# Prevents a scale of zero.
_MIN_ABSMAX = 1e-12


def quantize_kv_block(
    keys_values: Tensor, block_id: int, kv_cache: Tensor, kv_scales: Tensor
) -> None:
    """Quantize one sequence into a cache block, with one scale for each head's keys and values.

    Args:
        keys_values: [2, num_heads, tokens, 64] in fp32 or bf16, with a last stride of 1.
        block_id: the block to overwrite.
        kv_cache: int16 [2, blocks, num_heads, max_kv_len, 64], whose heads are packed in panels.
            `max_kv_len` must be a multiple of `PANEL_COLUMNS`.
        kv_scales: fp32 [2, blocks, num_heads].
    """
    launch_kernel(_quantize_kv_kernel, keys_values, block_id, kv_cache, kv_scales)


def compute_int16_attention(
    queries: Tensor,
    kv_cache: Tensor,
    kv_scales: Tensor,
    block_ids: np.ndarray,
    block_row_ends: np.ndarray,
    row_order: np.ndarray,
    row_slots: np.ndarray,
    kv_lengths: np.ndarray,
    bias: np.ndarray,
) -> Tensor:
    """Return the attention output as [rows, num_heads * 64].

    The metadata are NumPy arrays so that the caller converts them once for all layers.

    Args:
        queries: [rows, num_heads, 64] in fp32 or bf16.
        kv_cache: as written by `quantize_kv_block`.
        kv_scales: as written by `quantize_kv_block`.
        block_ids: the blocks that have rows.
        block_row_ends: for each of `block_ids`, the index in `row_order` where its rows end.
        row_order: [rows], the row indices sorted by block.
        row_slots: [rows], each row's index into `bias`.
        kv_lengths: [blocks], the token count of each block.
        bias: fp32 [slots, max_kv_len + 64], added to the scores. The last 64 columns are padding.
    """
    output = queries.new_empty(len(queries), queries.shape[1] * _HEAD_DIM)
    launch_kernel(
        _attention_kernel,
        queries.contiguous(),
        kv_cache,
        kv_scales,
        block_ids,
        block_row_ends,
        row_order,
        row_slots,
        kv_lengths,
        bias,
        output,
    )
    return output


@parallel_kernel
def _quantize_kv_kernel(
    keys_values: np.ndarray, block_id: int, kv_cache: np.ndarray, kv_scales: np.ndarray
) -> None:
    num_heads, max_kv_len = kv_cache.shape[2:4]
    for task_index in prange(2 * num_heads):
        head = np.int64(task_index) // 2
        kv_index = np.int64(task_index) % 2  # 0 for keys, 1 for values
        vectors = keys_values[kv_index, head]  # [tokens, 64]
        panels = kv_cache[kv_index, block_id, head].reshape(-1)
        token_stride = vectors.strides[0] // vectors.itemsize

        absmax = simd.broadcast(_MIN_ABSMAX)
        for token in range(len(vectors)):
            absmax = simd.update_absmax(absmax, simd.load(vectors, token * token_stride))
        scale = simd.reduce_max(absmax) / _MAX_QUANTIZED
        kv_scales[kv_index, block_id, head] = scale

        quantized = np.empty(_HEAD_DIM, np.int16)
        quantized_pairs = quantized.view(np.int32)
        panel_pairs = panels.view(np.int32)
        for token in range(len(vectors)):
            vector = simd.load(vectors, token * token_stride)
            simd.store(quantized, 0, simd.multiply(vector, simd.broadcast(1 / scale)))
            # Unsigned indices skip Numba's check for negative ones.
            if kv_index == 0:
                # The panels hold K transposed, so a key is one column of one panel.
                panel_start = token // PANEL_COLUMNS * PANEL_COLUMNS * _HEAD_DIM // 2
                offset = panel_start + token % PANEL_COLUMNS
                for pair in range(_HEAD_DIM // 2):
                    panel_pairs[np.uint64(offset + pair * PANEL_COLUMNS)] = quantized_pairs[pair]
            else:
                # A value is one row of every panel, interleaved with the other row of its pair.
                for panel in range(_HEAD_DIM // PANEL_COLUMNS):
                    offset = (panel * max_kv_len + token - token % 2) * PANEL_COLUMNS + token % 2
                    for column in range(PANEL_COLUMNS):
                        element = quantized[panel * PANEL_COLUMNS + column]
                        panels[np.uint64(offset + 2 * column)] = element


@parallel_kernel
def _attention_kernel(
    queries: np.ndarray,
    kv_cache: np.ndarray,
    kv_scales: np.ndarray,
    block_ids: np.ndarray,
    block_row_ends: np.ndarray,
    row_order: np.ndarray,
    row_slots: np.ndarray,
    kv_lengths: np.ndarray,
    bias: np.ndarray,
    output: np.ndarray,
) -> None:
    num_heads, max_kv_len = kv_cache.shape[2:4]
    for head in prange(num_heads):
        # Both products use these buffers: `left` holds the quantized queries and then the softmax
        # weights, and `products` holds the scores and then the outputs.
        row_stride = max_kv_len + LANES
        left_scales = np.zeros(TILE_ROWS, np.float32)
        left = np.zeros((TILE_ROWS, row_stride), np.int16)
        products = np.zeros((TILE_ROWS, row_stride), np.float32)

        for block_index, block_id in enumerate(block_ids):
            keys = kv_cache[0, block_id, head]
            values = kv_cache[1, block_id, head]
            kv_length = kv_lengths[block_id]
            block_start = block_row_ends[block_index - 1] if block_index else 0
            for tile_start in range(block_start, block_row_ends[block_index], TILE_ROWS):
                tile_end = min(tile_start + TILE_ROWS, block_row_ends[block_index])
                rows = row_order[tile_start:tile_end]

                for tile_row, row in enumerate(rows):
                    query = simd.load(queries, (row * num_heads + head) * _HEAD_DIM)
                    absmax = simd.update_absmax(simd.broadcast(_MIN_ABSMAX), query)
                    left_scales[tile_row] = simd.reduce_max(absmax) / _MAX_QUANTIZED
                    query = simd.multiply(query, simd.broadcast(1 / left_scales[tile_row]))
                    simd.store(left, tile_row * row_stride, query)

                # Q @ K.T: [TILE_ROWS, kv_length]
                for column in range(0, kv_length, PANEL_COLUMNS):
                    multiply_panel(left, _HEAD_DIM, keys, column * _HEAD_DIM, products, column)

                for tile_row, row in enumerate(rows):
                    qk_scale = left_scales[tile_row] * kv_scales[0, block_id, head]
                    score_scale = qk_scale * _HEAD_DIM**-0.5
                    left_scales[tile_row] = _quantize_softmax(
                        products[tile_row],
                        kv_length,
                        score_scale,
                        bias[row_slots[row]],
                        left[tile_row],
                    )

                # softmax @ V: [TILE_ROWS, 64]
                for column in range(0, _HEAD_DIM, PANEL_COLUMNS):
                    multiply_panel(left, kv_length, values, column * max_kv_len, products, column)

                for tile_row, row in enumerate(rows):
                    scale = simd.broadcast(left_scales[tile_row] * kv_scales[1, block_id, head])
                    simd.store(
                        output,
                        (row * num_heads + head) * _HEAD_DIM,
                        simd.multiply(simd.load(products, tile_row * row_stride), scale),
                    )


@njit(error_model="numpy", inline="always")
def _quantize_softmax(
    scores: np.ndarray, kv_length: int, score_scale: float, bias: np.ndarray, weights: np.ndarray
) -> float:
    """Write `softmax(scores * score_scale + bias)` to `weights` as int16, and return their scale.

    `weights` is zero-padded from `kv_length` to a multiple of `LANES`. `scores` is overwritten.
    """
    for offset in range(0, kv_length, LANES):
        logits = simd.multiply_add(
            simd.load(scores, offset), simd.broadcast(score_scale), simd.load(bias, offset)
        )
        simd.store(scores, offset, logits)
    denominator = exponentiate_scores(scores, kv_length)
    multiplier = min(_MAX_WEIGHT, _MAX_WEIGHT_SUM / denominator)
    for offset in range(0, kv_length, LANES):
        scaled_weights = simd.multiply(simd.load(scores, offset), simd.broadcast(multiplier))
        simd.store(weights, offset, scaled_weights)
    return 1 / (multiplier * denominator)
