"""Turns an encoder's token-level input and output into the planner's EDU-level examples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pga.kernels.device import copy_to_device
from pga.models.head import Example
from pga.text.edus import insert_markers
from pga.text.tokenizer import Tokenizer


class EduTokens(NamedTuple):
    """EDU i is `token_ids[token_boundaries[i] : token_boundaries[i + 1]]`."""

    token_ids: list[int]
    token_boundaries: np.ndarray


def mark_all_edus(
    tokenizer: Tokenizer, token_ids: list[int], token_boundaries: np.ndarray
) -> EduTokens:
    """Return the input of a planner's dedicated encoder. Each EDU's range includes its markers."""
    assert tokenizer.marker_ids
    boundary_count = len(token_boundaries)
    marked_ids = insert_markers(
        token_ids, token_boundaries, range(boundary_count), tokenizer.marker_ids
    )
    preceding_marker_counts = len(tokenizer.marker_ids) * np.arange(boundary_count)
    return EduTokens(
        token_ids=tokenizer.add_special_tokens(marked_ids),
        token_boundaries=len(tokenizer.prefix_ids) + token_boundaries + preceding_marker_counts,
    )


def build_planner_example(
    hidden_states: Tensor, token_boundaries: np.ndarray, sentence_indices: Sequence[int]
) -> Example:
    """Mean-pool `hidden_states` [tokens, input_size] over the whole document and over each EDU."""
    span_starts = [token_boundaries[0], *token_boundaries[:-1]]
    span_ends = [token_boundaries[-1], *token_boundaries[1:]]
    # The prepended values make the document and the first EDU count as starting a sentence.
    sentence_changes = np.diff(sentence_indices, prepend=[-2, -1]) != 0
    # One array, so that there is one copy to the device.
    span_table = torch.from_numpy(np.array([span_starts, span_ends, sentence_changes]))
    starts, ends, starts_sentence = copy_to_device(span_table, hidden_states.device)

    positions = torch.arange(len(hidden_states), device=hidden_states.device)
    is_in_span = (starts[:, None] <= positions) & (positions < ends[:, None])  # [spans, tokens]
    state_sums = is_in_span.float() @ hidden_states.float()
    token_counts = ends - starts
    return {
        "vectors": state_sums / token_counts.clamp(min=1)[:, None],
        "sizes": token_counts,
        "opens_sentence": starts_sentence,
    }
