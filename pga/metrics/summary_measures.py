"""Novel n-grams, copied sentences and repetition of the top-ranked summary, as percentages."""

from pga.core.document import Document
from pga.metrics.base import Metric, MetricValues
from pga.text.summary_measures import (
    compute_copied_sentence_rate,
    compute_novel_ngram_rate,
    has_repetition,
    tokenize_sentences,
)

_NGRAM_SIZES = {"novel_1grams": 1, "novel_2grams": 2, "novel_3grams": 3}
_SIGNATURE = "pga|percent|case:fold|sentences:pga"


class Abstractiveness(Metric):
    """Omits a value whose denominator is 0, such as the trigrams of a two-word summary."""

    @property
    def signatures(self) -> dict[str, str]:
        return dict.fromkeys([*_NGRAM_SIZES, "copied_sentences"], _SIGNATURE)

    def compute(self, documents: list[Document]) -> list[MetricValues]:
        return list(map(_measure_abstractiveness, documents))


class Repetition(Metric):
    """100 for a summary that says something twice, and 0 for any other."""

    @property
    def signatures(self) -> dict[str, str]:
        return {"repetition": f"{_SIGNATURE}|overlap:content-words"}

    def compute(self, documents: list[Document]) -> list[MetricValues]:
        return [
            {"repetition": 100.0 * has_repetition(tokenize_sentences(document.summary or ""))}
            for document in documents
        ]


def _measure_abstractiveness(document: Document) -> MetricValues:
    summary = tokenize_sentences(document.summary or "")
    source = tokenize_sentences(document.text)
    rates = {
        name: compute_novel_ngram_rate(summary, source, ngram_size)
        for name, ngram_size in _NGRAM_SIZES.items()
    }
    rates["copied_sentences"] = compute_copied_sentence_rate(summary, source)
    return {name: 100 * rate for name, rate in rates.items() if rate is not None}
