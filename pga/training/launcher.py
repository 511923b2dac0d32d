"""The interface that starts training workers. `actors.train` implements it with Ray Train."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from pga.core.plugins import load_entry_point
from pga.core.progress import ProgressCallback
from pga.hub.model_ref import ModelRef
from pga.training.spec import TrainingSpec


@dataclass(frozen=True, kw_only=True)
class WorkerRequest:
    """What a job needs of its workers."""

    worker_count: int | None  # None requests one per GPU, up to `micro_batch_count`
    micro_batch_count: int  # per global batch; any further workers would be idle
    max_gpus: int | None
    shared_urls: Sequence[str]  # every worker must be able to read and write these


@dataclass(frozen=True, kw_only=True)
class WorkerPlacement:
    """The workers that the cluster can provide. With `use_gpu`, each has one GPU."""

    worker_count: int
    use_gpu: bool
    cpus_per_worker: float


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Trainings that one group of workers runs in turn, since a group takes 30 s to start."""

    # It is pickled, and called on the workers at the start of every attempt.
    iter_specs: Callable[[], Iterable[TrainingSpec]]
    step_count: int  # of all the trainings
    model_refs: Collection[ModelRef]  # the models that the workers load


class TrainingLauncher(ABC):
    @abstractmethod
    def connect(self) -> AbstractContextManager[None]:
        """Hold a connection to the cluster. The other methods are called inside this block."""

    @abstractmethod
    def resolve_placement(self, request: WorkerRequest) -> WorkerPlacement:
        """Raise `PgaError` if the cluster cannot satisfy `request`. No worker is started."""

    @abstractmethod
    def launch(
        self, workload: Workload, placement: WorkerPlacement, on_progress: ProgressCallback
    ) -> None:
        """Run `trainer.train_all` on a group of workers, and restart the group if one dies."""


def load_training_launcher() -> TrainingLauncher:
    launcher_class = load_entry_point("pga.training_launchers", "ray")
    return launcher_class()
