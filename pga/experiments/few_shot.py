"""Trains and runs every method, at each number of labels, for each seed."""

import logging
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from pga.config.experiment import PREFIX_SUFFIX, ExperimentGrid
from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.config.settings import DialogSettings
from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.core.progress import Reporter
from pga.experiments.point import RUNS_DIRECTORY, ExperimentPoint, list_points
from pga.hub.model_ref import ModelRef
from pga.pipeline.in_process_runner import InProcessRunner
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.run_stages import run_stages
from pga.recipes.dialog import build_heuristic_pipeline, build_model_pipeline
from pga.runs.run import Run
from pga.runs.training_output import TrainingOutput
from pga.stages.dialog.heuristics import Heuristic
from pga.stages.dialog.indirect_speech import IndirectSpeech
from pga.training.dialog.phase import TrainingPhase
from pga.training.dialog.phase_factory import PhaseFactory
from pga.training.dialog.sampling import sample_dialogs, sample_one_label
from pga.training.dialog.splits import DialogSplits
from pga.training.launcher import WorkerRequest, Workload
from pga.training.run_training import TrainingPlan
from pga.training.spec import TrainingSpec

logger = logging.getLogger(__name__)

_EXPERIMENT_KIND = "dialog experiment"


class _PointGroup(NamedTuple):
    """Points that use the same models."""

    points: list[ExperimentPoint]
    # Each model's last phase by perspective, or None for the base model. Empty for heuristics.
    final_phases: dict[str | None, TrainingPhase | None]


