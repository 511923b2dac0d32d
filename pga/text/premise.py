"""Selects the part of a source against which an entailment model checks a summary sentence."""

from bisect import bisect_right
from collections.abc import Sequence

from pga.text.alignment import find_source_sentence_spans
from pga.text.words import Span

# Context is added only up to this length, so that a model's truncation rarely cuts the support.
_MAX_PREMISE_CHARACTERS = 1200
_FALLBACK_SENTENCE_COUNT = 3


class PremiseBuilder:
    """Splits `source` into sentences once, for all of its summaries."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._sentence_spans = find_source_sentence_spans(source)

    def build_premise(self, source_spans: Sequence[Span]) -> str:
        """Return the sentences of `source_spans` in source order, each after its predecessor.

        The predecessor often names what a pronoun refers to. Without spans, return the opening.
        """
        indices = {
            bisect_right(self._sentence_spans, start, key=lambda span: span[0]) - 1
            for start, _ in source_spans
        }
        context_indices = [index - 1 for index in sorted(indices) if index > 0]
        if not indices:
            context_indices = list(range(min(_FALLBACK_SENTENCE_COUNT, len(self._sentence_spans))))
        for index in context_indices:
            if len(self._join_sentences(indices | {index})) <= _MAX_PREMISE_CHARACTERS:
                indices.add(index)
        return self._join_sentences(indices)

    def _join_sentences(self, indices: set[int]) -> str:
        spans = [self._sentence_spans[index] for index in sorted(indices)]
        return " ".join(word for start, end in spans for word in self._source[start:end].split())
