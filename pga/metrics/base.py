"""The interface of a per-document metric."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import ClassVar

from pga.core.document import Document

# A dot in a key nests the aggregated result. A list holds one value per candidate.
MetricValues = dict[str, float | list[float]]


class Metric(ABC):
    runs_model: ClassVar[bool] = False
    runs_on_driver: ClassVar[bool] = False  # if True, it is never sent to a worker

    @property
    def signatures(self) -> dict[str, str]:
        """For each score of the top-ranked summary, a string of the settings that determine it."""
        return {}

    @abstractmethod
    def compute(self, documents: list[Document]) -> list[MetricValues]: ...


class ReferenceMetric(Metric):
    """Scores the top-ranked summary from 0 to 100, as the mean over the document's references."""

    perspective: str | None = None  # None scores the whole summary

    @abstractmethod
    def compare(self, summaries: list[str], references: list[str]) -> Sequence[Sequence[float]]:
        """Return each pair's scores, in the order of `signatures`."""

    def compute(self, documents: list[Document]) -> list[MetricValues]:
        document_indices = []
        summaries = []
        references = []
        for index, document in enumerate(documents):
            for reference in document.get_references(self.perspective):
                document_indices.append(index)
                summaries.append(self._get_summary(document) or "")
                references.append(reference)

        scores_by_document = defaultdict[int, list[Sequence[float]]](list)
        pair_scores = self.compare(summaries, references) if references else []
        for index, scores in zip(document_indices, pair_scores, strict=True):
            scores_by_document[index].append(scores)

        score_names = list(self.signatures)
        results: list[MetricValues] = [{} for _ in documents]
        for index, score_rows in scores_by_document.items():
            means = map(fmean, zip(*score_rows, strict=True))
            results[index].update(zip(score_names, means, strict=True))
        return results

    def _get_summary(self, document: Document) -> str | None:
        if self.perspective:
            return document.get_top_summary(self.perspective)
        return document.summary


def compute_metrics(metrics: Sequence[Metric], documents: list[Document]) -> list[MetricValues]:
    """Return each document's word count, merged with the values of all `metrics`."""
    results: list[MetricValues] = [
        {"words": len(str(document.summary).split())} for document in documents
    ]
    for metric in metrics:
        for result, values in zip(results, metric.compute(documents), strict=True):
            result.update(values)
    return results
