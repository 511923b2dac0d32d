"""Runs each round of a job as one Ray Data execution."""

import logging
import time
from contextlib import closing
from functools import partial

import ray
from ray.actor import ActorHandle

from actors.cluster import resources
from actors.cluster.errors import find_root_cause
from actors.cluster.hardware import WorkerHardware, wait_for_worker
from actors.cluster.model_broadcast import ModelBroadcast
from actors.cluster.progress import start_progress_actor
from actors.data.dataset import BatchDataset
from actors.data.pool_sizing import ActorPoolSpec, get_shards_per_batch, size_pools
from actors.data.retry_scheduler import RoundCapacity, RoundResult, RoundRunner, RoundSpec
from actors.data.stage_actor import StageActor, StageActorConfig
from pga.core.errors import log_and_describe_exception
from pga.core.progress import ProgressCallback
from pga.execution.job import Job
from pga.pipeline.stage import StageContext
from pga.storage.factory import is_s3_url

logger = logging.getLogger(__name__)

# A round ends early once the cluster has grown by this factor, so that the next has larger pools.
_REPLAN_GROWTH_FACTOR = 1.25
_GROWTH_CHECK_INTERVAL_SECONDS = 10


class RayRoundRunner(RoundRunner):
    """Starts new actor pools for every round, sized for the cluster as it is then."""

    def __init__(
        self,
        job: Job,
        *,
        hardware: WorkerHardware,
        context: StageContext,
        on_progress: ProgressCallback,
        max_gpus: int | None,
        max_workers: int | None,
    ) -> None:
        self._job = job
        self._hardware = hardware
        self._context = context
        self._on_progress = on_progress
        self._max_gpus = max_gpus
        self._max_workers = max_workers
        self._model_broadcast = ModelBroadcast.from_refs(job.pipeline.models.get_required_refs())
        self.pools: list[ActorPoolSpec] = []

    def prepare_round(self, shard_count: int, completed_count: int) -> RoundCapacity:
        # A job that began on GPUs waits for them if they are lost, and never falls back to CPUs.
        use_gpu = self._hardware.use_gpu
        on_status = partial(self._on_progress, completed_count, self._job.corpus.document_count)
        wait_for_worker(use_gpu, on_status)

        self.pools = size_pools(
            self._job.pipeline.stages,
            resources.get_nodes(),
            gpu_count=self._count_devices() if use_gpu else 0,
            shard_count=shard_count,
            max_workers=self._max_workers,
            gpu_memory_bytes=self._hardware.gpu_memory_bytes,
            max_cpu_count=resources.get_max_count("CPU") if resources.is_multi_node() else None,
        )
        for pool in self.pools:
            logger.info(
                "Actor pool %s: actor_count=%d, num_cpus=%d, num_gpus=%g, thread_count=%d",
                [stage.name for stage in pool.stages],
                pool.actor_count,
                pool.num_cpus,
                pool.num_gpus,
                pool.thread_count,
            )
        shards_per_gpu_batch = self._job.pipeline.get_batch_size("cuda") // self._job.shard_size
        shards_per_batch = get_shards_per_batch(self.pools, shards_per_gpu_batch, shard_count)
        return RoundCapacity(shards_per_batch, self.pools[0].actor_count)

    def run_round(self, spec: RoundSpec) -> RoundResult:
        result = RoundResult()
        with start_progress_actor(
            self._on_progress,
            completed=spec.completed_count,
            total=self._job.corpus.document_count,
            get_unavailable_reason=partial(
                resources.get_unavailable_reason, self._hardware.use_gpu
            ),
        ) as progress_actor:
            dataset = self._build_dataset(spec, progress_actor)
            try:
                if self._collect_results(dataset, result):
                    # A batch is also dropped if it is sent to an actor that has just died, so
                    # only the batches that an actor began count as crashed.
                    keys = ray.get(progress_actor.get_unfinished_keys.remote())
                    result.crashed_batch_indices = {key.batch_index for key in keys}
            except ray.exceptions.RayError as error:  # For example, a node died while starting.
                result.error = log_and_describe_exception(find_root_cause(error))
        return result

    def _build_dataset(self, spec: RoundSpec, progress_actor: ActorHandle) -> BatchDataset:
        config = StageActorConfig(
            pipeline=self._job.pipeline,
            context=self._context,
            progress_actor=progress_actor,
            model_broadcast=self._model_broadcast,
            expects_failures=spec.expects_failures,
        )
        dataset = BatchDataset(self._job.corpus, spec.batches, drop_lost_batches=True)
        for pool_index, pool in enumerate(self.pools):
            is_last_pool = pool_index == len(self.pools) - 1
            writer = self._job.create_writer() if spec.writes_shards and is_last_pool else None
            label_selector = None
            # An output directory is the driver's, whatever other nodes have at the same path.
            if writer and not is_s3_url(self._job.run.url):
                label_selector = resources.get_driver_node_selector()
                pool = pool.resize_for_driver_node()
            create_actor = partial(StageActor, config, pool, pool_index, writer)
            dataset.add_pool(pool, create_actor, label_selector)
        return dataset

    def _collect_results(self, dataset: BatchDataset, result: RoundResult) -> bool:
        """Add completed batches to `result`. Return False if cluster growth ended the round."""
        initial_device_count = self._count_devices()
        last_check_time = time.monotonic()
        with closing(dataset.iter_results()) as batch_results:
            for batch_index, batch in batch_results:
                result.completed_batches[batch_index] = batch
                is_check_due = time.monotonic() - last_check_time > _GROWTH_CHECK_INTERVAL_SECONDS
                if is_check_due and not self._max_workers:
                    last_check_time = time.monotonic()
                    if self._count_devices() >= _REPLAN_GROWTH_FACTOR * initial_device_count:
                        logger.info("The cluster has grown; restarting the actor pools")
                        return False
        return True

    def _count_devices(self) -> int:
        """Return the GPUs, or else the CPUs, that the job can use once the cluster scales up."""
        if self._hardware.use_gpu:
            return max(1, resources.get_requested_gpu_count(self._max_gpus))
        return max(1, resources.get_max_count("CPU"))
