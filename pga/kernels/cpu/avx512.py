"""The int8 linear layer for AVX-512 VNNI.

At a decoder's small row counts, oneDNN spends a third of its time on call overhead.
"""

import numpy as np
import torch
from llvmlite import ir
from numba import prange
from numba.core import cgutils
from torch import Tensor

from pga.kernels.cpu.int8 import ZERO_POINT, Int8Linear
from pga.kernels.cpu.launch import launch_kernel, parallel_kernel
from pga.kernels.cpu.llvm import (
    CACHE_LINE_BYTES,
    INT8,
    INT32,
    INT64,
    broadcast_scalar,
    call_intrinsic,
    prefetch_line,
    sum_terms,
)
from pga.kernels.cpu.microkernel import INPUTS_PER_STEP, Int8Microkernel

_VECTOR_BYTES = 64
_INT8_VECTOR = ir.VectorType(INT8, 64)
_INT32_LANES = 16

_TILE_ROWS = 6
_VECTORS_PER_ROW = 4
_PANEL_COLUMNS = _VECTORS_PER_ROW * _INT32_LANES
_STEP_BYTES = _VECTORS_PER_ROW * _VECTOR_BYTES

# A chunk of activation rows stays in the L2 cache while it is multiplied by every panel.
_CHUNK_BYTES = 2**19
# Four consecutive tiles, at one cache line for each step, prefetch all of the next panel.
_PREFETCH_TILES = 4


class Avx512Linear(Int8Linear):
    row_alignment = _TILE_ROWS

    def _pack_weight(self, weight: Tensor) -> Tensor:
        """Return int8 [panels, 1 + steps, 256].

        A panel starts with the initial int32 sums, which cancel the activations' zero point.
        """
        step_count = weight.shape[1] // INPUTS_PER_STEP
        # int32 [panels, steps, panel columns]
        steps = weight.view(torch.int32).view(-1, _PANEL_COLUMNS, step_count).mT
        compensation = -ZERO_POINT * weight.sum(1, dtype=torch.int32).view(-1, 1, _PANEL_COLUMNS)
        return torch.cat([compensation, steps], 1).contiguous().view(torch.int8)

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


class _Avx512Microkernel(Int8Microkernel):
    tile_rows = _TILE_ROWS
    vectors_per_row = _VECTORS_PER_ROW
    lane_count = _INT32_LANES

    def emit_inner_loop(self) -> None:
        builder = self.builder
        step_count = builder.udiv(self.in_features, INT64(INPUTS_PER_STEP))
        panel_bytes = sum_terms(builder, (step_count, _STEP_BYTES), _STEP_BYTES)
        panel_offset = sum_terms(builder, (self.panel_index, panel_bytes))
        for (_, vector_index), accumulator in self.accumulators.items():
            compensation = self.packed_weight.load(
                self.int32_vector, panel_offset, vector_index * _VECTOR_BYTES
            )
            builder.store(compensation, accumulator)

        tile_index = builder.udiv(self.first_row, INT64(_TILE_ROWS))
        prefetch_part = builder.urem(tile_index, INT64(_PREFETCH_TILES))
        part_bytes = sum_terms(builder, (step_count, CACHE_LINE_BYTES))
        prefetch_offset = sum_terms(builder, panel_offset, panel_bytes, (prefetch_part, part_bytes))

        with cgutils.for_range(builder, step_count) as loop:
            pointer = self.packed_weight.get_pointer(
                INT8, prefetch_offset, (loop.index, CACHE_LINE_BYTES)
            )
            prefetch_line(builder, pointer, cache_level=2)
            step_offset = sum_terms(builder, panel_offset, (loop.index, _STEP_BYTES), _STEP_BYTES)
            self._emit_step(loop.index, step_offset)

    def _emit_step(self, step_index: ir.Value, step_offset: ir.Value) -> None:
        builder = self.builder
        weight_vectors = [
            self.packed_weight.load(_INT8_VECTOR, step_offset, vector_index * _VECTOR_BYTES)
            for vector_index in range(_VECTORS_PER_ROW)
        ]
        for tile_row in range(_TILE_ROWS):
            row = sum_terms(builder, self.first_row, tile_row)
            dword = self.activations.load(
                INT32, (row, self.in_features), (step_index, INPUTS_PER_STEP)
            )
            inputs = builder.bitcast(broadcast_scalar(builder, dword, _INT32_LANES), _INT8_VECTOR)
            for vector_index, weights in enumerate(weight_vectors):
                accumulator = self.accumulators[tile_row, vector_index]
                sums = builder.load(accumulator)
                sums = call_intrinsic(
                    builder, "x86.avx512.vpdpbusd.512", self.int32_vector, sums, inputs, weights
                )
                builder.store(sums, accumulator)


_compute_tile = _Avx512Microkernel.build_intrinsic()


@parallel_kernel
def _gemm_kernel(
    activations: np.ndarray,
    activation_scales: np.ndarray,
    packed_weight: np.ndarray,
    weight_scales: np.ndarray,
    bias: np.ndarray,
    output: np.ndarray,
) -> None:
    rows_per_chunk = _TILE_ROWS * (1 + _CHUNK_BYTES // (_TILE_ROWS * activations.shape[1]))
    for chunk_start in range(0, len(activations), rows_per_chunk):
        for panel_index in prange(len(packed_weight)):
            chunk_end = min(len(activations), chunk_start + rows_per_chunk)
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
