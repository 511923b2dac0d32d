"""Parses the EDUs that the input supplies."""

import re
from bisect import bisect_right
from itertools import pairwise
from typing import Any

from pga.core.document import Edu

# A run stores sentence indices as int32.
_MAX_SENTENCE_INDEX = 2**31 - 1
_WHITESPACE = re.compile(r"\s*")


def parse_edus(edu_values: list[Any], sentence_values: list[Any], text: str) -> list[Edu]:
    """Return contiguous EDUs that start at offset 0 of `text`.

    `edu_values` has objects as a run stores them, [start, end] pairs, or texts. `sentence_values`
    has pairs or texts; if it is empty, each EDU is a sentence.
    """
    if isinstance(edu_values[0], dict):
        edus = [
            Edu(int(value["start"]), int(value["end"]), int(value["sentence"]))
            for value in edu_values
        ]
    else:
        edu_spans = _resolve_spans(edu_values, text)
        sentence_spans = _resolve_spans(sentence_values, text) or edu_spans
        sentence_starts = [start for start, _ in sentence_spans]
        edus = [
            Edu(int(start), int(end), max(bisect_right(sentence_starts, start) - 1, 0))
            for start, end in edu_spans
        ]

    is_ascending = all(edu.end <= next_edu.start for edu, next_edu in pairwise(edus))
    is_in_bounds = all(
        0 <= edu.start < edu.end <= len(text) and 0 <= edu.sentence <= _MAX_SENTENCE_INDEX
        for edu in edus
    )
    if not is_ascending or not is_in_bounds:
        raise ValueError("they are not ascending character spans inside the text")
    return _close_gaps(edus, text)


def _resolve_spans(values: list[Any], text: str) -> list[Any]:
    """Locate consecutive texts in `text`, ignoring whitespace. Pairs are returned unchanged."""
    if not all(isinstance(value, str) for value in values):
        return values
    spans = []
    end = 0
    for item_number, value in enumerate(values, 1):
        start = None
        for word in value.split():
            word_start = _WHITESPACE.match(text, end).end()  # type: ignore[union-attr]
            if not text.startswith(word, word_start):
                raise ValueError(f"item {item_number} does not match the next words of the text")
            if start is None:
                start = word_start
            end = word_start + len(word)
        spans.append((end if start is None else start, end))
    return spans


def _close_gaps(edus: list[Edu], text: str) -> list[Edu]:
    """Extend each EDU to the start of the next, and the last over trailing whitespace."""
    has_trailing_text = bool(text[edus[-1].end :].strip())
    last_end = edus[-1].end if has_trailing_text else len(text)
    boundaries = [0, *(edu.start for edu in edus[1:]), last_end]
    return [
        Edu(start, end, edu.sentence)
        for (start, end), edu in zip(pairwise(boundaries), edus, strict=True)
    ]
