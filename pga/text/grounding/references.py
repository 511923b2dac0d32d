"""Finds what a sentence refers to outside itself: pronouns, "the X" and short names.

The patterns are for English. In another language they match nothing, so nothing is penalized.
"""

import re
from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from pga.text.summary_measures import get_content_words
from pga.text.words import is_content_word, split_words

_QUOTATION = re.compile(r"(?<!\w)[\"'\u2018\u201c].+?[\"'\u2019\u201d](?!\w)")
_TITLES = frozenset({"Mr", "Mrs", "Ms", "Miss", "Dr", "Prof", "Professor", "Sir", "Lord", "Lady"})
_NAME_WORD = r"(?:O['\u2019]|Ma?c)?[A-Z][a-z\u00df-\u017f]+(?:-[A-Z][a-z]+)?"
_NAME = re.compile(
    rf"(?<![\w-]){_NAME_WORD}(?:\s(?:(?:de|van|von|der|al|bin|da)\s)*{_NAME_WORD})*(?![\w-])"
)

# An opening phrase, such as "In May," or "When asked,", does not hold the subject.
_OPENING_PHRASE = re.compile(
    r"(?:(?:In|On|At|By|For|From|With|As|After|Before|When|While|Although|Though|Despite|Since"
    r"|During|Under|If|Once|Rather|Instead|Unable|[A-Z][a-z]{2,}(?:ing|ed))\b[^,]*,"
    r"|(?:In|On|Last|Earlier|This|By) (?:\d{4}|[A-Z][a-z]+|(?:this )?(?:night|week|month|year))"
    r"|Now|Then|Later|Today|Yesterday|Eventually|Instead|So|Still),?\s+"
)
_PERSONAL_PRONOUN = re.compile(r"\b(?i:he|she|his|her|him)\b")
_EPITHET = re.compile(
    r"(?i:the) (?:[\w-]*-year-old|(?:\w+ )?(?:mother|father)-of-\w+|pair|couple|duo|trio|Briton"
    r"|Scot|Spaniard|[A-Z]\w+ian(?= [a-z]+(?:ed|s)\b)|\w*man|boy|girl|teen(?:ager)?|youngster"
    r"|victim)\b(?! (?:who|accused))"
)
_ANAPHOR = re.compile(
    r"(?i:it|its|they|their|this|these|those(?! who)|that|such|both|another|others?|neither|each"
    r"|and|but|here|the (?:other|same|latter|second|two|rest)|(?:\w+ ){1,2}them"
    r"|(?:one|some|many|most|all|none) of (?:these|those))\b"
)
# "After that disaster,", but not "Earlier this week,".
_ANAPHORIC_OPENING = re.compile(r"\w+ (?:that|those|these|this(?! (?:night|week|month|year)))\b")
_EXPLETIVE_IT = re.compile(
    r"(?i:it) (?:is|was|has been|has|remains) (?:not |also |now )?(?:thought|believed|understood"
    r"|unclear|clear|known|hoped|expected|estimated|feared|alleged|claimed|emerged|reported)\b"
)
_DEMONSTRATIVE = re.compile(
    r"\b(?:these|such(?! as)|this(?! (?:week|month|year|season|morning|summer)))\b"
)
_FIRST_OR_SECOND_PERSON = re.compile(r"\b(?:I|[Ww]e|[Mm]y|[Oo]ur|me|us|[Yy]our?)\b")
_DEFINITE_PHRASE = re.compile(r"\b[Tt]he (?=((?:[a-z][\w-]*\s?){1,4}))")
# A phrase that continues with one of these identifies its referent: "the mayor of Leeds".
_IDENTIFYING_WORDS = frozenset({"of", "who", "that", "which", "where", "between"})
# These summarize an earlier description, which seldom contains the same word.
_EVENT_NOUNS = get_content_words(("incident", "accident", "tragedy", "ordeal", "move", "case"))
_SUBJECT_WORDS = 4
_MAX_NOUN_WORDS = 2
_MAX_CACHED_SENTENCES = 1024


