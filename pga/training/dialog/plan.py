"""The plan of `pga dialog train`: one model for each perspective."""

from collections.abc import Iterator, Mapping

from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.core.document import PERSPECTIVES
from pga.core.errors import ErrorCode, PgaError
from pga.core.hashing import hash_values
from pga.core.json_types import JsonObject
from pga.core.progress import Reporter
from pga.recipes.dialog import DIALOG_MODEL_KIND
from pga.runs.training_output import TrainingOutput
from pga.stages.dialog.heuristics import Heuristic
from pga.training.dialog.phase import TrainingPhase
from pga.training.dialog.phase_factory import PhaseFactory
from pga.training.dialog.splits import DialogSplits
from pga.training.launcher import WorkerRequest, Workload
from pga.training.run_training import TrainingPlan
from pga.training.spec import TrainingSpec


class DialogTrainingPlan(TrainingPlan[JsonObject]):
    """Inter-trains each perspective that has a heuristic, and fine-tunes if there are labels.

    Its result is the content of `training.json`, which has each perspective's record.
    """

    output: TrainingOutput

    def __init__(
        self,
        *,
        output_url: str,
        splits: DialogSplits,
        phase_factory: PhaseFactory,
        heuristics: Mapping[str, Heuristic | None],
        seed: int,
    ) -> None:
        self.output = TrainingOutput(output_url)
        self._phase_factory = phase_factory
        self._final_phases = {
            perspective: self._build_final_phase(perspective, splits, heuristics[perspective], seed)
            for perspective in PERSPECTIVES
        }
        # Generation removes the labels of these dialogs, so that they are never scored.
        self._train_digests = sorted(hash_values(dialog.turns) for dialog in splits.train)
        # Built here, so that the plan can be pickled to the worker without `splits`.
        self._config = {
            "kind": DIALOG_MODEL_KIND,
            "recipe_version": RECIPE_VERSIONS["dialog_training"],
            "heuristics": {
                perspective: heuristic.name if heuristic else None
                for perspective, heuristic in heuristics.items()
            },
            "seed": seed,
            **phase_factory.to_json(),
            "input": splits.to_json(),
        }

    def _build_final_phase(
        self, perspective: str, splits: DialogSplits, heuristic: Heuristic | None, seed: int
    ) -> TrainingPhase:
        model_url = f"{self.output.url}/{perspective}"
        phase = None
        if heuristic:
            phase = self._phase_factory.build_inter_training(
                url=f"{model_url}-weak" if splits.train else model_url,
                perspective=perspective,
                weak_pool=splits.weak_pool,
                heuristic=heuristic,
                seed=seed,
            )
        if splits.train:
            phase = self._phase_factory.build_fine_tuning(
                url=model_url,
                perspective=perspective,
                train_dialogs=splits.train,
                validation_dialogs=splits.validation,
                seed=seed,
                previous=phase,
            )
        if phase is None:
            raise PgaError(
                f"The {perspective}'s model has neither labels nor a heuristic. Add one of them.",
                ErrorCode.INVALID_SETTING,
            )
        return phase

    def get_config(self) -> JsonObject:
        return self._config

    def _get_pending_phases(self) -> list[TrainingPhase]:
        return [
            phase
            for final_phase in self._final_phases.values()
            for phase in final_phase.get_pending_phases()
        ]

    def is_finished(self) -> bool:
        return not self._get_pending_phases()

    def get_worker_request(self) -> WorkerRequest:
        return self._phase_factory.build_worker_request(self.output.url)

    def prepare_workload(self, reporter: Reporter) -> Workload:
        return Workload(
            iter_specs=self._iter_specs,
            step_count=sum(phase.step_count for phase in self._get_pending_phases()),
            model_refs=[self._phase_factory.base_model],
        )

    def _iter_specs(self) -> Iterator[TrainingSpec]:
        for final_phase in self._final_phases.values():
            yield from final_phase.iter_specs()

    def finish(self) -> JsonObject:
        record: JsonObject = {}
        for perspective, phase in self._final_phases.items():
            record[perspective] = TrainingOutput(phase.url).read_record()
            phase.delete_examples()
            if phase.previous:
                TrainingOutput(phase.previous.url).delete()
        record["learned"] = self._train_digests
        return self.output.mark_finished(record)
