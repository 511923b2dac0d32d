"""The int8 linear layer for CPUs without VNNI, where oneDNN overflows and repacks on every call.

`vpmaddubsw` multiplies bytes and adds each pair of products in int16. Widening every result to
int32 would double the cost, so this kernel first adds a group of 16 products in int16. The
quantization limits keep each sum within int16: 255 * 128 for a pair, and for a group, by
Cauchy-Schwarz, the product of the weight norm and the activation norm, 160 * 204.
"""

from itertools import product

import numpy as np
import torch
from llvmlite import ir
from numba import prange
from numba.core import cgutils
from torch import Tensor

from pga.kernels.cpu.int8 import ZERO_POINT, Int8Linear, QuantizationLimits
from pga.kernels.cpu.launch import launch_kernel, parallel_kernel
from pga.kernels.cpu.llvm import (
    CACHE_LINE_BYTES,
    FLOAT32,
    INT8,
    INT16,
    INT64,
    broadcast_dword,
    call_intrinsic,
    insert_optimization_barrier,
    prefetch_line,
    sum_terms,
)
from pga.kernels.cpu.microkernel import INPUTS_PER_STEP, Int8Microkernel

_VECTOR_BYTES = 32
_INT8_VECTOR = ir.VectorType(INT8, 32)
_INT16_VECTOR = ir.VectorType(INT16, 16)
_INT32_LANES = 8

_TILE_ROWS = 4
_VECTORS_PER_ROW = 2
_PANEL_COLUMNS = _VECTORS_PER_ROW * _INT32_LANES
_STEP_BYTES = _VECTORS_PER_ROW * _VECTOR_BYTES

# A block is the range of inputs that is accumulated in int16.
_STEPS_PER_BLOCK = 8
_INPUTS_PER_BLOCK = _STEPS_PER_BLOCK * INPUTS_PER_STEP
_BLOCK_BYTES = (1 + _STEPS_PER_BLOCK) * _STEP_BYTES

# A chunk of activation rows stays in the L2 cache while it is multiplied by every panel.
_ROWS_PER_CHUNK = 64
# Five consecutive tiles, at 128 bytes for each block, prefetch all of the next panel.
_PREFETCH_TILES = 5
_PREFETCH_BYTES_PER_BLOCK = 2 * CACHE_LINE_BYTES


class Avx2Linear(Int8Linear):
    row_alignment = _TILE_ROWS
    # Rounding can add 1 to a pair's sum and 2 to a group's norm.
    weight_limits = QuantizationLimits(max_pair_sum=127.0, max_group_norm=158.0)
    activation_limits = QuantizationLimits(max_group_norm=202.0)

    def _pack_weight(self, weight: Tensor) -> Tensor:
        """Return int8 [panels, blocks, 1 + steps, 64].

        A block starts with the initial int16 sums, which cancel the activations' zero point.
        """
        block_count = weight.shape[1] // _INPUTS_PER_BLOCK
        dwords = weight.view(torch.int32).view(-1, _PANEL_COLUMNS, block_count, _STEPS_PER_BLOCK)
        # [panels, blocks, steps, panel columns * 4 inputs]
        steps = dwords.permute(0, 2, 3, 1).contiguous().view(torch.int8)
        weight_sums = steps.sum(2, keepdim=True, dtype=torch.int16)
        compensation = -ZERO_POINT * (weight_sums[..., ::2] + weight_sums[..., 1::2])
        return torch.cat([compensation.view(torch.int8), steps], 2)

    def _run_gemm(self, activations: Tensor, activation_scales: Tensor) -> Tensor:
        output = torch.empty(len(activations), len(self.bias), dtype=self.output_dtype)
        launch_kernel(
            _gemm_kernel,
            activations,
            activation_scales,
            self.packed_weight,
            self.weight_scales,
            self.bias,
            output,
        )
        return output


