"""A compiled ROUGE-L and ROUGE-Lsum F1 that equals rouge-score's."""

from collections.abc import Sequence

import numpy as np

from pga.core.jit import cached_jit
from pga.text.overlap import PackedTexts, pack_texts
from pga.text.sentences import split_sentences


def compute_rouge_l(texts: Sequence[str], reference: str) -> np.ndarray:
    """Return the ROUGE-L and ROUGE-Lsum F1 of each text, from 0 to 1, as [texts, 2]."""
    reference_sentences, *sentences_by_text = pack_texts(*map(split_sentences, [reference, *texts]))
    joined_reference = _join_sentences(reference_sentences)
    scores = []
    for text_sentences in sentences_by_text:
        rouge_l = _compute_union_lcs_f1(_join_sentences(text_sentences), joined_reference)
        rouge_lsum = _compute_union_lcs_f1(text_sentences, reference_sentences)
        scores.append([rouge_l, rouge_lsum])
    return np.array(scores)


def _join_sentences(sentences: PackedTexts) -> PackedTexts:
    return PackedTexts(sentences.word_ids, np.array([0, len(sentences.word_ids)]))


@cached_jit("pga.text")
def _compute_union_lcs_f1(text: PackedTexts, reference: PackedTexts) -> float:
    """Return the summary-level F1 of two lists of sentences (Lin 2004).

    A reference word matches if it is in the longest common subsequence (LCS) of its sentence and
    any sentence of `text`. A word's matches are clipped to its count in `text`.
    """
    if len(text.word_ids) == 0 or len(reference.word_ids) == 0:
        return 0.0

    is_matched = np.zeros(len(reference.word_ids), dtype=np.bool_)
    for reference_index in range(len(reference.offsets) - 1):
        start = reference.offsets[reference_index]
        end = reference.offsets[reference_index + 1]
        for text_index in range(len(text.offsets) - 1):
            sentence = text.word_ids[text.offsets[text_index] : text.offsets[text_index + 1]]
            _mark_lcs(reference.word_ids[start:end], sentence, is_matched[start:end])

    vocab_size = max(text.word_ids.max(), reference.word_ids.max()) + 1
    match_counts = np.bincount(reference.word_ids[is_matched], minlength=vocab_size)
    text_counts = np.bincount(text.word_ids, minlength=vocab_size)
    match_count = np.minimum(match_counts, text_counts).sum()
    return 2 * match_count / (len(text.word_ids) + len(reference.word_ids))


@cached_jit("pga.text")
def _mark_lcs(reference: np.ndarray, text: np.ndarray, is_matched: np.ndarray) -> None:
    """Set `is_matched` at the `reference` words of one LCS. Ties break as in ROUGE-1.5.5."""
    # lengths[i, j] is the length of the LCS of reference[:i] and text[:j].
    lengths = np.zeros((len(reference) + 1, len(text) + 1), dtype=np.int32)
    for i in range(len(reference)):
        for j in range(len(text)):
            mismatch_length = max(lengths[i, j + 1], lengths[i + 1, j])
            lengths[i + 1, j + 1] = (
                lengths[i, j] + 1 if reference[i] == text[j] else mismatch_length
            )

    i = len(reference)
    j = len(text)
    while i > 0 and j > 0:
        if reference[i - 1] == text[j - 1]:
            is_matched[i - 1] = True
            i -= 1
            j -= 1
        elif lengths[i, j - 1] > lengths[i - 1, j]:
            j -= 1
        else:
            i -= 1
