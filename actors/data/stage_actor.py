"""Runs one pool's stages in a Ray Data actor, and reports to the progress actor."""

import logging
import os
from dataclasses import dataclass
from typing import NamedTuple

import ray
import torch
from ray.actor import ActorHandle

from actors.cluster.model_broadcast import ModelBroadcast
from actors.data.pool_sizing import ActorPoolSpec
from pga.core.errors import ErrorCode, PgaError
from pga.execution.shard_batch import ShardBatch, ShardWriter
from pga.execution.shard_processor import ShardProcessor
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.stage import StageContext

logger = logging.getLogger(__name__)

# A pool that starts more actors than this allows, without finishing a batch, aborts the job.
_MAX_STARTS_PER_ACTOR = 2
_MAX_EXTRA_STARTS = 8


class ActivityKey(NamedTuple):
    """Identifies one pool's work on one batch to the progress actor."""

    batch_index: int
    pool_index: int


@dataclass(frozen=True, kw_only=True)
class StageActorConfig:
    """What all the actors of a round share. Ray stores it, so it must hold no secret."""

    pipeline: Pipeline
    context: StageContext
    progress_actor: ActorHandle
    model_broadcast: ModelBroadcast
    expects_failures: bool  # if True, repeated failures and deaths do not abort the job


class StageActor:
    """A `BatchFunction` that returns the processed batch, or None if it has written it."""

    def __init__(
        self,
        config: StageActorConfig,
        pool: ActorPoolSpec,
        pool_index: int,
        writer: ShardWriter | None,
    ) -> None:
        self._progress_actor = config.progress_actor
        self._pool_index = pool_index
        self._writer = writer

        torch.set_num_threads(pool.thread_count)
        start_count = ray.get(self._progress_actor.record_actor_start.remote(pool_index))
        max_start_count = _MAX_STARTS_PER_ACTOR * pool.actor_count + _MAX_EXTRA_STARTS
        if start_count > max_start_count and not config.expects_failures:
            raise PgaError(
                f"{start_count - 1} worker processes exited before completing a batch. "
                "Check that the nodes have enough memory, and see the log.",
                ErrorCode.WORKER_DIED,
            )
        if pool.runs_models:
            config.model_broadcast.materialize()
        self._processor = ShardProcessor(
            config.pipeline,
            pool.stages,
            device_type="cuda" if pool.num_gpus else "cpu",
            context=config.context,
            writer=writer,
            receives_raw_documents=pool_index == 0,
            abort_on_repeated_failures=not config.expects_failures,
        )

    def __call__(self, batch_index: int, batch: ShardBatch) -> ShardBatch | None:
        progress_actor = self._progress_actor
        key = ActivityKey(batch_index, self._pool_index)
        location = f"shard {min(batch.documents_by_shard)} on {ray.util.get_node_ip_address()}"

        def report_progress(amount: float) -> None:
            progress_actor.report_progress.remote(key, amount)

        def report_write(output_url: str) -> None:
            description = f"writing {location} to {output_url}"
            progress_actor.begin_activity.remote(key, description, is_write=True)

        # Wait for the call, so that the record exists if this batch kills the process.
        ray.get(progress_actor.begin_activity.remote(key, f"working on {location}"))
        try:
            self._processor.process(batch, report_progress, report_write)
        except torch.AcceleratorError:
            # CUDA stays unusable for the life of the process, so let Ray start a new one.
            logger.exception("Exiting after an unrecoverable GPU error")
            os._exit(1)
        ray.get(progress_actor.end_activity.remote(key, self._pool_index))
        return None if self._writer else batch
