"""Sentence spans and normalized words in any script, for comparing a summary with its source."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from pga.text.sentences import split_sentences

Span = tuple[int, int]

# Thai, Lao, kana and Han are written without spaces, so each character counts as a word.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# `\w` lacks the combining marks of decomposed accents, Hebrew, Arabic and the Indic scripts.
_MARKS = r"\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_APOSTROPHE_T = r"['\u2019][tT]\b"
# Group 1 is a word. "didn't" and the pre-tokenized "did n't" give the same two words.
_WORD = re.compile(
    rf"-[lLrR][rRsScC][bB]-|([nN]{_APOSTROPHE_T}|\d+(?:[.,]\d+)*|[$£€¥%{_UNSPACED}]"
    rf"|{_LETTER}+(?:[{_MARKS}]{_LETTER}*)*(?!{_APOSTROPHE_T}))"
)
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_EXPANDED_CONTRACTIONS = {"n't": "not", "n\u2019t": "not", "ca": "can", "wo": "will"}
_ENGLISH_SUFFIX = re.compile(r"(?<=...)(?:ing|ed|es|e|s)$")
_STEM_CHARACTERS = 6
_MAX_CACHED_WORDS = 2**16

# The sentence ends of Chinese, Japanese and Hindi, which `split_sentences` does not know.
_OTHER_SENTENCE_END = re.compile(r"[\u3002\uff01\uff1f\u0964]+[\u201d\u300d\u300f\uff09]*")
# Bounds the cost of aligning one sentence in a text without punctuation.
_MAX_SENTENCE_CHARACTERS = 1000

NEGATIONS = frozenset(
    """not no never cannot neither nor none nobody nothing without
    pas jamais aucun aucune nicht kein keine nie nunca não не нет ни 不 没 沒 未""".split()  # noqa: SIM905
)
_FUNCTION_WORDS = frozenset(
    """about after all also and any are because been before being but can could did does for from
    had has have her here him his how into its may more our out over said says she should some
    such than that the their them then there these they this those under was were what when
    where which while who whom will with would you your
    aux avec dans des est les ont par pour que qui sont sur une das der die ist mit und von
    con del las los por una 的 了 是 在 和 有""".split()  # noqa: SIM905
)


def find_sentence_spans(text: str) -> list[Span]:
    """Return the ascending offsets of the sentences, without surrounding whitespace."""
    text = text.replace("<n>", "\n\n\n")  # a line break, with the offsets unchanged
    spans: list[Span] = []
    end = 0
    for sentence in split_sentences(_OTHER_SENTENCE_END.sub("\\g<0>\n", text)):
        start = text.index(sentence, end)
        end = start + len(sentence)
        spans.extend(_split_long_span(text, start, end))
    return spans


def _split_long_span(text: str, start: int, end: int) -> Iterator[Span]:
    while end - start > _MAX_SENTENCE_CHARACTERS:
        limit = start + _MAX_SENTENCE_CHARACTERS
        space_offset = text.rfind(" ", start + _MAX_SENTENCE_CHARACTERS // 2, limit)
        if space_offset < 0:
            yield start, limit
            start = limit
        else:
            yield start, space_offset
            start = space_offset + 1
    yield start, end


def split_raw_words(text: str) -> list[str]:
    """Return the words, numbers and currency signs as they are written."""
    return list(filter(None, _WORD.findall(text)))


def split_words(text: str) -> tuple[str, ...]:
    return tuple(map(normalize_word, split_raw_words(text)))


def collect_vocabulary(text: str) -> set[str]:
    """Return the distinct words, without building a list of all the words of a huge text."""
    raw_words = {match[1] for match in _WORD.finditer(text)}
    return set(map(normalize_word, filter(None, raw_words)))


def find_word_spans(text: str, span: Span) -> list[Span]:
    """Return the offsets into `text` of the words within `span`."""
    return [match.span() for match in _WORD.finditer(text, *span) if match[1]]


@lru_cache(maxsize=_MAX_CACHED_WORDS)
def normalize_word(raw_word: str) -> str:
    word = unicodedata.normalize("NFKC", raw_word).casefold()
    return _EXPANDED_CONTRACTIONS.get(word, word)


@lru_cache(maxsize=_MAX_CACHED_WORDS)
def get_stem(word: str) -> str:
    """Return a prefix that most inflections of `word` share. A number is its own stem."""
    if word[0].isdigit():
        return word.replace(",", "")
    return _ENGLISH_SUFFIX.sub("", word)[:_STEM_CHARACTERS]


@lru_cache(maxsize=_MAX_CACHED_WORDS)
def is_content_word(word: str) -> bool:
    if word in _FUNCTION_WORDS or word in NEGATIONS:
        return False
    return len(word) > 2 or word[0].isdigit() or not word.isascii()


def is_unspaced(word: str) -> bool:
    """Return whether `word` is a single character of a script that is written without spaces."""
    return _UNSPACED_CHARACTER.match(word) is not None
