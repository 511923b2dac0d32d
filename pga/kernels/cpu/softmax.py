"""The softmax step that the CPU attention kernels share."""

import numpy as np
from numba import njit

from pga.kernels.cpu import simd
from pga.kernels.cpu.simd import LANES

# Finite, because the vector intrinsics assume that no operation produces NaN.
_PADDING_SCORE = -1e30


@njit(error_model="numpy")
def exponentiate_scores(scores: np.ndarray, key_count: int) -> np.float32:
    """Replace the first `key_count` scores with `exp(score - max_score)`, and return their sum.

    The next `LANES` elements of `scores` must exist, and are overwritten as padding.
    """
    max_scores = simd.broadcast(_PADDING_SCORE)
    sums = simd.broadcast(0)
    simd.store(scores, key_count, max_scores)
    for offset in range(0, key_count, LANES):
        max_scores = simd.maximum(max_scores, simd.load(scores, offset))
    shift = simd.broadcast(-simd.reduce_max(max_scores))
    for offset in range(0, key_count, LANES):
        weights = simd.exp(simd.add(simd.load(scores, offset), shift))
        simd.store(scores, offset, weights)
        sums = simd.add(sums, weights)
    return simd.reduce_sum(sums)
