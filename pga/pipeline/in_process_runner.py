"""Runs a pipeline on documents in memory, without writing a run."""

from collections.abc import Sequence

from pga.core.document import Document
from pga.kernels.device import get_default_device, resolve_precision
from pga.pipeline.fault_isolation import FaultIsolator
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.service import ServiceContext
from pga.pipeline.stage import Stage, StageContext


class InProcessRunner:
    """Models and services start at the first call, and stay loaded for later ones."""

    def __init__(self, pipeline: Pipeline, *, abort_on_repeated_failures: bool = False) -> None:
        self.pipeline = pipeline
        self._abort_on_repeated_failures = abort_on_repeated_failures
        self._is_set_up = False

    def run(
        self, documents: Sequence[Document], stage_types: tuple[type[Stage], ...] = (Stage,)
    ) -> None:
        """Process `documents` in place with the stages that are instances of `stage_types`."""
        device = get_default_device()
        models = self.pipeline.models
        models.set_precision(resolve_precision(models.precision, device))
        if not self._is_set_up:
            self._set_up_stages()

        isolator = FaultIsolator(
            [stage for stage in self.pipeline.stages if isinstance(stage, stage_types)],
            self.pipeline.get_batch_size(device.type),
            abort_on_repeated_failures=self._abort_on_repeated_failures,
        )
        try:
            isolator.run(documents)
        except BaseException:
            # A service may have stopped permanently, so the next call starts new ones.
            self._is_set_up = False
            raise

    def _set_up_stages(self) -> None:
        services = {
            spec.name: spec.start(ServiceContext(spec.read_secrets()))
            for spec in self.pipeline.get_services()
        }
        for stage in self.pipeline.stages:
            stage.setup(StageContext(services))
        self._is_set_up = True
