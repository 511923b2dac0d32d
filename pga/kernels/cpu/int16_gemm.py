"""The int16 GEMM microkernel that computes both matrix products of int16 attention.

The right operand is packed in panels of `PANEL_COLUMNS` columns. Within a panel, each two
consecutive rows are interleaved, as [inner_size / 2, PANEL_COLUMNS, 2], because `pmaddwd`
multiplies and adds adjacent pairs.
"""

from functools import reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from pga.kernels.cpu.llvm import (
    FLOAT32,
    INT16,
    INT32,
    INT64,
    ArrayArgument,
    broadcast_dword,
    call_intrinsic,
    insert_optimization_barrier,
    prefetch_line,
    target_supports,
)

TILE_ROWS = 4
PANEL_COLUMNS = 16

# The elements of the inner dimension in one iteration of the unrolled loop.
_UNROLL_ELEMENTS = 8
_PREFETCH_DISTANCE_ELEMENTS = 2048


@intrinsic
def multiply_panel(
    typing_context: Any,
    left_type: Any,
    inner_size_type: Any,
    panels_type: Any,
    panel_offset_type: Any,
    output_type: Any,
    output_column_type: Any,
) -> Any:
    """`multiply_panel(left, inner_size, panels, panel_offset, output, output_column)`.

    Write `left[:, :inner_size] @ panel` to `PANEL_COLUMNS` columns of `output`, starting at
    `output_column`. `left` is int16 and `output` is fp32; they have the same shape, with
    `TILE_ROWS` rows. `inner_size` is rounded up to a multiple of 8, so `left` must be zero-padded.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, inner_size, panels, panel_offset, output, output_column = arguments
        left = ArrayArgument(context, builder, left_type, left)
        panels = ArrayArgument(context, builder, panels_type, panels)
        output = ArrayArgument(context, builder, output_type, output)
        row_stride = left.get_column_count()

        # Eight independent accumulators hide the instruction latency: two for each row.
        if target_supports(context, "avx512bw"):
            # One register spans the panel, and successive pairs alternate between accumulators.
            lane_count = 16
            chain_count = 2
            pmaddwd = "x86.avx512.pmaddw.d.512"
        else:
            # Two registers span the panel.
            lane_count = 8
            chain_count = 1
            pmaddwd = "x86.avx2.pmadd.wd"
        int16_vector = ir.VectorType(INT16, 2 * lane_count)
        int32_vector = ir.VectorType(INT32, lane_count)
        float_vector = ir.VectorType(FLOAT32, lane_count)

        columns = range(0, PANEL_COLUMNS, lane_count)
        accumulators = {
            (row, column): [
                cgutils.alloca_once_value(builder, int32_vector(None)) for _ in range(chain_count)
            ]
            for row, column in product(range(TILE_ROWS), columns)
        }

        def accumulate_pair(inner_start: Any, pair_offset: int) -> None:
            """Add the products of two consecutive elements of the inner dimension."""
            pair_terms = panel_offset, (inner_start, PANEL_COLUMNS), pair_offset * PANEL_COLUMNS
            upcoming = panels.get_pointer(int16_vector, *pair_terms, _PREFETCH_DISTANCE_ELEMENTS)
            prefetch_line(builder, upcoming, cache_level=1)
            right_pairs = {}
            for row in range(TILE_ROWS):
                pointer = left.get_pointer(FLOAT32, (row, row_stride), inner_start, pair_offset)
                left_pair = broadcast_dword(builder, pointer, lane_count)
                left_pair = builder.bitcast(left_pair, int16_vector)
                for column in columns:
                    # Load at first use, so that the loads interleave with the arithmetic.
                    if column not in right_pairs:
                        right_pairs[column] = panels.load(
                            int16_vector, *pair_terms, 2 * column, align=2
                        )
                    accumulator = accumulators[row, column][pair_offset // 2 % chain_count]
                    products = call_intrinsic(
                        builder, pmaddwd, int32_vector, left_pair, right_pairs[column]
                    )
                    sums = builder.add(builder.load(accumulator), products)
                    builder.store(insert_optimization_barrier(builder, sums), accumulator)

        inner_loop = cgutils.for_range_slice(builder, INT64(0), inner_size, INT64(_UNROLL_ELEMENTS))
        with inner_loop as (inner_start, _):
            for pair_offset in range(0, _UNROLL_ELEMENTS, 2):
                accumulate_pair(inner_start, pair_offset)

        for (row, column), chains in accumulators.items():
            sums = builder.sitofp(reduce(builder.add, map(builder.load, chains)), float_vector)
            output.store(sums, (row, row_stride), output_column, column, align=4)

    signature = types.none(left_type, types.intp, panels_type, types.intp, output_type, types.intp)
    return signature, codegen
