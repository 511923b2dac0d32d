"""Computes metrics over many documents, in this process or on Ray."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from pga.core.document import Document, DocumentKey
from pga.core.plugins import load_entry_point
from pga.core.progress import ProgressCallback
from pga.evaluation.systems import System
from pga.metrics.base import Metric, MetricValues, compute_metrics

MetricsByKey = dict[DocumentKey, MetricValues]

SHARD_SIZE = 64
# Up to this many documents, starting Ray would take longer than it saves.
_MAX_LOCAL_DOCUMENTS = 1000


class MetricRequest(NamedTuple):
    system: System
    keys: Collection[DocumentKey]  # the rows to measure
    metrics: Sequence[Metric]


class MetricRunner(ABC):
    def __init__(self, max_gpus: int | None = None) -> None:
        self.max_gpus = max_gpus

    @contextmanager
    def connect(self) -> Iterator[None]:
        """Hold whatever `iter_shard_metrics` needs, such as a cluster, across several calls."""
        yield

    @abstractmethod
    def iter_shard_metrics(
        self, documents: Iterator[Document], metrics: Sequence[Metric]
    ) -> Iterator[MetricsByKey]:
        """Yield the results one shard at a time, in any order."""


class LocalMetricRunner(MetricRunner):
    def iter_shard_metrics(
        self, documents: Iterator[Document], metrics: Sequence[Metric]
    ) -> Iterator[MetricsByKey]:
        while shard := list(islice(documents, SHARD_SIZE)):
            yield compute_shard_metrics(metrics, shard)


def compute_shard_metrics(metrics: Sequence[Metric], documents: list[Document]) -> MetricsByKey:
    keys = [document.key for document in documents]
    return dict(zip(keys, compute_metrics(metrics, documents), strict=True))


def run_metrics(
    requests: Sequence[MetricRequest], max_gpus: int | None, on_progress: ProgressCallback
) -> list[MetricsByKey]:
    """Return each request's results, in the order of its system's rows."""
    total = sum(len(request.keys) for request in requests)
    runner: MetricRunner = LocalMetricRunner()
    if total > _MAX_LOCAL_DOCUMENTS or max_gpus is not None:
        runner = load_entry_point("pga.metric_runners", "ray")(max_gpus)

    completed = 0
    results = []
    with runner.connect():
        for system, keys, metrics in requests:
            unordered = MetricsByKey()
            driver_metrics = [metric for metric in metrics if metric.runs_on_driver]
            worker_metrics = [metric for metric in metrics if not metric.runs_on_driver]
            documents = _measure_on_driver(system.iter_documents(keys), driver_metrics, unordered)
            for shard_metrics in runner.iter_shard_metrics(documents, worker_metrics):
                for key, values in shard_metrics.items():
                    unordered[key] |= values
                completed += len(shard_metrics)
                on_progress(completed, total, "")
            results.append({key: unordered[key] for key in system.reference_digests if key in keys})
    return results


def _measure_on_driver(
    documents: Iterator[Document], metrics: Sequence[Metric], results: MetricsByKey
) -> Iterator[Document]:
    """Yield each document after storing its values of `metrics` in `results`."""
    for document in documents:
        results |= compute_shard_metrics(metrics, [document])
        yield document
