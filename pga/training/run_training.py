"""The one entry point of training, for articles, dialogs and the few-shot experiment."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from pga.core.json_types import JsonObject
from pga.core.progress import Reporter
from pga.runs.run import Run
from pga.training.launcher import WorkerRequest, Workload, load_training_launcher

Result = TypeVar("Result")


class TrainingPlan(ABC, Generic[Result]):
    """One or more trainings that fill `output`. `run_training` calls the methods in this order."""

    output: Run

    @abstractmethod
    def get_config(self) -> JsonObject:
        """Return everything that determines the result, as `settings.json` stores it."""

    @abstractmethod
    def is_finished(self) -> bool:
        """Return True if nothing is left for the workers to do."""

    @abstractmethod
    def get_worker_request(self) -> WorkerRequest: ...

    @abstractmethod
    def prepare_workload(self, reporter: Reporter) -> Workload:
        """Called with the cluster connected, and before anything is written to `output`."""

    @abstractmethod
    def finish(self) -> Result:
        """Delete the intermediate files. It is also called if the plan was already finished."""


def run_training(plan: TrainingPlan[Result], reporter: Reporter) -> Result:
    """Start or resume `plan`. A finished plan returns its result without starting a cluster."""
    config = plan.get_config()
    plan.output.check_compatible(config)
    if plan.is_finished():
        return plan.finish()
    plan.output.store.check_writable()

    launcher = load_training_launcher()
    with reporter.capture_output(), launcher.connect():
        placement = launcher.resolve_placement(plan.get_worker_request())
        workload = plan.prepare_workload(reporter)
        plan.output.begin(config)
        if reporter.log_path:
            reporter.notify(f"The log is in {reporter.log_path}")
        with reporter.track_progress("Training", "steps") as on_progress:
            launcher.launch(workload, placement, on_progress)
    return plan.finish()
