"""Numba intrinsics for a vector of 64 floats, which LLVM maps to the CPU's widest registers.

Numba's auto-vectorizer keeps accumulators in memory and has no bf16. In these intrinsics a uint16
array holds bf16, and an offset counts elements from the start of the array, whatever its shape.

An intrinsic receives the Numba types of its arguments. It returns its signature and a `codegen`
function, which receives their LLVM values.
"""

import math
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, register_model

from pga.kernels.cpu.llvm import (
    CACHE_LINE_BYTES,
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    ArrayArgument,
    broadcast_scalar,
    call_intrinsic,
    prefetch_line,
    round_to_bf16,
)
from pga.kernels.packing import CPU_VECTOR_LANES

LANES = CPU_VECTOR_LANES

_FLOAT_VECTOR = ir.VectorType(FLOAT32, LANES)
_INT8_VECTOR = ir.VectorType(INT8, LANES)
_INT16_VECTOR = ir.VectorType(INT16, LANES)
_INT32_VECTOR = ir.VectorType(INT32, LANES)

# The Taylor series of 2 ** x, from the constant term up.
_EXP2_COEFFICIENTS = [math.log(2) ** degree / math.factorial(degree) for degree in range(7)]
# Keeps `exp` far from the subnormal floats.
_MIN_EXP_ARGUMENT = -60.0
_FLOAT32_MANTISSA_BITS = 23


class _VectorType(types.Type):
    """The Numba type of a vector."""


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOAT_VECTOR)


_vector = _VectorType("float32_vector")


