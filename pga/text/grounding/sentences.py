"""Groups a document's EDUs into sentences, and marks those that are not running text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from pga.core.document import Edu

# ASCII, CJK, Arabic and Devanagari sentence-final punctuation.
END_PUNCTUATION = ".!?\u2026\u3002\uff01\uff1f\u061f\u0964"
CLOSING_PUNCTUATION = "\"'\u2019\u201d\u00bb\u201c\u300d\uff09)]*_`"
CITATION = r"(?:\s+|(?<=[.,]))\[[1-9]\d{0,2}\](?:[,\u2013-]?\s*\[\d+\])*"

_SENTENCE_END = re.compile(
    rf"[{END_PUNCTUATION}][{re.escape(CLOSING_PUNCTUATION)}\s]*(?:{CITATION})?\s*$"
)
_BOILERPLATE = re.compile(
    r"(?i:^\W*(?:scroll down|click here|read more|(?:watch|video|related|photos?):)"
    r"|\bpictured\b|\bclick here\b|\ball rights reserved\b|\bcontributed to this report\b"
    r"|\bis licensed under\b|https?://|\w@\w+\.)|^(?:By|PUBLISHED|UPDATED) ?[.:]"
)
_PARENTHESES = re.compile(r"\([^()]*\)")
# An apostrophe inside a word or before a decade is neither. A plural possessive counts as closing.
_QUOTATION_MARK = re.compile(
    r"(?P<opening>(?<![\w.,!?%)])[\"'\u2018\u201c\u201e\u00ab](?!\d0s)(?=[\w.\u2026\[$\u00a3#(]))"
    r"|(?P<closing>[\u201d\u00bb]|(?<=\S)[\"'\u2019\u201c](?!\w))"
)
# These are capitalized only at the start of a sentence, unlike a name that continues a line.
_SENTENCE_OPENER = re.compile(r"(?:The|An?|In|On|At|We|It|This|There|When|After|As|For) ")
# A caption has at most this many sentences.
_MAX_CAPTION_SENTENCES = 3
_MIN_CLAUSE_WORDS = 8
_MAX_JOINED_CHARACTERS = 300


@dataclass(frozen=True)
class SourceSentence:
    """`text[start:end]` of a document, without surrounding whitespace."""

    start: int
    end: int
    edus: range  # indices into `Document.edus`
    # False for a heading, a caption, a byline, or a sentence that truncation cut off.
    is_running_text: bool
    # Whether an earlier sentence opens its quotation, or a later one closes it.
    is_partial_quotation: bool

    @property
    def is_eligible(self) -> bool:
        """Whether it can appear in a summary without its neighbours."""
        return self.is_running_text and not self.is_partial_quotation


def has_end_punctuation(sentence: str) -> bool:
    return _SENTENCE_END.search(sentence[-80:]) is not None


def is_inside_quotation(prefix: str, is_initially_inside: bool = False) -> bool:
    """Return whether a quotation is open at the end of `prefix`."""
    depth = int(is_initially_inside)
    for mark in _QUOTATION_MARK.finditer(prefix):
        depth = depth + 1 if mark["opening"] else max(depth - 1, 0)
    return depth > 0


def get_source_sentences(text: str, edus: Sequence[Edu]) -> list[SourceSentence]:
    """Return the sentences that `edus` cover, in order."""
    edu_ranges = _group_edus(text, edus)
    raw_texts = [text[edus[indices[0]].start : edus[indices[-1]].end] for indices in edu_ranges]
    is_punctuated = [has_end_punctuation(raw_text) for raw_text in raw_texts]
    # In a transcript or a list without punctuation, its absence marks nothing.
    uses_punctuation = 3 * sum(is_punctuated) >= len(raw_texts)

    # In hard-wrapped text, a line break inside a sentence does not end a heading.
    multi_line_count = sum("\n" in raw_text.strip() for raw_text in raw_texts)
    is_hard_wrapped = 3 * multi_line_count > len(raw_texts)

    sentences = []
    for paragraph in _split_paragraphs(raw_texts):
        last_index = paragraph[-1]
        is_caption = (
            len(paragraph) <= _MAX_CAPTION_SENTENCES
            and not is_punctuated[last_index]
            and _ends_line(raw_texts[last_index])
        )
        starts_in_quotation = False
        for index in paragraph:
            raw_text = raw_texts[index]
            sentence = raw_text.strip()
            end = edus[edu_ranges[index][0]].start + len(raw_text.rstrip())
            last_line = sentence.rpartition("\n")[2].lstrip()
            if not is_hard_wrapped and _follows_heading(sentence, last_line):
                sentence = last_line
            is_fragment = uses_punctuation and (is_caption or not is_punctuated[index])
            is_boilerplate = _BOILERPLATE.search(_PARENTHESES.sub("", sentence)) is not None
            ends_in_quotation = is_inside_quotation(sentence, starts_in_quotation)
            sentences.append(
                SourceSentence(
                    start=end - len(sentence),
                    end=end,
                    edus=edu_ranges[index],
                    is_running_text=not is_fragment and not is_boilerplate,
                    is_partial_quotation=starts_in_quotation or ends_in_quotation,
                )
            )
            starts_in_quotation = ends_in_quotation
    return sentences


def _group_edus(text: str, edus: Sequence[Edu]) -> list[range]:
    """Return each sentence's EDU indices. A piece that cannot be a sentence joins its neighbour."""
    edu_ranges: list[range] = []
    previous_text = ""
    for _, group in groupby(range(len(edus)), key=lambda index: edus[index].sentence):
        indices = list(group)
        piece = text[edus[indices[0]].start : edus[indices[-1]].end]
        is_continuation = (
            piece.lstrip()[:1].islower()
            and not previous_text.islower()
            and not _ends_line(previous_text)
            and len(previous_text) < _MAX_JOINED_CHARACTERS
            and not has_end_punctuation(previous_text)
        )
        has_no_word = not all(any(map(str.isalnum, item)) for item in (piece, previous_text))
        if edu_ranges and (is_continuation or has_no_word):
            edu_ranges[-1] = range(edu_ranges[-1].start, indices[-1] + 1)
            previous_text += piece
        else:
            edu_ranges.append(range(indices[0], indices[-1] + 1))
            previous_text = piece
    return edu_ranges


def _follows_heading(sentence: str, last_line: str) -> bool:
    """Return whether the segmenter joined a heading, which is not a clause, to `last_line`."""
    heading = sentence.removesuffix(last_line)
    capitalized_count = sum(not word[0].islower() for word in heading.split())
    is_title_case = 3 * capitalized_count >= 2 * len(heading.split()) > 0
    return (
        is_title_case
        and not heading.rstrip().endswith(":")
        and _SENTENCE_OPENER.match(last_line) is not None
        and len(last_line.split()) >= _MIN_CLAUSE_WORDS
    )


def _ends_line(raw_text: str) -> bool:
    return "\n" in raw_text[len(raw_text.rstrip()) :]


def _split_paragraphs(raw_texts: Sequence[str]) -> list[list[int]]:
    """Return the sentence indices of each paragraph."""
    paragraphs: list[list[int]] = [[]]
    for index, raw_text in enumerate(raw_texts):
        paragraphs[-1].append(index)
        if _ends_line(raw_text):
            paragraphs.append([])
    return [paragraph for paragraph in paragraphs if paragraph]
