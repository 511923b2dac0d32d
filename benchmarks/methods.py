"""Runs several generation methods on the same documents, sharing the encoder pass and samples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.evaluation.runner import MetricsByKey, compute_shard_metrics
from pga.metrics.base import Metric
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.run_stages import run_stages
from pga.pipeline.stage import Stage

DocumentsByMethod = dict[str, list[Document]]


@dataclass
class _ResultCollector(Stage):
    """Copies one method's results, and clears them so that the next method starts afresh."""

    name = "ResultCollector"

    results: list[Document] = field(default_factory=list)

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            self.results.append(replace(document))
            document.plans = []
            document.candidates = []


def run_methods(
    shared_stages: Sequence[Stage],
    stages_by_method: Mapping[str, Sequence[Stage]],
    documents: list[Document],
) -> DocumentsByMethod:
    collectors = {method: _ResultCollector() for method in stages_by_method}
    stages = list(shared_stages)
    for method, method_stages in stages_by_method.items():
        stages += [*method_stages, collectors[method]]
    run_stages(stages, documents, len(documents))
    for document in documents:
        if document.error:
            raise PgaError(
                f"{document.id}: {document.error}. Remove it, so that all rows are paired.",
                ErrorCode.INVALID_INPUT,
            )
    return {method: collector.results for method, collector in collectors.items()}


def merge_batches(batches: Iterable[DocumentsByMethod]) -> DocumentsByMethod:
    merged: DocumentsByMethod = {}
    for batch in batches:
        for method, documents in batch.items():
            merged.setdefault(method, []).extend(documents)
    return merged


def measure_methods(
    documents_by_method: DocumentsByMethod, metrics: Sequence[Metric]
) -> dict[str, MetricsByKey]:
    return {
        method: compute_shard_metrics(metrics, documents)
        for method, documents in documents_by_method.items()
    }
