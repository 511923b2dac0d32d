"""The quantization of weights and activations that all int8 linear layers share."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pga.kernels.cpu import simd
from pga.kernels.cpu.launch import launch_kernel, parallel_kernel
from pga.kernels.cpu.simd import LANES
from pga.kernels.packing import CalibrationData

# Activations are uint8, because x86 multiplies unsigned bytes by signed bytes.
ZERO_POINT = 128

_MAX_QUANTIZED = 127
# Enough rows of a weight matrix to estimate the magnitude of each column.
_WEIGHT_SAMPLE_ROWS = 1024
# These prevent scales of zero.
_MIN_ABSMAX = 1e-12
_INPUT_RMS_EPSILON = 1e-3
_WEIGHT_RMS_EPSILON = 1e-9


class QuantizationLimits(NamedTuple):
    """Extra bounds on a quantized row, before rounding, that prevent overflow in int16 sums.

    A pair is two adjacent elements. A group is every second pair in a block of 32 elements.
    0 disables a bound.
    """

    max_pair_sum: float = 0.0
    max_group_norm: float = 0.0


class Int8Linear(ABC):
    """A linear layer with per-channel int8 weights and per-row dynamic int8 activations.

    A row's output therefore does not depend on the rest of its batch. Weights and activations get
    the same block Hadamard transform first, which preserves their product and spreads outliers.
    `in_features` and `out_features` must be multiples of 64.
    """

    row_alignment: int  # the row count is padded to a multiple of this
    weight_limits = QuantizationLimits()
    activation_limits = QuantizationLimits()

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        output_dtype: torch.dtype,
        calibration: CalibrationData | None,
    ) -> None:
        """Quantize and pack `weight`, which is fp32 [out_features, in_features]."""
        out_features, in_features = weight.shape
        self.output_dtype = output_dtype
        self.bias = bias.clone()
        # The layer quantizes `x * smoothing_scales + smoothing_shifts`.
        self.smoothing_scales = torch.ones(in_features)
        self.smoothing_shifts = torch.zeros(in_features)
        if calibration is not None:
            self._calibrate(weight, calibration)

        quantized_weight = torch.empty_like(weight, dtype=torch.uint8)
        self.weight_scales = torch.empty(out_features)
        launch_kernel(
            _quantize_rows_kernel,
            weight,
            1 / self.smoothing_scales,
            torch.zeros(in_features),
            *self.weight_limits,
            quantized_weight,
            self.weight_scales,
        )
        # Flipping the top bit subtracts the zero point.
        signed_weight = quantized_weight.bitwise_xor_(ZERO_POINT).view(torch.int8)
        self.packed_weight = self._pack_weight(signed_weight)

    def __call__(self, x: Tensor) -> Tensor:
        """Map [rows, in_features] to [rows, out_features]."""
        row_count = len(x)
        padded_row_count = row_count + -row_count % self.row_alignment
        activations = torch.empty(padded_row_count, x.shape[1], dtype=torch.uint8)
        activation_scales = torch.zeros(padded_row_count)
        launch_kernel(
            _quantize_rows_kernel,
            x.contiguous(),
            self.smoothing_scales,
            self.smoothing_shifts,
            *self.activation_limits,
            activations,
            activation_scales,
        )
        return self._run_gemm(activations, activation_scales)[:row_count]

    def _calibrate(self, weight: Tensor, calibration: CalibrationData) -> None:
        """Keep outlier channels from using up a row's 8 bits (SmoothQuant, Xiao et al. 2023).

        Each input channel's offset moves into the bias, and the square root of its magnitude
        moves into the weights.
        """
        inputs, center = calibration
        input_rms = (inputs - center).square().mean(0).sqrt() + _INPUT_RMS_EPSILON
        weight_rms = weight[:_WEIGHT_SAMPLE_ROWS].square().mean(0).sqrt() + _WEIGHT_RMS_EPSILON
        self.smoothing_scales = (weight_rms / input_rms).sqrt()
        self.smoothing_shifts = -center * self.smoothing_scales
        self.bias += weight @ center

    @abstractmethod
    def _pack_weight(self, weight: Tensor) -> Tensor:
        """Convert int8 [out_features, in_features] to the layout that `_run_gemm` reads."""

    @abstractmethod
    def _run_gemm(self, activations: Tensor, activation_scales: Tensor) -> Tensor:
        """Return the dequantized output, including the bias, for uint8 `activations`."""


@parallel_kernel
def _quantize_rows_kernel(
    x: np.ndarray,
    smoothing_scales: np.ndarray,
    smoothing_shifts: np.ndarray,
    max_pair_sum: float,
    max_group_norm: float,
    quantized: np.ndarray,
    row_scales: np.ndarray,
) -> None:
    """Smooth, transform and quantize each row of `x` into uint8 `quantized` and `row_scales`."""
    row_count, column_count = x.shape
    for row in prange(row_count):
        absmax = simd.broadcast(_MIN_ABSMAX)
        pair_absmax = simd.broadcast(0)
        max_squared_norms = simd.broadcast(0)
        transformed = np.empty(column_count, np.float32)
        for column in range(0, column_count, LANES):
            smoothed = simd.multiply_add(
                simd.load(x, row * column_count + column),
                simd.load(smoothing_scales, column),
                simd.load(smoothing_shifts, column),
            )
            vector = simd.hadamard_transform(smoothed)
            simd.store(transformed, column, vector)
            absmax = simd.update_absmax(absmax, vector)
            if max_pair_sum:
                pair_absmax = simd.update_absmax(pair_absmax, simd.butterfly_add(vector, 1))
            if max_group_norm:
                # The lanes of a group differ in the index bits 16, 8, 4 and 1.
                squares = simd.multiply_add(vector, vector, simd.broadcast(0))
                partial_sums = simd.butterfly_add(simd.butterfly_add(squares, 16), 8)
                squared_norms = simd.butterfly_add(simd.butterfly_add(partial_sums, 4), 1)
                max_squared_norms = simd.update_absmax(max_squared_norms, squared_norms)

        row_scales[row] = max(
            simd.reduce_max(absmax) / _MAX_QUANTIZED,
            simd.reduce_max(pair_absmax) / max(max_pair_sum, 1),
            simd.reduce_max(max_squared_norms) ** 0.5 / max(max_group_norm, 1),
        )
        inverse_scale = simd.broadcast(1 / row_scales[row])
        for column in range(0, column_count, LANES):
            # The store truncates, so adding 0.5 rounds to nearest.
            simd.store(
                quantized,
                row * column_count + column,
                simd.multiply_add(
                    simd.load(transformed, column), inverse_scale, simd.broadcast(ZERO_POINT + 0.5)
                ),
            )
