"""How much a summary copies from its source, and whether it repeats itself, in any script."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, combinations, pairwise

from pga.text.words import find_sentence_spans, get_stem, is_content_word, is_unspaced, split_words

Words = tuple[str, ...]

_MIN_SHARED_CONTENT_WORDS = 3
_MIN_SHARED_CONTENT_FRACTION = 0.5


def tokenize_sentences(text: str) -> list[Words]:
    """Return the normalized words of each sentence that has any."""
    sentences = (split_words(text[start:end]) for start, end in find_sentence_spans(text))
    return [words for words in sentences if words]


def compute_novel_ngram_rate(
    summary: Sequence[Words], source: Sequence[Words], ngram_size: int
) -> float | None:
    """Return the fraction of the summary's within-sentence n-grams that the source lacks.

    Return None if no sentence of `summary` has `ngram_size` words.
    """
    ngrams = [ngram for words in summary for ngram in _iter_ngrams(words, ngram_size)]
    if not ngrams:
        return None
    source_words = tuple(chain.from_iterable(source))
    novel_ngrams = set(ngrams).difference(_iter_ngrams(source_words, ngram_size))
    return sum(ngram in novel_ngrams for ngram in ngrams) / len(ngrams)


def compute_copied_sentence_rate(summary: Sequence[Words], source: Sequence[Words]) -> float | None:
    """Return the fraction of sentences that are whole source sentences, or None if there is none.

    A match may span several entries of `source`, since a line break can divide a sentence.
    """
    if not summary:
        return None
    source_words = tuple(chain.from_iterable(source))
    boundaries = set(accumulate(map(len, source), initial=0))
    copied_count = sum(
        any(
            start + len(words) in boundaries and source_words[start : start + len(words)] == words
            for start in boundaries
        )
        for words in summary
    )
    return copied_count / len(summary)


def has_repetition(summary: Sequence[Words]) -> bool:
    """Return whether two sentences are equal, or share enough of the shorter one's content words.

    Shared n-grams would miss most cases, because n-gram blocking makes a model reword a repeat.
    """
    if len(set(summary)) < len(summary):
        return True
    for first, second in combinations(map(get_content_words, summary), 2):
        min_shared_count = _MIN_SHARED_CONTENT_FRACTION * min(len(first), len(second))
        if len(first & second) >= max(min_shared_count, _MIN_SHARED_CONTENT_WORDS):
            return True
    return False


def _iter_ngrams(words: Words, ngram_size: int) -> Iterator[Words]:
    return zip(*(words[offset:] for offset in range(ngram_size)), strict=False)


def get_content_words(words: Words) -> set[str]:
    """Return stems, and character bigrams for unspaced scripts, whose characters recur often."""
    stems = {get_stem(word) for word in words if is_content_word(word) and not is_unspaced(word)}
    return stems | {"".join(bigram) for bigram in pairwise(words) if all(map(is_unspaced, bigram))}
