"""The interface of the code that decides where a job's shards are processed."""

from abc import ABC, abstractmethod

from pga.core.progress import ProgressCallback
from pga.execution.job import Job, PendingShards
from pga.pipeline.service import ServiceContext, ServiceSpec


class Executor(ABC):
    """Runs `ShardProcessor`s, and the services that their stages call."""

    def __init__(self, *, max_gpus: int | None = None, retry_failed: bool = False) -> None:
        self.max_gpus = max_gpus
        self.retry_failed = retry_failed

    @abstractmethod
    def run(self, job: Job, pending_shards: PendingShards, on_progress: ProgressCallback) -> None:
        """Call `job.begin` with the workers' precision, and write every pending shard.

        `on_progress` counts documents. The caller writes the run's manifest.
        """

    def create_service_context(self, job: Job, spec: ServiceSpec) -> ServiceContext:
        """Call this on the driver, whose environment holds the secrets."""
        return ServiceContext(spec.read_secrets(), job.run.store, self.retry_failed)
