"""Conversions between per-token boundary labels and the EDU spans that partition a text."""

from collections.abc import Container, Iterable, Sequence
from itertools import pairwise

import numpy as np

from pga.core.document import Edu
from pga.text.tokenizer import TokenizedText

# A token's boundary label, which is also the index of its logit in the segmenter's output.
INSIDE = 0
NEW_EDU = 1
NEW_SENTENCE = 2

MIN_EDU_TOKENS = 5


def get_boundary_mask(text: str, tokens: TokenizedText) -> np.ndarray:
    """Return which tokens can start an EDU: those that are not inside a word or a character."""
    offsets = tokens.start_offsets.tolist()
    is_inside_word = np.array([text[max(start - 1, 0) : start + 1].isalnum() for start in offsets])
    # Byte-level BPE can split one character into several tokens, which share a start offset.
    starts_character = np.diff(tokens.start_offsets, prepend=-1) > 0
    return ~is_inside_word & starts_character


def get_line_break_mask(text: str, tokens: TokenizedText) -> np.ndarray:
    """Return which tokens are the first of a line."""
    offsets = tokens.start_offsets.tolist()
    follows_line_break = ["\n" in text[previous:start] for previous, start in pairwise(offsets)]
    return np.array([True, *follows_line_break])


def labels_to_edus(labels: np.ndarray, tokens: TokenizedText) -> list[Edu]:
    """Return the EDUs that partition the tokenized text. The first token always starts one."""
    boundary_indices = np.flatnonzero(labels[1:]) + 1
    start_offsets = [0, *tokens.start_offsets[boundary_indices].tolist()]
    end_offsets = [*start_offsets[1:], tokens.end_offset]
    sentence_indices = [0, *np.cumsum(labels[boundary_indices] == NEW_SENTENCE).tolist()]
    return list(map(Edu, start_offsets, end_offsets, sentence_indices))


def edus_to_labels(edus: Sequence[Edu], tokens: TokenizedText) -> np.ndarray:
    """Return the boundary label of each token."""
    # The extra last element receives the labels of EDUs that start after the last token.
    labels = np.full(len(tokens.ids) + 1, INSIDE)
    previous_sentence = -1
    for edu in edus:
        label = NEW_EDU if edu.sentence == previous_sentence else NEW_SENTENCE
        labels[tokens.count_tokens_before(edu.start)] = label
        previous_sentence = edu.sentence
    return labels[:-1]


def get_token_boundaries(edus: Sequence[Edu], tokens: TokenizedText) -> np.ndarray:
    """Return `boundaries`, such that EDU i is `tokens.ids[boundaries[i] : boundaries[i + 1]]`."""
    return tokens.count_tokens_before([0, *(edu.end for edu in edus)])


def insert_markers(
    ids: list[int], token_boundaries: Iterable[int], plan: Container[int], marker_ids: list[int]
) -> list[int]:
    """Surround each EDU of `plan` with the opening and closing marker, without retokenizing."""
    marked_ids = []
    for edu_index, (start, end) in enumerate(pairwise(token_boundaries)):
        if edu_index in plan:
            marked_ids += [marker_ids[0], *ids[start:end], marker_ids[1]]
        else:
            marked_ids += ids[start:end]
    return marked_ids


def merge_short_edus(edus: Sequence[Edu], tokens: TokenizedText) -> list[Edu]:
    """Merge each EDU under `MIN_EDU_TOKENS` into the previous EDU of its sentence, or the next."""
    token_counts = np.diff(get_token_boundaries(edus, tokens))
    merged_edus: list[Edu] = []
    previous_token_count = 0
    for edu, token_count in zip(edus, token_counts, strict=True):
        continues_sentence = bool(merged_edus) and merged_edus[-1].sentence == edu.sentence
        if continues_sentence and min(token_count, previous_token_count) < MIN_EDU_TOKENS:
            merged_edus[-1] = merged_edus[-1]._replace(end=edu.end)
            previous_token_count += token_count
        else:
            merged_edus.append(edu)
            previous_token_count = token_count
    return merged_edus


def truncate_edus(edus: Sequence[Edu], end_offset: int) -> list[Edu]:
    """Return the EDUs that end by `end_offset`, or if there are none, a prefix of the first."""
    complete_edus = [edu for edu in edus if edu.end <= end_offset]
    return complete_edus or [edus[0]._replace(end=end_offset)]
