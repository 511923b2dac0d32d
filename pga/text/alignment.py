"""Aligns a summary sentence to the fragments that it copies from a source."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from pga.text.words import (
    Span,
    find_sentence_spans,
    find_word_spans,
    get_stem,
    split_words,
)

Words = tuple[str, ...]

# Bounds the cost of a lookup in a long or repetitive source.
_MAX_POSTINGS = 16
# A fragment outside the primary sentence must be this many words longer than one inside it.
_PRIMARY_SENTENCE_BONUS = 1.5
# A line break inside a sentence, as in hard-wrapped text.
_SOFT_LINE_BREAK = re.compile(r"(?<=[\w,;])\r?\n(?=[a-z])")


class Fragment(NamedTuple):
    """Consecutive words of a summary sentence that are also consecutive in the source."""

    start: int  # an index into the sentence's words
    source_start: int  # an index into `SourceIndex.words`
    length: int

    @property
    def source_end(self) -> int:
        return self.source_start + self.length


class Alignment(NamedTuple):
    """A word in no fragment is unaligned."""

    fragments: list[Fragment]  # in the order of the summary sentence
    is_extract: bool  # whether it is one copied span, or a subsequence of one source sentence


def find_source_sentence_spans(source: str) -> list[Span]:
    return find_sentence_spans(_SOFT_LINE_BREAK.sub(lambda match: " " * len(match[0]), source))


def iter_trigrams(words: Sequence[str]) -> Iterator[Words]:
    return zip(words, words[1:], words[2:], strict=False)


class SourceIndex:
    """An inverted index of a source, built in one pass for the summary sentences in `queries`."""

    def __init__(self, source: str, queries: Collection[Words]) -> None:
        self._source = source
        self.words: list[str] = []
        self._sentence_spans: list[Span] = []
        # Sentence i is `words[_sentence_starts[i] : _sentence_starts[i + 1]]`.
        self._sentence_starts = [0]
        self._first_index_by_sentence: dict[Words, int] = {}
        self._word_spans_by_sentence: dict[int, list[Span]] = {}
        # The first sentences that contain each stem, and the first positions of each n-gram.
        self._stem_postings: dict[str, list[int]] = {}
        self._ngram_postings: dict[Words, list[int]] = {}
        for query in queries:
            self._stem_postings.update((get_stem(word), []) for word in query)
            self._ngram_postings.update((bigram, []) for bigram in pairwise(query))
            self._ngram_postings.update((trigram, []) for trigram in iter_trigrams(query))

        for start, end in find_source_sentence_spans(source):
            if words := split_words(source[start:end]):
                self._add_sentence(words, (start, end))
        self.vocabulary = set(self.words)

    def has_stem(self, word: str) -> bool:
        return bool(self._stem_postings[get_stem(word)])

    def has_ngram(self, ngram: Words) -> bool:
        return bool(self._ngram_postings[ngram])

    def get_sentence_index(self, position: int) -> int:
        return bisect_right(self._sentence_starts, position) - 1

    def get_word_range(self, sentence_index: int) -> range:
        return range(*self._sentence_starts[sentence_index : sentence_index + 2])

    def get_span(self, first_position: int, last_position: int) -> Span:
        """Return the offsets of words of one sentence. At its edges, punctuation is included."""
        sentence_index = self.get_sentence_index(first_position)
        word_range = self.get_word_range(sentence_index)
        start, end = self._sentence_spans[sentence_index]
        if first_position > word_range[0]:
            start, _ = self._get_word_spans(sentence_index)[first_position - word_range.start]
        if last_position < word_range[-1]:
            _, end = self._get_word_spans(sentence_index)[last_position - word_range.start]
        return start, end

    def align_sentence(self, words: Words) -> Alignment:
        """Greedily cover one of the `queries` with long fragments, preferably of one sentence."""
        if words in self._first_index_by_sentence:
            word_range = self.get_word_range(self._first_index_by_sentence[words])
            return Alignment([Fragment(0, word_range.start, len(words))], is_extract=True)

        # The primary sentence is the source sentence that matches best.
        primary_range = self._find_primary_range(words)
        fragments = self._align_subsequence(words, primary_range)
        if fragments:
            return Alignment(fragments, is_extract=True)
        fragments = self._align_greedily(words, primary_range)
        is_copied = len(fragments) == 1 and fragments[0].length == len(words) > 1
        return Alignment(fragments, is_extract=is_copied)

    def _add_sentence(self, words: Words, span: Span) -> None:
        sentence_index = len(self._sentence_spans)
        sentence_start = len(self.words)
        self.words += words
        self._sentence_spans.append(span)
        self._sentence_starts.append(len(self.words))
        # A repeated sentence would fill the postings without adding a new match.
        if self._first_index_by_sentence.setdefault(words, sentence_index) != sentence_index:
            return

        for stem in self._stem_postings.keys() & map(get_stem, words):
            if len(self._stem_postings[stem]) < _MAX_POSTINGS:
                self._stem_postings[stem].append(sentence_index)
        for ngrams in (pairwise(words), iter_trigrams(words)):
            for position, postings in enumerate(map(self._ngram_postings.get, ngrams)):
                if postings is not None and len(postings) < _MAX_POSTINGS:
                    postings.append(sentence_start + position)

    def _get_word_spans(self, sentence_index: int) -> list[Span]:
        if sentence_index not in self._word_spans_by_sentence:
            span = self._sentence_spans[sentence_index]
            self._word_spans_by_sentence[sentence_index] = find_word_spans(self._source, span)
        return self._word_spans_by_sentence[sentence_index]

    def _find_primary_range(self, words: Words) -> range:
        """Return the source sentence that shares the most stems and trigrams, rare ones first."""
        votes: defaultdict[int, float] = defaultdict(float)
        # Ties must not depend on the iteration order of a set, which differs between processes.
        for stem in dict.fromkeys(map(get_stem, words)):
            sentence_indices = self._stem_postings[stem]
            for sentence_index in sentence_indices:
                votes[sentence_index] += len(sentence_indices) ** -0.5
        for trigram in dict.fromkeys(iter_trigrams(words)):
            positions = self._ngram_postings[trigram]
            for position in positions:
                votes[self.get_sentence_index(position)] += 0.5 / len(positions)
        return self.get_word_range(max(votes, key=votes.__getitem__)) if votes else range(0)

    def _align_subsequence(self, words: Words, word_range: range) -> list[Fragment]:
        """Return fragments in source order, or none if `words` is no subsequence of the range."""
        # The last position of each word that leaves room for the words after it.
        max_positions: list[int] = []
        for position in reversed(word_range):
            is_complete = len(max_positions) == len(words)
            if not is_complete and self.words[position] == words[-1 - len(max_positions)]:
                max_positions.append(position)
        if len(max_positions) < len(words):
            return []
        max_positions.reverse()

        fragments = []
        start = 0
        min_position = word_range.start
        while start < len(words):
            matches = (
                self._match_fragment(words, start, position)
                for position in range(min_position, max_positions[start] + 1)
                if self.words[position] == words[start]
            )
            fragment = max(matches, key=lambda match: match.length)
            fragments.append(fragment)
            start += fragment.length
            min_position = fragment.source_end
        return fragments

    def _align_greedily(self, words: Words, primary_range: range) -> list[Fragment]:
        primary_positions = defaultdict(list)  # by stem
        for position in primary_range:
            primary_positions[get_stem(self.words[position])].append(position)

        fragments: list[Fragment] = []

        def get_preference(match: Fragment) -> tuple[float, int]:
            previous_end = fragments[-1].source_end if fragments else primary_range.start
            length: float = match.length
            if match.source_start in primary_range:
                length += _PRIMARY_SENTENCE_BONUS
            return length, -abs(match.source_start - previous_end)

        start = 0
        while start < len(words):
            positions = {
                *primary_positions[get_stem(words[start])][:_MAX_POSTINGS],
                *self._ngram_postings.get(words[start : start + 2], ()),
                *self._ngram_postings.get(words[start : start + 3], ()),
            }
            matches = [self._match_fragment(words, start, position) for position in positions]
            if not matches:
                start += 1
                continue
            fragment = max(matches, key=get_preference)
            fragments.append(fragment)
            start += fragment.length
        return fragments

    def _match_fragment(self, words: Words, start: int, source_start: int) -> Fragment:
        """Return the longest match. If the first words share only a stem, its length is 1."""
        max_length = min(len(words) - start, len(self.words) - source_start)
        length = 0
        while length < max_length and words[start + length] == self.words[source_start + length]:
            length += 1
        return Fragment(start, source_start, max(length, 1))