class FewShotExperiment(TrainingPlan[None]):
    """Each point becomes a run of the test dialogs, and its fine-tuned models are then deleted."""

    def __init__(
        self,
        *,
        output_url: str,
        splits: DialogSplits,
        phase_factory: PhaseFactory,
        grid: ExperimentGrid,
    ) -> None:
        if not splits.test or not splits.train:
            missing_input = "`input`" if splits.test else "`test`, or in a test split"
            raise PgaError(
                f"The experiment needs labelled dialogs in {missing_input}.",
                ErrorCode.INVALID_INPUT,
            )
        self.output = Run(output_url)
        self.points = list_points(grid, max_label_count=len(splits.train))
        self._splits = splits
        self._phase_factory = phase_factory
        # By (perspective, heuristic name).
        self._inter_training_phases: dict[tuple[str, str], TrainingPhase] = {}

    def get_config(self) -> JsonObject:
        return {
            "kind": _EXPERIMENT_KIND,
            "recipe_version": RECIPE_VERSIONS["dialog_experiment"],
            **self._phase_factory.to_json(),
            "input": self._splits.to_json(),
        }

    def is_finished(self) -> bool:
        return not self._pending_groups

    def get_worker_request(self) -> WorkerRequest:
        return self._phase_factory.build_worker_request(self.output.url)

    def prepare_workload(self, reporter: Reporter) -> Workload:
        # By URL, so that a phase that several groups share is counted once.
        step_counts = {}
        for group in self._pending_groups:
            for final_phase in filter(None, group.final_phases.values()):
                for phase in final_phase.get_pending_phases():
                    step_counts[phase.url] = phase.step_count
        return Workload(
            iter_specs=self.iter_specs,
            step_count=sum(step_counts.values()),
            model_refs=[self._phase_factory.base_model],
        )

    def iter_specs(self) -> Iterator[TrainingSpec]:
        """Yield the trainings. Between them, the calling worker summarizes the test dialogs."""
        for group in self._pending_groups:
            # After a worker restart, some points of the pickled groups are already finished.
            points = [point for point in group.points if not self._is_point_finished(point)]
            if not points:
                continue
            for final_phase in filter(None, group.final_phases.values()):
                yield from final_phase.iter_specs()
            models = {
                perspective: phase.url if phase else self._phase_factory.base_model
                for perspective, phase in group.final_phases.items()
            }
            for point in points:
                self._run_point(point, models)
            self._delete_fine_tuned_models(points[0])

    def finish(self) -> None:
        """Delete the models that an interrupted job may have left."""
        for point in self.points:
            self._delete_fine_tuned_models(point)

    @cached_property
    def _pending_groups(self) -> list[_PointGroup]:
        points_by_training_point: dict[ExperimentPoint, list[ExperimentPoint]] = {}
        for point in self.points:
            if not self._is_point_finished(point):
                points_by_training_point.setdefault(point.get_training_point(), []).append(point)
        return [
            _PointGroup(points, self._build_final_phases(training_point))
            for training_point, points in points_by_training_point.items()
        ]

    def _build_final_phases(self, point: ExperimentPoint) -> dict[str | None, TrainingPhase | None]:
        if not point.method.is_trained:
            return {}
        sampled_dialogs = sample_dialogs(self._splits.train, point.label_count, point.seed)
        train_dialogs = sample_one_label(sampled_dialogs, point.seed)
        final_phases = {}
        for perspective, heuristic_name in point.method.heuristics.items():
            phase = None
            if perspective and heuristic_name:
                phase = self._get_inter_training_phase(perspective, heuristic_name)
            if point.label_count:
                phase = self._phase_factory.build_fine_tuning(
                    url=self._get_model_output(point, perspective).url,
                    perspective=perspective,
                    train_dialogs=train_dialogs,
                    validation_dialogs=self._splits.validation,
                    seed=point.seed,
                    previous=phase,
                )
            final_phases[perspective] = phase
        return final_phases

    def _get_inter_training_phase(self, perspective: str, heuristic_name: str) -> TrainingPhase:
        """One inter-trained model is shared by every label count and seed."""
        key = (perspective, heuristic_name)
        if key not in self._inter_training_phases:
            self._inter_training_phases[key] = self._phase_factory.build_inter_training(
                url=f"{self.output.url}/models/{perspective}-{heuristic_name}",
                perspective=perspective,
                weak_pool=self._splits.weak_pool,
                heuristic=Heuristic.from_name(heuristic_name),
                seed=0,
            )
        return self._inter_training_phases[key]

    def _get_model_output(self, point: ExperimentPoint, perspective: str | None) -> TrainingOutput:
        model_name = f"{point.get_training_point().name}-{perspective or 'full'}"
        return TrainingOutput(f"{self.output.url}/models/{model_name}")

    def _delete_fine_tuned_models(self, point: ExperimentPoint) -> None:
        if point.label_count:
            for perspective in point.method.heuristics:
                self._get_model_output(point, perspective).delete()

    def _get_run(self, point: ExperimentPoint) -> Run:
        return Run(f"{self.output.url}/{RUNS_DIRECTORY}/{point.name}")

    def _is_point_finished(self, point: ExperimentPoint) -> bool:
        return bool(self._get_run(point).read_manifest())

    def _run_point(
        self, point: ExperimentPoint, models: Mapping[str | None, str | ModelRef]
    ) -> None:
        """Summarize the test dialogs, and write them with and without the prefix."""
        logger.info("Summarizing the test dialogs for %s", point.name)
        settings = DialogSettings(
            method=point.method.decoding,
            prefix=False,
            precision=self._phase_factory.precision,
            seed=point.seed,
        )
        if point.method.is_trained:
            pipeline = build_model_pipeline(models, settings)
        else:
            heuristic_names = {
                perspective: name for perspective, name in point.method.heuristics.items() if name
            }
            pipeline = build_heuristic_pipeline(heuristic_names, settings)
        dialogs = deepcopy(self._splits.test)
        InProcessRunner(pipeline).run(dialogs)

        if None not in point.method.heuristics:  # A full summary has no speaker to name.
            prefixed_dialogs = deepcopy(dialogs)
            run_stages([IndirectSpeech()], prefixed_dialogs, batch_size=len(prefixed_dialogs))
            self._write_run(
                point._replace(method_name=point.method_name + PREFIX_SUFFIX),
                replace(pipeline, options=pipeline.options | {"prefix": True}),
                prefixed_dialogs,
            )
        # Written last, because this run's manifest marks the point as finished.
        self._write_run(point, pipeline, dialogs)

    def _write_run(
        self, point: ExperimentPoint, pipeline: Pipeline, dialogs: list[Document]
    ) -> None:
        run = self._get_run(point)
        run.store.clear()
        run.begin(pipeline.get_config() | {"experiment": point.to_json()})
        run.write_shard(0, dialogs, pipeline.kind, stage_seconds={})
        run.finish(len(dialogs))
