"""Computes metrics on Ray Data. The library finds this runner through an entry point."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from actors.cluster import connection
from actors.cluster.hardware import wait_for_worker
from actors.cluster.resources import get_nodes, get_requested_gpu_count
from actors.data.dataset import BatchDataset
from actors.data.pool_sizing import size_single_pool
from pga.core.document import Document
from pga.evaluation.runner import SHARD_SIZE, MetricRunner, MetricsByKey, compute_shard_metrics
from pga.execution.shard_batch import ShardBatch, ShardSlice
from pga.metrics.base import Metric
from pga.readers.materialized_corpus import MaterializedCorpus


class _MetricActor:
    """A `BatchFunction` that returns the metrics of the batch's documents."""

    def __init__(self, metrics: Sequence[Metric]) -> None:
        self._metrics = metrics

    def __call__(self, batch_index: int, batch: ShardBatch) -> MetricsByKey:
        return compute_shard_metrics(self._metrics, batch.documents)


class RayMetricRunner(MetricRunner):
    """Uses one pool of actors, on the GPUs if a metric runs a model and otherwise on the CPUs."""

    @contextmanager
    def connect(self) -> Iterator[None]:
        with connection.connect():
            yield

    def iter_shard_metrics(
        self, documents: Iterator[Document], metrics: Sequence[Metric]
    ) -> Iterator[MetricsByKey]:
        with MaterializedCorpus.open_temporary("", documents) as corpus:
            batches = [
                [ShardSlice(shard_index, document_indices)]
                for shard_index, document_indices in enumerate(corpus.get_shard_ranges(SHARD_SIZE))
            ]
            runs_model = any(metric.runs_model for metric in metrics)
            gpu_count = get_requested_gpu_count(self.max_gpus if runs_model else 0)
            wait_for_worker(use_gpu=gpu_count > 0, on_status=lambda status: None)
            pool = size_single_pool(get_nodes(), gpu_count, len(batches), runs_model=runs_model)

            dataset = BatchDataset(corpus, batches)
            dataset.add_pool(pool, partial(_MetricActor, metrics))
            for result in dataset.iter_results():
                yield result.value
