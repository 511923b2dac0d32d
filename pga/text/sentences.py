"""Rule-based sentence splitting for summaries."""

import re

# Some models write <n> for a line break.
_LINE_BREAK = re.compile(r"\n|<n>")
# A capital alone does not show that a text is cased: lowercased text can contain [UNK] or -LRB-.
_CAPITALIZED_WORD = re.compile(r"[A-Z][a-z]")
_SENTENCE_END = re.compile(r"""[.!?]["'\u2019\u201d)]*\s+""")

_TITLES = "mrs?|ms|dr|st|jr|sr|gov|sen|rep|rev|gen|lt|sgt|capt|col|prof"
_MONTHS = "jan|feb|aug|sept|oct|nov|dec"
_ABBREVIATION = re.compile(rf"(?<![\w'\u2019])(?:(?i:[a-z]|vs|{_TITLES}|{_MONTHS})|No)\.\s+$")
_MAX_ABBREVIATION_CHARACTERS = 4


def split_sentences(summary: str) -> list[str]:
    """Split at line breaks, and at sentence-final punctuation that does not end an abbreviation.

    In cased text, punctuation that is followed by a lower-case letter does not end a sentence.
    """
    is_cased = _CAPITALIZED_WORD.search(summary) is not None
    sentences = []
    for line in _LINE_BREAK.split(summary):
        start = 0
        for punctuation in _SENTENCE_END.finditer(line):
            end = punctuation.end()
            if is_cased and line[end : end + 1].islower():
                continue
            search_start = max(punctuation.start() - _MAX_ABBREVIATION_CHARACTERS, 0)
            if _ABBREVIATION.search(line, search_start, end):
                continue
            sentences.append(line[start:end])
            start = end
        sentences.append(line[start:])
    return [sentence.strip() for sentence in sentences if sentence.strip()]
