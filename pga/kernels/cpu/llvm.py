"""Functions that emit the LLVM IR shared by the CPU kernels' Numba intrinsics."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

INT8 = ir.IntType(8)
INT16 = ir.IntType(16)
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
FLOAT32 = ir.FloatType()

CACHE_LINE_BYTES = 64


class ArrayArgument:
    """Emits accesses to a Numba array. Offsets count elements of the array from its start."""

    def __init__(self, context: Any, builder: ir.IRBuilder, array_type: Any, value: Any) -> None:
        self.dtype = array_type.dtype
        self._builder = builder
        self._array = context.make_array(array_type)(context, builder, value)

    def get_column_count(self) -> ir.Value:
        return self._builder.extract_value(self._array.shape, 1)

    def get_pointer(self, value_type: ir.Type, *offset_terms: Any) -> ir.Value:
        """Return a pointer to a `value_type` at the offset `sum_terms(*offset_terms)`."""
        offset = sum_terms(self._builder, *offset_terms)
        pointer = self._builder.gep(self._array.data, [offset])
        return self._builder.bitcast(pointer, value_type.as_pointer())

    def load(self, value_type: ir.Type, *offset_terms: Any, align: int = 1) -> ir.Value:
        return self._builder.load(self.get_pointer(value_type, *offset_terms), align=align)

    def store(self, value: ir.Value, *offset_terms: Any, align: int = 1) -> None:
        self._builder.store(value, self.get_pointer(value.type, *offset_terms), align=align)


def target_supports(context: Any, feature: str) -> bool:
    """Return whether Numba's target CPU has `feature`. The disk cache is keyed on the target."""
    _triple, _cpu_name, features = context.codegen().magic_tuple()
    return f"+{feature}" in features.split(",")


def sum_terms(builder: ir.IRBuilder, *terms: Any) -> ir.Value:
    """Emit an int64 sum in which a tuple is a product: `(row, stride), column`.

    Each operand is a Python int or an LLVM value.
    """
    total = INT64(0)
    for term in terms:
        factors = term if isinstance(term, tuple) else (term, 1)
        left, right = (INT64(factor) if isinstance(factor, int) else factor for factor in factors)
        total = builder.add(total, builder.mul(left, right))
    return total


def call_intrinsic(
    builder: ir.IRBuilder,
    name: str,
    return_type: ir.Type,
    *arguments: ir.Value,
    fastmath: tuple[str, ...] = (),
) -> ir.Value:
    """Call the LLVM intrinsic `llvm.NAME`."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}")
    return builder.call(function, arguments, fastmath=fastmath)


def broadcast_scalar(builder: ir.IRBuilder, scalar: ir.Value, lane_count: int) -> ir.Value:
    # A constant built from None is all zeros.
    vector = builder.insert_element(ir.VectorType(scalar.type, lane_count)(None), scalar, INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, lane_count)(None))


def broadcast_dword(builder: ir.IRBuilder, float_pointer: ir.Value, lane_count: int) -> ir.Value:
    """Load 4 bytes of packed integers into every lane of a float vector.

    On AMD CPUs an integer broadcast occupies a vector ALU, and a float broadcast does not.
    """
    scalar = builder.load(float_pointer, align=1)
    return insert_optimization_barrier(builder, broadcast_scalar(builder, scalar, lane_count))


def insert_optimization_barrier(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """Pass one x86 register through empty inline assembly, which LLVM cannot fold or reorder."""
    function_type = ir.FunctionType(vector.type, [vector.type])
    return builder.asm(function_type, "", "=x,0", [vector], side_effect=True)


def round_to_bf16(builder: ir.IRBuilder, floats: ir.Value) -> ir.Value:
    """Return the bf16 bits of a float vector as int16 lanes. Ties round away from zero."""
    int32_vector = ir.VectorType(INT32, floats.type.count)
    int16_vector = ir.VectorType(INT16, floats.type.count)
    rounded_bits = builder.add(builder.bitcast(floats, int32_vector), int32_vector(0x8000))
    return builder.trunc(builder.lshr(rounded_bits, int32_vector(16)), int16_vector)


def prefetch_line(builder: ir.IRBuilder, pointer: ir.Value, cache_level: int) -> None:
    """Prefetch one cache line into L1 or L2. An invalid address is harmless."""
    byte_pointer = builder.bitcast(pointer, INT8.as_pointer())
    is_write = INT32(0)
    locality = INT32(4 - cache_level)
    is_data = INT32(1)
    call_intrinsic(builder, "prefetch.p0", ir.VoidType(), byte_pointer, is_write, locality, is_data)
