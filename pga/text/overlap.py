"""N-gram overlap, including a compiled ROUGE-1 and ROUGE-2 F1 that equals rouge-score's."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np
from nltk.stem.porter import PorterStemmer
from rouge_score.tokenize import tokenize

from pga.core.jit import cached_jit
from pga.text.sentences import split_sentences

_STEMMER = PorterStemmer()


class PackedTexts(NamedTuple):
    """Concatenated texts as stem ids. Text i is `word_ids[offsets[i] : offsets[i + 1]]`."""

    word_ids: np.ndarray
    offsets: np.ndarray


# Stemming is slow, so the results are cached for each word as well as for each text.
@lru_cache(maxsize=2**17)
def _stem_word(word: str) -> list[str]:
    return tokenize(word, _STEMMER)


@lru_cache(maxsize=256)
def get_stems(text: str) -> list[str]:
    """Return the stemmed tokens that rouge-score counts. The list is cached: do not modify it."""
    return [stem for word in text.split() for stem in _stem_word(word)]


def pack_texts(*text_groups: Sequence[str]) -> list[PackedTexts]:
    """Pack each group of texts, with one vocabulary of stem ids for all groups."""
    vocabulary: dict[str, int] = {}
    packed_groups = []
    for texts in text_groups:
        word_ids: list[int] = []
        offsets = [0]
        for text in texts:
            word_ids += [vocabulary.setdefault(stem, len(vocabulary)) for stem in get_stems(text)]
            offsets.append(len(word_ids))
        packed_groups.append(PackedTexts(np.array(word_ids, np.int64), np.array(offsets, np.int64)))
    return packed_groups


def compute_rouge_n(texts: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """Return the ROUGE-1 and ROUGE-2 F1 of every pair, from 0 to 1, as [texts, references, 2]."""
    return compute_packed_rouge_n(*pack_texts(texts, references))


def compute_novel_trigram_rates(texts: Sequence[str], known_texts: Sequence[str]) -> np.ndarray:
    """Return the fraction of each text's within-sentence trigrams that no known text contains."""
    known_trigrams = set(chain.from_iterable(map(_iter_trigrams, known_texts)))
    rates = []
    for text in texts:
        is_novel = [
            trigram not in known_trigrams
            for sentence in split_sentences(text)
            for trigram in _iter_trigrams(sentence)
        ]
        rates.append(fmean(is_novel) if is_novel else 0.0)
    return np.array(rates)


def _iter_trigrams(text: str) -> Iterator[tuple[str, ...]]:
    stems = get_stems(text)
    return zip(stems, stems[1:], stems[2:], strict=False)


@cached_jit("pga.text")
def compute_packed_rouge_n(texts: PackedTexts, references: PackedTexts) -> np.ndarray:
    """`compute_rouge_n` for texts and references that were packed together."""
    scores = np.zeros((len(texts.offsets) - 1, len(references.offsets) - 1, 2))
    for ngram_size in range(1, 3):
        ngrams_by_text = _get_sorted_ngrams(texts, ngram_size)
        ngrams_by_reference = _get_sorted_ngrams(references, ngram_size)
        for text_index, text_ngrams in enumerate(ngrams_by_text):
            for reference_index, reference_ngrams in enumerate(ngrams_by_reference):
                match_count = _count_intersection(text_ngrams, reference_ngrams)
                ngram_count = max(len(text_ngrams) + len(reference_ngrams), 1)
                scores[text_index, reference_index, ngram_size - 1] = 2 * match_count / ngram_count
    return scores


@cached_jit("pga.text")
def _get_sorted_ngrams(texts: PackedTexts, ngram_size: int) -> list[np.ndarray]:
    """Return each text's sorted unigrams or bigrams. A bigram is two word ids in one int64."""
    ngrams_by_text = []
    for text_index in range(len(texts.offsets) - 1):
        word_ids = texts.word_ids[texts.offsets[text_index] : texts.offsets[text_index + 1]]
        ngrams = word_ids if ngram_size == 1 else (word_ids[:-1] << 32) + word_ids[1:]
        ngrams_by_text.append(np.sort(ngrams))
    return ngrams_by_text


@cached_jit("pga.text")
def _count_intersection(left: np.ndarray, right: np.ndarray) -> int:
    """Return the size of the intersection of two sorted multisets."""
    left_index = 0
    right_index = 0
    match_count = 0
    while left_index < len(left) and right_index < len(right):
        left_value = left[left_index]
        right_value = right[right_index]
        # Branchless, because the comparisons are unpredictable.
        match_count += left_value == right_value
        left_index += left_value <= right_value
        right_index += right_value <= left_value
    return match_count
