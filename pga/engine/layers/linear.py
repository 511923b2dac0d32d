"""Selects the matrix multiplication kernel of a linear layer."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from pga.kernels.device import cpu_supports, get_activation_dtype
from pga.kernels.packing import CPU_VECTOR_LANES, PACKED_FOR_ROWS, CalibrationData

# Maps [rows, in_features] to [rows, out_features].
Linear = Callable[[Tensor], Tensor]


def create_linear(
    weight: Tensor,
    bias: Tensor,
    precision: str,
    device: torch.device,
    *,
    calibration: CalibrationData | None = None,
    fp32_output: bool = False,
) -> Linear:
    """Return the fastest layer for `precision` on `device`. Only int8 reads `calibration`."""
    dtype = get_activation_dtype(precision)
    output_dtype = torch.float32 if fp32_output else dtype
    if precision == "int8" and all(features % CPU_VECTOR_LANES == 0 for features in weight.shape):
        return get_int8_linear_class()(weight, bias, output_dtype, calibration)
    weight = weight.to(device, dtype)
    bias = bias.to(device, dtype)
    if weight.is_cpu and dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return _create_onednn_bf16_linear(weight, bias, output_dtype)
    if weight.is_cuda and output_dtype != dtype:
        # Logits that are rounded to 16 bits often tie.
        return lambda inputs: torch.addmm(bias, inputs, weight.T, out_dtype=output_dtype)
    return lambda inputs: F.linear(inputs, weight, bias).to(output_dtype)


def get_int8_linear_class() -> Callable[..., Linear]:
    """Return the int8 layer for this CPU's instruction set. This imports Numba."""
    from pga.kernels.cpu.avx2 import Avx2Linear
    from pga.kernels.cpu.avx512 import Avx512Linear
    from pga.kernels.cpu.onednn import OneDnnLinear

    if cpu_supports("avx512_vnni") and not cpu_supports("amx_int8"):
        return Avx512Linear
    return OneDnnLinear if cpu_supports("amx_int8", "avx_vnni") else Avx2Linear


def _create_onednn_bf16_linear(weight: Tensor, bias: Tensor, output_dtype: torch.dtype) -> Linear:
    mkldnn = torch.ops.mkldnn
    packed_weight = mkldnn._reorder_linear_weight(weight, PACKED_FOR_ROWS)

    def linear(inputs: Tensor) -> Tensor:
        # The last three arguments specify no fused activation.
        outputs = mkldnn._linear_pointwise(inputs, packed_weight, bias, "none", [], "")
        return outputs.to(output_dtype)

    return linear
