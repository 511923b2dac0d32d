"""Confidence intervals and significance tests over documents, with a fixed seed.

Inputs are [documents, scores]. NaN marks a document that lacks a score.
"""

import numpy as np

RESAMPLE_COUNT = 2000

_TIE_TOLERANCE = 1e-9


def compute_bootstrap_intervals(values: np.ndarray) -> list[list[float]]:
    """Return the 95% percentile bootstrap interval of each column's mean."""
    rng = np.random.default_rng(0)
    row_count = len(values)
    # One product then gives both a resample's sums and its numbers of present values.
    values_and_presence = np.hstack([np.nan_to_num(values), ~np.isnan(values)])
    totals = []
    for _ in range(RESAMPLE_COUNT):
        multiplicities = np.bincount(rng.integers(row_count, size=row_count), minlength=row_count)
        totals.append(multiplicities @ values_and_presence)
    sums, counts = np.hsplit(np.array(totals), 2)
    means = sums / np.where(counts, counts, np.nan)
    return np.nanpercentile(means, [2.5, 97.5], 0).T.tolist()


def compute_p_values(differences: np.ndarray) -> list[float]:
    """Return each column's two-sided p-value, by a paired permutation test."""
    differences = np.nan_to_num(differences)
    rng = np.random.default_rng(0)
    permuted_sums = []
    for _ in range(RESAMPLE_COUNT):
        signs = 2.0 * rng.integers(2, size=len(differences)) - 1
        permuted_sums.append(signs @ differences)
    is_as_extreme = np.abs(permuted_sums) >= np.abs(differences.sum(0)) - _TIE_TOLERANCE
    return ((1 + is_as_extreme.sum(0)) / (1 + RESAMPLE_COUNT)).tolist()
