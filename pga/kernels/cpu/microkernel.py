"""The code generator that the AVX2 and AVX-512 int8 GEMM microkernels share.

A panel is the packed weights of a range of output channels. A microkernel multiplies a few rows of
activations by one panel, and keeps that output tile in registers until it dequantizes it.
"""

from abc import ABC, abstractmethod
from itertools import product
from typing import Any, ClassVar

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from pga.kernels.cpu.llvm import (
    FLOAT32,
    INT32,
    ArrayArgument,
    broadcast_scalar,
    round_to_bf16,
    sum_terms,
)

# One step of the inner loop multiplies the 4 int8 inputs that fit in an int32 lane.
INPUTS_PER_STEP = 4


class Int8Microkernel(ABC):
    """Emits the LLVM IR for one output tile. A subclass emits the inner loop."""

    tile_rows: ClassVar[int]
    vectors_per_row: ClassVar[int]
    lane_count: ClassVar[int]  # output channels in one vector

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        def get_array(index: int) -> ArrayArgument:
            return ArrayArgument(context, builder, signature.args[index], arguments[index])

        self.builder = builder
        self.activations = get_array(0)  # uint8 [rows, in_features]
        self.activation_scales = get_array(1)  # [rows]
        self.packed_weight = get_array(2)  # int8 [panels, ...]
        self.weight_scales = get_array(3)  # [out_features]
        self.bias = get_array(4)  # [out_features]
        self.output = get_array(5)  # fp32 or bf16 [rows, out_features]
        self.first_row = arguments[6]
        self.panel_index = arguments[7]

        self.in_features = self.activations.get_column_count()
        self.out_features = self.output.get_column_count()
        self.int32_vector = ir.VectorType(INT32, self.lane_count)
        # Zero-initialized variables by (tile row, vector index), which LLVM promotes to registers.
        self.accumulators = {
            position: cgutils.alloca_once_value(builder, self.int32_vector(None))
            for position in product(range(self.tile_rows), range(self.vectors_per_row))
        }

    @classmethod
    def build_intrinsic(cls) -> Any:
        """Return a Numba intrinsic that computes the tile at `first_row` and `panel_index`."""

        def codegen(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
            microkernel = cls(context, builder, signature, arguments)
            microkernel.emit_inner_loop()
            microkernel.emit_epilogue()

        def compute_tile(
            typing_context: Any,
            activations: Any,
            activation_scales: Any,
            packed_weight: Any,
            weight_scales: Any,
            bias: Any,
            output: Any,
            first_row: Any,
            panel_index: Any,
        ) -> Any:
            array_types = activations, activation_scales, packed_weight, weight_scales, bias, output
            return types.none(*array_types, types.intp, types.intp), codegen

        return intrinsic(compute_tile)

    @abstractmethod
    def emit_inner_loop(self) -> None:
        """Accumulate the tile's int32 dot products in `accumulators`."""

    def emit_epilogue(self) -> None:
        """Dequantize the accumulators, add the bias and store the tile."""
        builder = self.builder
        float_vector = ir.VectorType(FLOAT32, self.lane_count)
        panel_columns = self.vectors_per_row * self.lane_count
        for (tile_row, vector_index), accumulator in self.accumulators.items():
            row = sum_terms(builder, self.first_row, tile_row)
            column = sum_terms(
                builder, (self.panel_index, panel_columns), vector_index * self.lane_count
            )
            row_scale = self.activation_scales.load(FLOAT32, row)
            row_scale = broadcast_scalar(builder, row_scale, self.lane_count)
            result = builder.sitofp(builder.load(accumulator), float_vector)
            result = builder.fmul(result, self.weight_scales.load(float_vector, column))
            result = builder.fmul(result, row_scale)
            result = builder.fadd(result, self.bias.load(float_vector, column))
            if self.output.dtype == types.uint16:
                result = round_to_bf16(builder, result)
            self.output.store(result, (row, self.out_features), column)
