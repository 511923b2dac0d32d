"""A lexical estimate of how well a source supports each sentence of a summary.

It is a logistic regression on features of the sentence's alignment to the source.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from pga.core.document import SentenceSupport
from pga.text.alignment import Alignment, Fragment, SourceIndex, Words, iter_trigrams
from pga.text.words import (
    NEGATIONS,
    Span,
    find_sentence_spans,
    is_content_word,
    is_unspaced,
    split_raw_words,
    split_words,
)


class Faithfulness(NamedTuple):
    """A summary's score from 0 to 1, and the support of each of its sentences."""

    score: float
    sentences: tuple[SentenceSupport, ...]


class SentenceFeatures(NamedTuple):
    """Signs of a false sentence. Each is 0 for a verbatim one."""

    is_rewritten: float  # neither one copied span nor a subsequence of one source sentence
    log_novel_trigram_count: float  # 0 unless it is rewritten
    log_reordering_count: float  # fragments that precede the previous one in the source
    novel_word_rate: float  # of the content words
    excess_novel_word_rate: float  # the part above `_PARAPHRASE_NOVEL_WORD_RATE`
    has_novel_name_or_number: float
    has_changed_negation: float


class SentenceEvidence(NamedTuple):
    features: SentenceFeatures
    is_verbatim: bool  # whether it has exactly the words of whole source sentences
    source_spans: tuple[Span, ...]


# Fitted by `python -m benchmarks.faithfulness_fit`. Refit them after any change to the features.
_BIAS = 3.32
_WEIGHTS = SentenceFeatures(
    is_rewritten=-0.73,
    log_novel_trigram_count=-0.81,
    log_reordering_count=-0.35,
    novel_word_rate=-2.76,
    excess_novel_word_rate=-5.05,
    has_novel_name_or_number=-3.32,
    has_changed_negation=-4.77,
)

_PARAPHRASE_NOVEL_WORD_RATE = 0.3
# A source sentence that shares fewer content words with a sentence is not listed as its support.
_MIN_SUPPORT_WORDS = 2
# A negation applies to the next content word, if that is at most this many words away.
_MAX_NEGATION_DISTANCE = 3


def score_faithfulness(source: str, summaries: Sequence[str]) -> list[Faithfulness]:
    """Score each summary against the whole of `source`. A sentence without words is skipped."""
    spans_by_summary = {summary: find_sentence_spans(summary) for summary in set(summaries)}
    evidence_by_sentence = collect_evidence(
        source,
        {text[start:end] for text, spans in spans_by_summary.items() for start, end in spans},
    )
    scores = {text: _score_sentence(evidence) for text, evidence in evidence_by_sentence.items()}

    results = []
    for summary in summaries:
        sentences = []
        for start, end in spans_by_summary[summary]:
            text = summary[start:end]
            if text in scores:
                source_spans = evidence_by_sentence[text].source_spans
                sentences.append(SentenceSupport(start, end, scores[text], source_spans))
        results.append(Faithfulness(combine_sentence_scores(sentences), tuple(sentences)))
    return results


def combine_sentence_scores(sentences: Iterable[SentenceSupport]) -> float:
    """A summary has the score of its least supported sentence, or 0 if it has none."""
    return min((sentence.faithfulness for sentence in sentences), default=0.0)


def collect_evidence(source: str, sentences: Iterable[str]) -> dict[str, SentenceEvidence]:
    """Index `source` once, and return the evidence for each sentence that has a word."""
    words_by_sentence = {text: words for text in sentences if (words := split_words(text))}
    index = SourceIndex(source, words_by_sentence.values())
    return {text: _build_evidence(text, words, index) for text, words in words_by_sentence.items()}


def _score_sentence(evidence: SentenceEvidence) -> float:
    if evidence.is_verbatim:
        return 1.0
    terms = (weight * value for weight, value in zip(_WEIGHTS, evidence.features, strict=True))
    return 1 / (1 + math.exp(-_BIAS - sum(terms)))


