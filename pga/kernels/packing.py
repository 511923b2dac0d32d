"""The constants and calibration inputs for packing linear weights. Importable without Numba."""

from typing import NamedTuple

from torch import Tensor

# The floats in one vector of the CPU kernels. Both dimensions of an int8 weight must be multiples
# of it, and the CPU attention kernels need `head_dim` to equal it.
CPU_VECTOR_LANES = 64

# oneDNN chooses a weight layout for a row count. This one suits every batch size of the engine.
PACKED_FOR_ROWS = 128


class CalibrationData(NamedTuple):
    """Representative inputs of a linear layer, from which int8 quantization derives its scales."""

    inputs: Tensor  # [rows, in_features]
    center: Tensor  # [in_features]: the input for which the quantized layer is exact
