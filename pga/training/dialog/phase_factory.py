"""Builds the two kinds of `TrainingPhase` from the user's settings."""

from collections.abc import Sequence

from pga.config.training_settings import DialogTrainingSettings
from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.models.registry import ModelRegistry
from pga.stages.dialog.heuristics import Heuristic
from pga.training.dialog.examples import build_labelled_examples, build_weak_examples
from pga.training.dialog.phase import TrainingPhase
from pga.training.dialog.sampling import split_train_validation
from pga.training.launcher import WorkerRequest
from pga.training.tasks.fine_tuning import check_fine_tuning_precision

_INTER_TRAINING_VALIDATION_COUNT = 1
_FINE_TUNING_VALIDATION_COUNT = 2


class PhaseFactory:
    """Its constructor rejects a model or a precision that cannot be trained."""

    def __init__(self, settings: DialogTrainingSettings) -> None:
        check_fine_tuning_precision(settings.precision)
        self.precision = settings.precision
        # Resolved once, because the name could refer to another model on a worker's node.
        self.base_model = ModelRegistry(settings.precision).get_model("model", settings.model).ref
        self._inter_training_config = settings.build_inter_training_config()
        self._fine_tuning_config = settings.build_fine_tuning_config()
        self._max_gpus = settings.max_gpus

    def to_json(self) -> JsonObject:
        """Return the keys of `settings.json` that describe the phases."""
        return {
            "inter_training": self._inter_training_config.to_json(),
            "fine_tuning": self._fine_tuning_config.to_json(),
            "models": {"model": self.base_model.to_json()},
            # An object, because `Run.check_compatible` lets a plain "auto" match any precision.
            "precision": {"asked": self.precision},
        }

    def build_worker_request(self, output_url: str) -> WorkerRequest:
        """Every phase runs on one worker, because its batch is a single micro-batch."""
        return WorkerRequest(
            worker_count=1, micro_batch_count=1, max_gpus=self._max_gpus, shared_urls=[output_url]
        )

    def build_inter_training(
        self,
        *,
        url: str,
        perspective: str,
        weak_pool: Sequence[Document],
        heuristic: Heuristic,
        seed: int,
    ) -> TrainingPhase:
        examples = build_weak_examples(weak_pool, perspective, heuristic)
        if len(examples) < 2:
            raise PgaError(
                f"The {perspective}'s heuristic finds a label in {len(examples)} of "
                f"{len(weak_pool):,} dialogs. Add dialogs with `unlabeled`, or choose another "
                "heuristic.",
                ErrorCode.INVALID_INPUT,
            )
        train_examples, validation_examples = split_train_validation(examples, seed)
        return TrainingPhase(
            url=url,
            perspective=perspective,
            train_examples=train_examples,
            validation_examples=validation_examples,
            config=self._inter_training_config,
            base_model=self.base_model,
            precision=self.precision,
            seed=seed,
            validation_count=_INTER_TRAINING_VALIDATION_COUNT,
        )

    def build_fine_tuning(
        self,
        *,
        url: str,
        perspective: str | None,
        train_dialogs: Sequence[Document],
        validation_dialogs: Sequence[Document],
        seed: int,
        previous: TrainingPhase | None,
    ) -> TrainingPhase:
        train_examples = build_labelled_examples(train_dialogs, perspective)
        validation_examples = build_labelled_examples(
            validation_dialogs, perspective, max_per_dialog=1
        )
        if not train_examples or not validation_examples:
            purpose = "validate on" if train_examples else "train on"
            raise PgaError(
                f"There is no {perspective or 'full'} summary to {purpose}. Add more labels.",
                ErrorCode.INVALID_INPUT,
            )
        return TrainingPhase(
            url=url,
            perspective=perspective,
            train_examples=train_examples,
            validation_examples=validation_examples,
            config=self._fine_tuning_config,
            base_model=self.base_model,
            precision=self.precision,
            seed=seed,
            validation_count=_FINE_TUNING_VALIDATION_COUNT,
            previous=previous,
        )
