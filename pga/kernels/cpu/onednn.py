"""The int8 linear layer on oneDNN, for CPUs with AMX or with 256-bit AVX-VNNI."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pga.kernels.cpu import simd
from pga.kernels.cpu.int8 import ZERO_POINT, Int8Linear
from pga.kernels.cpu.launch import launch_kernel, parallel_kernel
from pga.kernels.cpu.simd import LANES
from pga.kernels.packing import PACKED_FOR_ROWS


class OneDnnLinear(Int8Linear):
    # oneDNN compiles a kernel for each distinct row count.
    row_alignment = 16

    def _pack_weight(self, weight: Tensor) -> Tensor:
        out_features, in_features = weight.shape
        self.weight_zero_points = torch.zeros(out_features, dtype=torch.long)
        return torch.ops.onednn.qlinear_prepack(weight, [PACKED_FOR_ROWS, in_features])

    def _run_gemm(self, activations: Tensor, activation_scales: Tensor) -> Tensor:
        # oneDNN takes only a per-tensor activation scale, so a second pass applies the per-row
        # scales and the bias.
        output = torch.ops.onednn.qlinear_pointwise(
            activations,
            1.0,  # activation scale
            ZERO_POINT,
            self.packed_weight,
            self.weight_scales,
            self.weight_zero_points,
            None,  # bias
            1.0,  # output scale
            0,  # output zero point
            self.output_dtype,
            "none",  # post-op name
            [],  # post-op arguments
            "",  # post-op algorithm
        )
        launch_kernel(_scale_and_add_bias_kernel, output, activation_scales, self.bias)
        return output


@parallel_kernel
def _scale_and_add_bias_kernel(
    output: np.ndarray, row_scales: np.ndarray, bias: np.ndarray
) -> None:
    row_count, column_count = output.shape
    for row in prange(row_count):
        scale = simd.broadcast(row_scales[row])
        for column in range(0, column_count, LANES):
            offset = row * column_count + column
            result = simd.multiply_add(simd.load(output, offset), scale, simd.load(bias, column))
            simd.store(output, offset, result)