class Dependency(Enum):
    """What a sentence needs from the one before it."""

    NONE = 0
    PERSON = 1  # "he", "her", "the 29-year-old"
    PREVIOUS_SENTENCE = 2  # "it", "they", "this"


class DefinitePhrase(NamedTuple):
    """An occurrence of "the X" in which nothing identifies X."""

    stems: frozenset[str]
    is_subject: bool

    @property
    def names_event(self) -> bool:
        return bool(self.stems & _EVENT_NOUNS)


@lru_cache(maxsize=_MAX_CACHED_SENTENCES)
def get_content_stems(text: str) -> frozenset[str]:
    return frozenset(get_content_words(split_words(text)))


@lru_cache(maxsize=_MAX_CACHED_SENTENCES)
def find_dependency(sentence: str) -> Dependency:
    opening_phrase, main_clause = _split_opening_phrase(sentence)
    if _ANAPHORIC_OPENING.match(opening_phrase):
        return Dependency.PREVIOUS_SENTENCE
    if _ANAPHOR.match(main_clause) and not _EXPLETIVE_IT.match(main_clause):
        return Dependency.PREVIOUS_SENTENCE
    if _EPITHET.match(main_clause):
        return Dependency.PERSON

    subject = " ".join(main_clause.split()[:_SUBJECT_WORDS])
    pronoun = _PERSONAL_PRONOUN.search(subject)
    # In "A man and his son" or "Smith said he", the referent precedes the pronoun.
    if pronoun and not re.match(r"(?i:an?) ", subject):
        is_resolved = any(iter_names(subject[: pronoun.start()]))
    else:
        is_resolved = not _PERSONAL_PRONOUN.search(opening_phrase) or any(iter_names(main_clause))
    return Dependency.NONE if is_resolved else Dependency.PERSON


def find_subject_name(sentence: str) -> str | None:
    """Return the last word of the name that starts the main clause, if one does."""
    name = _NAME.match(_split_opening_phrase(sentence)[1])
    last_word = name[0].split()[-1] if name else None
    return None if last_word is None or not is_content_word(last_word.lower()) else last_word


def iter_definite_phrases(sentence: str) -> Iterator[DefinitePhrase]:
    opening_phrase, main_clause = _split_opening_phrase(sentence)
    for phrase in _DEFINITE_PHRASE.finditer(opening_phrase + main_clause):
        words = phrase[1].split()
        noun_count = next(
            (index for index, word in enumerate(words) if not is_content_word(word)), len(words)
        )
        # After more words than a noun has, "of" probably belongs to the object of a verb.
        next_words = words[noun_count : noun_count + 1] if noun_count <= _MAX_NOUN_WORDS else []
        if noun_count and not _IDENTIFYING_WORDS.intersection(next_words):
            stems = get_content_stems(" ".join(words[: min(noun_count, _MAX_NOUN_WORDS)]))
            yield DefinitePhrase(stems, is_subject=phrase.start() == len(opening_phrase))


def has_demonstrative(sentence: str) -> bool:
    return _DEMONSTRATIVE.search(_QUOTATION.sub("", sentence)) is not None


def addresses_reader(sentence: str) -> bool:
    """Return whether it has "I", "we" or "you" outside a quotation, or is a question."""
    has_pronoun = _FIRST_OR_SECOND_PERSON.search(_QUOTATION.sub("", sentence)) is not None
    return has_pronoun or sentence.endswith("?")


def iter_names(text: str) -> Iterator[list[str]]:
    """Yield each run of capitalized words, without a leading title or function word."""
    for match in _NAME.finditer(text):
        words = match[0].split()
        while words and (words[0] in _TITLES or not is_content_word(words[0].lower())):
            words = words[1:]
        if words:
            yield words


def _split_opening_phrase(sentence: str) -> tuple[str, str]:
    """Return the opening phrase, which may be empty, and the rest. Neither has quotations."""
    text = _QUOTATION.sub("", sentence).strip(" ,")
    opening_phrase = _OPENING_PHRASE.match(text)
    length = opening_phrase.end() if opening_phrase else 0
    return text[:length], text[length:]
