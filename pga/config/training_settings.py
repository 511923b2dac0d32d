"""What the user asks of `pga train`, `pga dialog train` and `pga dialog experiment`."""

from dataclasses import dataclass, field

from pga.config.settings import Precision
from pga.config.training import (
    DIALOG,
    FROZEN_PLANNER,
    WEAK_DIALOG,
    MemoryConfig,
    Part,
    PresetName,
    TrainingConfig,
    TrainingOverrides,
)
from pga.config.training_presets import (
    DEFAULT_DIALOG_MODEL,
    TRAINING_PRESETS,
    build_training_config,
    is_head,
)
from pga.core.errors import ErrorCode, PgaError

# The number of weakly labelled dialogs in Sznajder et al. (2022).
DEFAULT_WEAK_SIZE = 22_000


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """The settings of one training on articles."""

    part: Part
    frozen: bool = False
    preset: PresetName | None = None
    overrides: TrainingOverrides = field(default_factory=TrainingOverrides)
    validation: str | None = None  # an input location; None holds out training rows
    validation_split: str | None = None
    segmenter: str | None = None
    precision: Precision = "auto"
    seed: int = 0

    # These may change when a training is resumed.
    worker_count: int | None = None
    max_gpus: int | None = None
    zero_stage: int = 1
    activation_checkpointing: bool = False

    def __post_init__(self) -> None:
        if self.frozen and self.part != "planner":
            raise PgaError(
                f"`frozen` does not apply to the {self.part}.", ErrorCode.INVALID_SETTING
            )
        if self.segmenter and self.part not in ("planner", "abstractor"):
            raise PgaError(
                f"`segmenter` does not apply to the {self.part}.", ErrorCode.INVALID_SETTING
            )
        if is_head(self.task_name) and (self.zero_stage == 3 or self.activation_checkpointing):
            raise PgaError(
                f"The {self.task_name} is too small for ZeRO-3 or activation checkpointing.",
                ErrorCode.INVALID_SETTING,
            )

    @property
    def task_name(self) -> str:
        return FROZEN_PLANNER if self.frozen else self.part

    def build_config(self, dataset: str | None) -> TrainingConfig:
        """Without an explicit `preset`, fine-tuning uses the preset of `dataset`, if it has one."""
        preset: str | None = self.preset
        if not preset and dataset in TRAINING_PRESETS and not is_head(self.task_name):
            preset = dataset
        return build_training_config(self.task_name, preset, self.overrides)

    def build_memory_config(self) -> MemoryConfig:
        return MemoryConfig(
            zero_stage=self.zero_stage,
            use_bf16=self.precision != "fp32" and not is_head(self.task_name),
            activation_checkpointing=self.activation_checkpointing,
        )


@dataclass(frozen=True, kw_only=True)
class DialogTrainingSettings:
    """The settings that dialog training and the few-shot experiment share."""

    unlabeled: str | None = None  # an input location with more dialogs for weak labels
    unlabeled_only: bool = False  # True if there is no other input, so nothing is fine-tuned
    validation: str | None = None  # an input location; None holds out labelled dialogs
    model: str = DEFAULT_DIALOG_MODEL
    weak_size: int = DEFAULT_WEAK_SIZE
    weak_epochs: int | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    precision: Precision = "auto"
    max_gpus: int | None = None

    def build_inter_training_config(self) -> TrainingConfig:
        return self._build_config(WEAK_DIALOG, self.weak_epochs)

    def build_fine_tuning_config(self) -> TrainingConfig:
        return self._build_config(DIALOG, self.epochs)

    def _build_config(self, part: str, epochs: int | None) -> TrainingConfig:
        overrides = TrainingOverrides(
            model=self.model, epochs=epochs, learning_rate=self.learning_rate
        )
        return build_training_config(part, overrides=overrides)
