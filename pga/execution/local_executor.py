"""Runs a job in the calling process."""

import gc
from contextlib import ExitStack, closing
from copy import deepcopy

import torch

from pga.core.progress import ProgressCallback
from pga.execution.executor import Executor
from pga.execution.job import Job, PendingShards
from pga.execution.shard_batch import ShardBatch
from pga.execution.shard_processor import ShardProcessor
from pga.kernels.device import get_default_device, resolve_precision
from pga.pipeline.stage import StageContext


class LocalExecutor(Executor):
    """Needs no start-up time, but cannot survive a document that kills the process.

    It always uses the default device, whatever `max_gpus` is.
    """

    def run(self, job: Job, pending_shards: PendingShards, on_progress: ProgressCallback) -> None:
        device = get_default_device()
        job.begin(resolve_precision(job.pipeline.models.precision, device))
        with ExitStack() as stack:
            services = {}
            for spec in job.pipeline.get_services():
                service = spec.start(self.create_service_context(job, spec))
                services[spec.name] = stack.enter_context(closing(service))
            _process_shards(job, pending_shards, device.type, StageContext(services), on_progress)
        # Release the models, because training may follow in this process.
        gc.collect()
        torch.cuda.empty_cache()


def _process_shards(
    job: Job,
    pending_shards: PendingShards,
    device_type: str,
    context: StageContext,
    on_progress: ProgressCallback,
) -> None:
    # Work on a copy, so that the job's pipeline stays unloaded and can still be pickled.
    pipeline = deepcopy(job.pipeline)
    processor = ShardProcessor(
        pipeline,
        pipeline.stages,
        device_type=device_type,
        context=context,
        writer=job.create_writer(),
    )
    shards_per_batch = max(1, pipeline.get_batch_size(device_type) // job.shard_size)
    remaining_shards = dict(pending_shards)
    completed_count = job.count_completed(remaining_shards)

    def report_progress(batch_progress: float) -> None:
        on_progress(completed_count + batch_progress, job.corpus.document_count, "")

    report_progress(0)
    while remaining_shards:
        shard_indices = list(remaining_shards)[:shards_per_batch]
        slices = job.get_slices(shard_indices, remaining_shards)
        processor.process(ShardBatch.from_corpus(job.corpus, slices), report_progress)
        for shard_index in shard_indices:
            del remaining_shards[shard_index]
        completed_count = job.count_completed(remaining_shards)
