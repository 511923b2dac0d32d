"""Runs a job to completion, on the executor that suits it."""

import logging
import os

from pga.config.settings import RunOptions
from pga.core.json_types import JsonObject
from pga.core.plugins import load_entry_point
from pga.core.progress import ProgressCallback, ignore_progress
from pga.execution.executor import Executor
from pga.execution.job import Job
from pga.execution.local_executor import LocalExecutor
from pga.kernels.device import get_default_device

logger = logging.getLogger(__name__)

# The maximum of `document_count * relative_cost` for `LocalExecutor`; one document of the default
# recipe costs 1. Such a job ends before Ray's actors would start.
_MAX_LOCAL_COST = 32


def run_job(
    job: Job, options: RunOptions, on_progress: ProgressCallback = ignore_progress
) -> JsonObject:
    """Write the shards that the job's run lacks, and return its manifest."""
    document_count = job.corpus.document_count
    stored_precision = job.run.check_compatible(job.get_config())
    pending_shards = job.get_pending_shards(options.retry_failed)
    if not pending_shards:
        return job.run.read_manifest() or job.run.finish(document_count)

    # Fail before the autoscaler is asked for any node.
    job.run.store.check_writable()
    for service_spec in job.pipeline.get_services():
        service_spec.check_available()

    if stored_precision:
        job.pipeline.models.set_precision(stored_precision)
    executor = select_executor(job, options, is_resuming=bool(stored_precision))
    logger.info(
        "%s will write %d of %d shards to %s",
        type(executor).__name__,
        len(pending_shards),
        len(job.shards),
        job.run.url,
    )
    executor.run(job, pending_shards, on_progress)
    on_progress(document_count, document_count, "")
    return job.run.finish(document_count)


def select_executor(job: Job, options: RunOptions, *, is_resuming: bool = False) -> Executor:
    # A resumed job may have died on a document, and only Ray's actors can isolate that one.
    if is_resuming or os.environ.get("RAY_ADDRESS") or not is_small_job(job, options.max_gpus):
        executor_class = load_entry_point("pga.executors", "ray")
    else:
        executor_class = LocalExecutor
    return executor_class(max_gpus=options.max_gpus, retry_failed=options.retry_failed)


def is_small_job(job: Job, max_gpus: int | None) -> bool:
    """Return whether the job can run in this process, and is not worth starting a cluster for."""
    # The GPU can be hidden from an actor, but not from this process.
    if max_gpus == 0 and job.pipeline.models.refs and get_default_device().type != "cpu":
        return False
    return job.corpus.document_count * job.pipeline.relative_cost <= _MAX_LOCAL_COST
