"""Finds the spans that an English sentence can lose without a change to what the rest asserts.

A tail runs to the end of the sentence. An aside is enclosed by commas, dashes or parentheses.
The rules are heuristics that protect negation, conditions and attribution. They do not check
grammar, which is the abstractor's job.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from pga.text.grounding.sentences import CITATION, has_end_punctuation, is_inside_quotation


class Deletion(NamedTuple):
    """Removes `sentence[start:end]`."""

    start: int
    end: int


# These are words of few other languages.
_ENGLISH_WORD = re.compile(r"\b(?:[Tt]he|and|with|that|which|who|have|were|said|from|this)\b")
_MIN_ENGLISH_WORD_FRACTION = 0.03

_DASH = r"(?:\s(?:--?|\u2013)\s|\s?\u2014\s?)"
_CONNECTIVES = (
    r"(?:But(?! for\b)|And|Yet(?! to\b)|Meanwhile|Nevertheless|Nonetheless|Moreover)\b,?"
    r"|However(?! (?:you|we|he|she|they|it|one|much|many|hard|long|good|bad|small|large)\b),?"
    r"|(?:So|Also|Still|Instead|Indeed|Additionally|In addition|In fact|Therefore|Thus|Finally"
    r"|Consequently|As a result|Similarly|Likewise|In contrast|By contrast|Of course|Furthermore"
    r"|Crucially|Importantly|Besides|Elsewhere|Even so|On the other hand|Well|Again),"
)
# These refer to a page or to a neighbouring sentence, so no summary has them.
_REQUIRED_DELETIONS = re.compile(
    r"^(?:[A-Z][\w.,' ]{0,40})?\((?:CNN|AP|AFP|Reuters|[A-Za-z]+\.com)[\w ]*\)"
    rf"(?:{_DASH}|\s*(?=[A-Z\"'\u2018\u201c]))"
    rf"|^(?:(?:{_CONNECTIVES})\s+)+(?!(?:because|then|so)\b)"
    r"|^[-*\u2022\u00b7\u00f7]\s+"
    r"|,\s(?:however|meanwhile|though|nevertheless|therefore)(?:,|(?=\.$))"
    r"|\s+\((?:[^()]*\bpictured\b[^()]*|(?:(?:far |top |second )?(?:left|right|centre|center)"
    r"|above|below|inset|[LRC]))\)"
    rf"|{CITATION}"
)

_PARENTHESES = re.compile(r"\s\([^()]*\)(?=[\s,.])")
_DASHED_ASIDE = re.compile(rf"{_DASH}(?:(?!{_DASH}).)+(?:\s(?:--?|\u2013)(?=\s)|\s?\u2014)")
# The start of a non-restrictive clause or of an appositive.
_ASIDE_START = re.compile(
    r",\s(?=(?:who|whose|whom|which|aged|from|of|a|an|the|now|then|also|known|born|formerly)\s"
    r"|\d\d?,)"
)
_COMMA = re.compile(r",(?=\s)")

# A sentence can end before punctuation, or before a word that starts a clause or a modifier.
_CLAUSE_STARTS = r"and|but|after|as|when|while|because|despite|following|amid|due to"
_MODIFIER_STARTS = (
    r"before|during|where|in|on|at|with|by|for|since|over|from|to|last|earlier|yesterday|today"
    r"|near|outside|ahead of|along with|alongside"
)
_TAIL_START = re.compile(
    rf"[,;](?=[\"'\u2019\u201d]?\s)|{_DASH}"
    rf"|(?<=[\w%'\"\u2019\u201d)])\s(?=(?:{_CLAUSE_STARTS}|{_MODIFIER_STARTS}|who|which|including)\s)"
)
_CLAUSE_TAIL = re.compile(rf"(?:\s|\W+(?!and\s|but\s))(?:{_CLAUSE_STARTS})\s")
_MODIFIER_TAIL = re.compile(rf"\W+(?:{_MODIFIER_STARTS})\s|\s(?:who|which|including)\s")
_CLAUSE_BOUNDARY = re.compile(
    rf"(?:;|,\s(?:and|but)|\s(?:but|after|when|while|because)|{_DASH}and)\s"
)
# A list that is cut before its last item would lack its "and".
_UNFINISHED_LIST = re.compile(r"[a-z],\s(?:[^\s,]+\s){0,3}[^\s,]+$")
_LIST_CONTINUATION = re.compile(r"(?:,\s(?:[^\s,]+\s){0,3}[^\s,]+)*,?\sand\s")
# The rest of a score or of a range, after a number.
_NUMBER_CONTINUATION = re.compile(rf"(?:{_DASH}|\s(?:and|to|in)\s)\W?\d")

# A span that starts with one of these limits the claim before it.
_RESTRICTIVE_START = re.compile(
    r"\W*(?:or|nor|than|without|not|at least|at most|as if|as though|in theory|in part"
    r"|by mistake|for now)\b"
)
# A span that contains one of these qualifies or corrects the rest of the sentence.
_QUALIFIER = re.compile(
    r"(?i:\b(?:if|unless|until|except|excluding|provided|assuming|depending|subject to|as long as"
    r"|only (?:after|when|for|in|with)|but (?:only|later)|should (?:the|he|she|they|it)"
    r"|false|untrue|overturned)\b|\W(?:allegedly|reportedly|supposedly|apparently)\s?[-\u2013\u2014),])"
)
_REPORTING_VERBS = (
    r"said|says?|told|heard|claim(?:s|ed)?|allege[sd]?|report(?:s|ed)?|suggest(?:s|ed)?"
    r"|warn(?:s|ed)?|believe[sd]?|fear(?:s|ed)?|argue[sd]?|insist(?:s|ed)?|added|wrote|writes"
    r"|predict(?:s|ed)?|estimate[sd]?|thought|explain(?:s|ed)|stated|states|found|show(?:s|n|ed)?"
    r"|testified|suspect(?:s|ed)|charges|contend(?:s|ed)?"
)
# Attribution after the claim: ", police said on Monday" or ", according to a study".
_TRAILING_ATTRIBUTION = re.compile(
    rf"\baccording to\b[^,]*|(?:,[\"'\u2019\u201d]?\s|{_DASH}|\()(?!(?:and|but|who|which|after)\s)"
    rf"(?:[^\s,]+\s){{0,9}}(?:{_REPORTING_VERBS})\b"
    r"(?:(?:\s[^\s,]+){0,5}\W*(?:,|$)|\s(?:in|on|at)\s[^,]*)"
)

_NEGATION_WORDS = (
    r"not?|never|none|nothing|nobody|neither|cannot|without|hardly|rarely|seldom|barely|only"
    r"|unable|illegal|dangerous|unsafe|\w+n['\u2019]t"
)
_NEGATION = re.compile(rf"(?i:\b(?:{_NEGATION_WORDS})\b(?!-))")
# In the scope of these words, dropping a modifier makes a claim stronger instead of weaker.
_DOWNWARD_ENTAILING = re.compile(
    rf"(?i:\b(?:{_NEGATION_WORDS}|few|fewer|less|first|second|third|best|worst|most|least"
    r"|\w{3,}est|last(?! (?:night|week|month|year|season|summer))|every\w*|all|any\w*|too|enough"
    r"|(?:den[iy]|fail|refus|ban|barr|prevent|stop|avoid|forb[ai]d|prohibit|doubt)\w{0,4}"
    r"|whether|exactly|total|per ?cent)\b(?!-)|%)"
)
# After one of these, "when" states a condition.
_MODAL_VERB = re.compile(r"\b(?:will|would|can|could|may|must|should)\b")
_MIN_REMAINING_WORDS = 6
_MIN_DELETED_WORDS = 2


def is_english(text: str) -> bool:
    """The rules would not see a negation or a condition in another language."""
    return len(_ENGLISH_WORD.findall(text)) >= _MIN_ENGLISH_WORD_FRACTION * len(text.split())


def find_required_deletions(sentence: str) -> list[Deletion]:
    """Return datelines, opening connectives, citation marks and references to pictures."""
    deletions = [Deletion(*match.span()) for match in _REQUIRED_DELETIONS.finditer(sentence)]
    has_remainder = any(map(str.isalnum, remove_spans(sentence, deletions)))
    return deletions if has_remainder else []


def find_optional_deletions(sentence: str) -> list[Deletion]:
    """Return asides and tails, which may overlap."""
    return sorted({*_iter_asides(sentence), *_iter_tails(sentence)})


def remove_spans(sentence: str, deletions: Iterable[Deletion]) -> str:
    """Return `sentence` without the deleted spans, and with single spaces."""
    pieces = []
    position = 0
    for start, end in sorted(deletions):
        pieces.append(sentence[position:start])
        position = max(position, end)
        # A dash without spaces was all that separated two words.
        if sentence[start:end].endswith("\u2014"):
            pieces.append(" ")
    return " ".join("".join([*pieces, sentence[position:]]).split())


def apply_deletions(sentence: str, deletions: Collection[Deletion]) -> str:
    """Return the rest of `sentence`, capitalized if it was, and with end punctuation."""
    text = remove_spans(sentence, deletions)
    if sentence[:1].isupper() and text.partition(" ")[0].islower():
        text = text[:1].upper() + text[1:]
    return text if has_end_punctuation(text) else text.rstrip(",;: ") + "."


def _iter_asides(sentence: str) -> Iterator[Deletion]:
    spans = [
        match.span()
        for pattern in (_PARENTHESES, _DASHED_ASIDE)
        for match in pattern.finditer(sentence)
        if not _NEGATION.search(_get_last_clause(sentence[: match.start()]))
    ]
    for opening in _ASIDE_START.finditer(sentence):
        # An aside can contain a comma, as in ", from Leeds, Yorkshire,".
        closings = list(_COMMA.finditer(sentence, opening.end()))[:2]
        spans += [(opening.start(), closing.end()) for closing in closings]

    for start, end in spans:
        head, aside = sentence[:start], sentence[start:end]
        if (
            _is_separable(head, aside)
            and _has_balanced_delimiters(aside)
            and not _TRAILING_ATTRIBUTION.search(aside)
        ):
            yield Deletion(start, end)


def _iter_tails(sentence: str) -> Iterator[Deletion]:
    attribution_ends = [match.end() for match in _TRAILING_ATTRIBUTION.finditer(sentence)]
    # A tail may start at the comma that ends the attribution.
    min_start = max(attribution_ends, default=0) - 1
    for match in _TAIL_START.finditer(sentence):
        head, tail = sentence[: match.start()], sentence[match.start() :]
        if (
            match.start() >= min_start
            and len(head.split()) >= _MIN_REMAINING_WORDS
            and len(tail.split()) >= _MIN_DELETED_WORDS
            and _is_separable(head, tail)
            and not _is_in_operator_scope(head, tail)
            and not (_UNFINISHED_LIST.search(head) and _LIST_CONTINUATION.match(tail))
        ):
            yield Deletion(match.start(), len(sentence))


def _is_separable(head: str, deleted_text: str) -> bool:
    """The checks that apply to both asides and tails. `head` is the text before the deletion."""
    return (
        _has_balanced_delimiters(head)
        and not _RESTRICTIVE_START.match(deleted_text)
        and not _QUALIFIER.search(deleted_text)
        and not (head[-1:].isdigit() and _NUMBER_CONTINUATION.match(deleted_text))
    )


def _is_in_operator_scope(head: str, tail: str) -> bool:
    """Return whether `tail` restricts a negation, a quantifier or a modal verb of `head`."""
    last_clause = _get_last_clause(head)
    if " when " in tail and _MODAL_VERB.search(last_clause):
        return True
    if _CLAUSE_TAIL.match(tail):
        return _NEGATION.search(last_clause) is not None
    return bool(_MODIFIER_TAIL.match(tail) and _DOWNWARD_ENTAILING.search(last_clause))


def _get_last_clause(text: str) -> str:
    return _CLAUSE_BOUNDARY.split(text)[-1]


def _has_balanced_delimiters(text: str) -> bool:
    """Return whether every quotation and parenthesis that `text` opens is closed."""
    return not is_inside_quotation(text) and text.count("(") == text.count(")")