def _build_evidence(text: str, words: Words, index: SourceIndex) -> SentenceEvidence:
    alignment = index.align_sentence(words)
    fragments = alignment.fragments
    novel_word_rate = _compute_novel_word_rate(words, index)
    novel_trigram_count = 0
    if not alignment.is_extract:
        novel_trigram_count = sum(not index.has_ngram(trigram) for trigram in iter_trigrams(words))
    reordering_count = sum(
        fragment.source_start < previous.source_start for previous, fragment in pairwise(fragments)
    )
    has_changed_negation = any(_changes_negation(words, fragment, index) for fragment in fragments)

    features = SentenceFeatures(
        is_rewritten=not alignment.is_extract,
        log_novel_trigram_count=math.log1p(novel_trigram_count),
        log_reordering_count=math.log1p(reordering_count),
        novel_word_rate=novel_word_rate,
        excess_novel_word_rate=max(novel_word_rate - _PARAPHRASE_NOVEL_WORD_RATE, 0),
        has_novel_name_or_number=_has_novel_name_or_number(text, words, index),
        has_changed_negation=has_changed_negation,
    )
    source_spans = _find_source_spans(alignment, index)
    return SentenceEvidence(features, _is_verbatim(alignment, index), source_spans)


def _is_verbatim(alignment: Alignment, index: SourceIndex) -> bool:
    if not alignment.is_extract or len(alignment.fragments) > 1:
        return False
    [fragment] = alignment.fragments
    first_range = index.get_word_range(index.get_sentence_index(fragment.source_start))
    last_range = index.get_word_range(index.get_sentence_index(fragment.source_end - 1))
    return (first_range.start, last_range.stop) == (fragment.source_start, fragment.source_end)


def _find_source_spans(alignment: Alignment, index: SourceIndex) -> tuple[Span, ...]:
    """Return a span for each supporting source sentence, from its first to last aligned word."""
    positions_by_sentence = defaultdict(list)
    for fragment in alignment.fragments:
        for position in range(fragment.source_start, fragment.source_end):
            positions_by_sentence[index.get_sentence_index(position)].append(position)

    spans = []
    for positions in positions_by_sentence.values():
        content_count = sum(is_content_word(index.words[position]) for position in positions)
        if alignment.is_extract or content_count >= _MIN_SUPPORT_WORDS:
            spans.append(index.get_span(min(positions), max(positions)))
    return tuple(sorted(spans))


def _compute_novel_word_rate(words: Words, index: SourceIndex) -> float:
    is_novel = [
        _is_novel_word(words, word_index, index)
        for word_index, word in enumerate(words)
        if is_content_word(word)
    ]
    if not is_novel:
        is_novel = [word not in index.vocabulary for word in words]
    return sum(is_novel) / len(is_novel)


def _is_novel_word(words: Words, word_index: int, index: SourceIndex) -> bool:
    word = words[word_index]
    if len(words) > 1 and is_unspaced(word):
        # A long text has most common characters, so a neighbour must match too.
        neighbourhood = words[max(word_index - 1, 0) : word_index + 2]
        return not any(map(index.has_ngram, pairwise(neighbourhood)))
    return not index.has_stem(word)


def _has_novel_name_or_number(text: str, words: Words, index: SourceIndex) -> bool:
    if index.vocabulary.issuperset(words):
        return False
    for word_index, (raw_word, word) in enumerate(zip(split_raw_words(text), words, strict=True)):
        if word in index.vocabulary or not is_content_word(word):
            continue
        is_capitalized = raw_word[0].isupper()
        if is_capitalized and word_index > 0:  # A name must match exactly.
            return True
        if (is_capitalized or word[0].isdigit()) and not index.has_stem(word):
            return True
    return False


def _changes_negation(words: Words, fragment: Fragment, index: SourceIndex) -> bool:
    """Return whether the fragment's first content word is negated in only one of the texts."""
    for offset in range(fragment.length):
        if is_content_word(words[fragment.start + offset]):
            position = fragment.source_start + offset
            sentence_start = index.get_word_range(index.get_sentence_index(position)).start
            is_negated_in_source = _is_negated(index.words, position, sentence_start)
            return is_negated_in_source != _is_negated(words, fragment.start + offset, 0)
    return False


def _is_negated(words: Sequence[str], position: int, sentence_start: int) -> bool:
    for word in reversed(words[max(position - _MAX_NEGATION_DISTANCE, sentence_start) : position]):
        if word in NEGATIONS:
            return True
        if is_content_word(word):
            break
    return False