class _Avx2Microkernel(Int8Microkernel):
    tile_rows = _TILE_ROWS
    vectors_per_row = _VECTORS_PER_ROW
    lane_count = _INT32_LANES

    def emit_inner_loop(self) -> None:
        builder = self.builder
        block_count = builder.udiv(self.in_features, INT64(_INPUTS_PER_BLOCK))
        panel_bytes = sum_terms(builder, (block_count, _BLOCK_BYTES))

        tile_index = builder.udiv(self.first_row, INT64(_TILE_ROWS))
        prefetch_part = builder.urem(tile_index, INT64(_PREFETCH_TILES))
        part_bytes = sum_terms(builder, (block_count, _PREFETCH_BYTES_PER_BLOCK))
        prefetch_offset = sum_terms(
            builder, (self.panel_index, panel_bytes), panel_bytes, (prefetch_part, part_bytes)
        )

        with cgutils.for_range(builder, block_count) as loop:
            for line_offset in range(0, _PREFETCH_BYTES_PER_BLOCK, CACHE_LINE_BYTES):
                pointer = self.packed_weight.get_pointer(
                    INT8, prefetch_offset, (loop.index, _PREFETCH_BYTES_PER_BLOCK), line_offset
                )
                prefetch_line(builder, pointer, cache_level=2)

            block_offset = sum_terms(
                builder, (self.panel_index, panel_bytes), (loop.index, _BLOCK_BYTES)
            )
            for position, int16_sums in self._emit_block(loop.index, block_offset).items():
                # Multiplying by 1 adds adjacent lanes and widens them to int32.
                int32_sums = call_intrinsic(
                    builder, "x86.avx2.pmadd.wd", self.int32_vector, int16_sums, _INT16_VECTOR(1)
                )
                accumulator = self.accumulators[position]
                builder.store(builder.add(builder.load(accumulator), int32_sums), accumulator)

    def _emit_block(
        self, block_index: ir.Value, block_offset: ir.Value
    ) -> dict[tuple[int, int], ir.Value]:
        """Return one block's int16 sums. Partial sums can wrap around, but the totals cannot."""
        builder = self.builder
        sums = {}
        for tile_row, vector_index in self.accumulators:
            sums[tile_row, vector_index] = self.packed_weight.load(
                _INT16_VECTOR, block_offset, vector_index * _VECTOR_BYTES
            )

        for step, tile_row in product(range(_STEPS_PER_BLOCK), range(_TILE_ROWS)):
            row = sum_terms(builder, self.first_row, tile_row)
            pointer = self.activations.get_pointer(
                FLOAT32,
                (row, self.in_features),
                (block_index, _INPUTS_PER_BLOCK),
                step * INPUTS_PER_STEP,
            )
            inputs = builder.bitcast(broadcast_dword(builder, pointer, _INT32_LANES), _INT8_VECTOR)
            for vector_index in range(_VECTORS_PER_ROW):
                weight_offset = (1 + step) * _STEP_BYTES + vector_index * _VECTOR_BYTES
                weights = self.packed_weight.load(_INT8_VECTOR, block_offset, weight_offset)
                pair_sums = call_intrinsic(
                    builder, "x86.avx2.pmadd.ub.sw", _INT16_VECTOR, inputs, weights
                )
                # Without the barrier, LLVM reassociates the additions and spills registers.
                sums[tile_row, vector_index] = insert_optimization_barrier(
                    builder, builder.add(sums[tile_row, vector_index], pair_sums)
                )
        return sums


_compute_tile = _Avx2Microkernel.build_intrinsic()


@parallel_kernel
def _gemm_kernel(
    activations: np.ndarray,
    activation_scales: np.ndarray,
    packed_weight: np.ndarray,
    weight_scales: np.ndarray,
    bias: np.ndarray,
    output: np.ndarray,
) -> None:
    for chunk_start in range(0, len(activations), _ROWS_PER_CHUNK):
        for panel_index in prange(len(packed_weight)):
            chunk_end = min(len(activations), chunk_start + _ROWS_PER_CHUNK)
            for first_row in range(chunk_start, chunk_end, _TILE_ROWS):
                _compute_tile(
                    activations,
                    activation_scales,
                    packed_weight,
                    weight_scales,
                    bias,
                    output,
                    first_row,
                    panel_index,
                )
