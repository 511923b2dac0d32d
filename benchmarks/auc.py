"""The area under the ROC curve."""

import numpy as np
from numpy.typing import ArrayLike


def compute_auc(scores: ArrayLike, labels: ArrayLike) -> float:
    """Return the probability that a positive outscores a negative. A tie counts as half."""
    score_array = np.asarray(scores)
    is_positive = np.asarray(labels, dtype=bool)
    positives = score_array[is_positive]
    negatives = np.sort(score_array[~is_positive])
    lower_counts = np.searchsorted(negatives, positives, "left")
    lower_or_equal_counts = np.searchsorted(negatives, positives, "right")
    return float((lower_counts + lower_or_equal_counts).mean() / (2 * len(negatives)))
