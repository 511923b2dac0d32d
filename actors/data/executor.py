"""Runs a job on Ray Data. The library finds this executor through an entry point."""

from contextlib import ExitStack
from functools import partial

from actors.cluster import connection
from actors.cluster.hardware import WorkerHardware, probe_worker_hardware
from actors.cluster.resources import get_requested_gpu_count
from actors.cluster.shared_storage import check_output_is_shared
from actors.data.pool_sizing import ActorPoolSpec
from actors.data.retry_scheduler import RetryScheduler
from actors.data.round_runner import RayRoundRunner
from actors.data.service_actor import start_service_actor
from pga.core.progress import ProgressCallback
from pga.execution.executor import Executor
from pga.execution.job import Job, PendingShards
from pga.pipeline.stage import StageContext


class RayExecutor(Executor):
    """Processes shards on actor pools, and survives the death of actors and nodes."""

    def __init__(
        self,
        *,
        max_gpus: int | None = None,
        retry_failed: bool = False,
        max_workers: int | None = None,
    ) -> None:
        """`max_workers` limits the GPUs, or the CPU model actors, to measure how a job scales."""
        super().__init__(max_gpus=max_gpus, retry_failed=retry_failed)
        self.max_workers = max_workers
        self.last_pools: list[ActorPoolSpec] = []  # those of the latest run's last round

    def run(self, job: Job, pending_shards: PendingShards, on_progress: ProgressCallback) -> None:
        with connection.connect(), ExitStack() as stack:
            check_output_is_shared(job.run.url)
            hardware = self._probe_hardware(job, pending_shards, on_progress)
            job.begin(hardware.precision)

            services = {}
            for spec in job.pipeline.get_services():
                service_context = self.create_service_context(job, spec)
                services[spec.name] = stack.enter_context(
                    start_service_actor(spec, service_context)
                )
            runner = RayRoundRunner(
                job,
                hardware=hardware,
                context=StageContext(services),
                on_progress=on_progress,
                max_gpus=self.max_gpus,
                max_workers=self.max_workers,
            )
            RetryScheduler(job, pending_shards, runner).run()
            self.last_pools = runner.pools

    def _probe_hardware(
        self, job: Job, pending_shards: PendingShards, on_progress: ProgressCallback
    ) -> WorkerHardware:
        completed_count = job.count_completed(pending_shards)
        return probe_worker_hardware(
            job.pipeline.models.precision,
            use_gpu=get_requested_gpu_count(self.max_gpus) > 0,
            on_status=partial(on_progress, completed_count, job.corpus.document_count),
        )