def _call_vector_intrinsic(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    full_name = f"{name}.v{LANES}f32"
    return call_intrinsic(builder, full_name, return_type, *arguments, fastmath=("nsz", "nnan"))


@intrinsic
def load(typing_context: Any, array_type: Any, offset_type: Any) -> Any:
    """`load(array, offset)`: read a vector from an fp32 or bf16 array."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array_value, offset = arguments
        array = ArrayArgument(context, builder, array_type, array_value)
        if array.dtype == types.float32:
            return array.load(_FLOAT_VECTOR, offset, align=4)
        bf16_bits = array.load(_INT16_VECTOR, offset, align=2)
        fp32_bits = builder.shl(builder.zext(bf16_bits, _INT32_VECTOR), _INT32_VECTOR(16))
        return builder.bitcast(fp32_bits, _FLOAT_VECTOR)

    return _vector(array_type, types.intp), codegen


@intrinsic
def store(typing_context: Any, array_type: Any, offset_type: Any, vector_type: Any) -> Any:
    """`store(array, offset, vector)`: round to nearest for bf16 and int16; truncate for uint8."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array_value, offset, vector = arguments
        if array_type.dtype == types.uint16:
            vector = round_to_bf16(builder, vector)
        elif array_type.dtype == types.int16:
            rounded = _call_vector_intrinsic(builder, "rint", _FLOAT_VECTOR, vector)
            vector = builder.trunc(builder.fptosi(rounded, _INT32_VECTOR), _INT16_VECTOR)
        elif array_type.dtype == types.uint8:
            vector = builder.trunc(builder.fptosi(vector, _INT32_VECTOR), _INT8_VECTOR)
        ArrayArgument(context, builder, array_type, array_value).store(vector, offset)

    return types.none(array_type, types.intp, _vector), codegen


@intrinsic
def prefetch(typing_context: Any, array_type: Any, offset_type: Any) -> Any:
    """`prefetch(array, offset)`: prefetch into L1 the vector that `load` would read."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array_value, offset = arguments
        array = ArrayArgument(context, builder, array_type, array_value)
        first_line = array.get_pointer(ir.VectorType(INT8, CACHE_LINE_BYTES), offset)
        vector_bytes = LANES * array.dtype.bitwidth // 8
        for line_index in range(vector_bytes // CACHE_LINE_BYTES):
            prefetch_line(builder, builder.gep(first_line, [INT64(line_index)]), cache_level=1)

    return types.none(array_type, types.intp), codegen


@intrinsic
def broadcast(typing_context: Any, scalar_type: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return broadcast_scalar(builder, arguments[0], LANES)

    return _vector(types.float32), codegen


@intrinsic
def add(typing_context: Any, left_type: Any, right_type: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments)

    return _vector(_vector, _vector), codegen


@intrinsic
def multiply(typing_context: Any, left_type: Any, right_type: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(*arguments)

    return _vector(_vector, _vector), codegen


@intrinsic
def multiply_add(typing_context: Any, left_type: Any, right_type: Any, addend_type: Any) -> Any:
    """`multiply_add(left, right, addend)`: `left * right + addend`, fused if the CPU has FMA."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call_vector_intrinsic(builder, "fmuladd", _FLOAT_VECTOR, *arguments)

    return _vector(_vector, _vector, _vector), codegen


@intrinsic
def maximum(typing_context: Any, left_type: Any, right_type: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call_vector_intrinsic(builder, "maxnum", _FLOAT_VECTOR, *arguments)

    return _vector(_vector, _vector), codegen


@intrinsic
def update_absmax(typing_context: Any, absmax_type: Any, vector_type: Any) -> Any:
    """`update_absmax(absmax, vector)`: the lane-wise `max(absmax, abs(vector))`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        absmax, vector = arguments
        magnitudes = _call_vector_intrinsic(builder, "fabs", _FLOAT_VECTOR, vector)
        return _call_vector_intrinsic(builder, "maxnum", _FLOAT_VECTOR, absmax, magnitudes)

    return _vector(_vector, _vector), codegen


@intrinsic
def exp(typing_context: Any, vector_type: Any) -> Any:
    """A vectorized exp for non-positive lanes. libm's is scalar."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lower_bound = _FLOAT_VECTOR(_MIN_EXP_ARGUMENT)
        clamped = _call_vector_intrinsic(
            builder, "maxnum", _FLOAT_VECTOR, arguments[0], lower_bound
        )
        # exp(x) = 2 ** integer_part * 2 ** fraction
        exponent = builder.fmul(clamped, _FLOAT_VECTOR(1 / math.log(2)))
        integer_part = _call_vector_intrinsic(builder, "rint", _FLOAT_VECTOR, exponent)
        fraction = builder.fsub(exponent, integer_part)

        # Horner's method for 2 ** fraction.
        polynomial = _FLOAT_VECTOR(_EXP2_COEFFICIENTS[-1])
        for coefficient in reversed(_EXP2_COEFFICIENTS[:-1]):
            polynomial = _call_vector_intrinsic(
                builder, "fmuladd", _FLOAT_VECTOR, polynomial, fraction, _FLOAT_VECTOR(coefficient)
            )

        # Multiply by 2 ** integer_part, by adding to the exponent field.
        exponent_bits = builder.shl(
            builder.fptosi(integer_part, _INT32_VECTOR), _INT32_VECTOR(_FLOAT32_MANTISSA_BITS)
        )
        result_bits = builder.add(builder.bitcast(polynomial, _INT32_VECTOR), exponent_bits)
        return builder.bitcast(result_bits, _FLOAT_VECTOR)

    return _vector(_vector), codegen


@intrinsic(prefer_literal=True)
def butterfly_add(typing_context: Any, vector_type: Any, stride_type: Any) -> Any:
    """`butterfly_add(vector, stride)`: lane i plus lane `i ^ stride`, for a constant `stride`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        mask = _INT32_VECTOR([lane ^ stride_type.literal_value for lane in range(LANES)])
        return builder.fadd(vector, builder.shuffle_vector(vector, vector, mask))

    return _vector(_vector, stride_type), codegen


@intrinsic
def hadamard_transform(typing_context: Any, vector_type: Any) -> Any:
    """The orthonormal Walsh-Hadamard transform, which spreads an outlier over all lanes."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.fmul(arguments[0], _FLOAT_VECTOR(LANES**-0.5))
        for stride in (1, 2, 4, 8, 16, 32):
            mask = _INT32_VECTOR([lane ^ stride for lane in range(LANES)])
            signs = _FLOAT_VECTOR([-1.0 if lane & stride else 1.0 for lane in range(LANES)])
            swapped = builder.shuffle_vector(vector, vector, mask)
            vector = _call_vector_intrinsic(
                builder, "fmuladd", _FLOAT_VECTOR, vector, signs, swapped
            )
        return vector

    return _vector(_vector), codegen


@intrinsic
def reduce_sum(typing_context: Any, vector_type: Any) -> Any:
    """The horizontal sum, as a tree with a fixed order so that its rounding is reproducible."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        while sums.type.count > 1:
            half_count = sums.type.count // 2
            mask_type = ir.VectorType(INT32, half_count)
            low_mask = mask_type(list(range(half_count)))
            high_mask = mask_type(list(range(half_count, 2 * half_count)))
            low_half = builder.shuffle_vector(sums, sums, low_mask)
            high_half = builder.shuffle_vector(sums, sums, high_mask)
            sums = builder.fadd(low_half, high_half)
        return builder.extract_element(sums, INT32(0))

    return types.float32(_vector), codegen


@intrinsic
def reduce_max(typing_context: Any, vector_type: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call_vector_intrinsic(builder, "vector.reduce.fmax", FLOAT32, arguments[0])

    return types.float32(_vector), codegen
