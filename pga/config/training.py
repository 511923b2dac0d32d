"""The typed configuration of each trainable part. `training_presets.py` has the values."""

from dataclasses import dataclass
from typing import Literal

from pga.config.presets import DEFAULT_MODEL
from pga.core.json_types import JsonObject

Part = Literal["segmenter", "planner", "abstractor", "reranker", "summarizer"]
PresetName = Literal["cnndm", "nyt", "xsum"]
LearningRateDecay = Literal["linear", "inverse-sqrt"]
RankBy = Literal["mean", "harmonic"]

# The parts that are not an argument of `pga train`. Their names are stored in `settings.json`.
FROZEN_PLANNER = "frozen planner"
DIALOG = "dialog"
WEAK_DIALOG = "weak dialog"


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The base model, the schedule and the optimizer, which every part has."""

    model: str = DEFAULT_MODEL

    epochs: int
    steps: int | None = None  # overrides `epochs`
    min_steps: int | None = None

    batch_size: int  # examples per optimizer step, over all workers
    micro_batch_size: int  # examples per forward pass on one worker
    # How many batches at a time are formed from examples of similar length. 1 disables grouping.
    batches_per_length_group: int

    learning_rate: float
    decay: LearningRateDecay = "linear"
    # Warm-up lasts for the smaller of `warmup_steps` and `warmup_ratio` of all steps.
    warmup_steps: int | None
    warmup_ratio: float
    weight_decay: float
    max_grad_norm: float  # 0 disables clipping

    validation_interval: int | None = None  # in steps; None derives it from the step count
    validation_size: int = 1000

    def to_json(self) -> JsonObject:
        """Return the keys of `settings.json`. `model` is stored separately, with its revision."""
        return {
            "steps": self.steps,
            "warm_up_steps": self.warmup_steps,
            "decay": self.decay,
            "validate_every": self.validation_interval,
            "validation_size": self.validation_size,
        }


@dataclass(frozen=True, kw_only=True)
class HeadConfig(TrainingConfig):
    """A small head on a frozen encoder: the segmenter or the frozen planner."""

    batches_per_length_group: int = 1
    warmup_steps: int | None = None
    warmup_ratio: float = 0.05
    max_grad_norm: float = 1.0

    def to_json(self) -> JsonObject:
        return super().to_json() | {
            "warm_up_share": self.warmup_ratio,
            "clipping": self.max_grad_norm,
            "sorted_batches": self.batches_per_length_group,
            "epochs": self.epochs,
            "batch_size": self.batch_size,
            "slice_size": self.micro_batch_size,
            "learning_rate": self.learning_rate,
            "weight_decay": self.weight_decay,
        }


@dataclass(frozen=True, kw_only=True)
class FineTuningConfig(TrainingConfig):
    """A part that updates the weights of a pretrained model."""

    epochs: int = 5
    batch_size: int = 16
    micro_batch_size: int = 2
    batches_per_length_group: int = 50
    learning_rate: float = 1e-5
    warmup_steps: int | None = 200
    warmup_ratio: float = 0.1
    weight_decay: float = 5e-5
    max_grad_norm: float = 0.1
    source_limit: int | None = None  # in tokens, with markers; None takes the model's limit

    def to_json(self) -> JsonObject:
        return super().to_json() | {
            "epochs": self.epochs,
            "batch_size": self.batch_size,
            "slice_size": self.micro_batch_size,
            "sorted_batches": self.batches_per_length_group,
            "learning_rate": self.learning_rate,
            "warm_up_share": self.warmup_ratio,
            "weight_decay": self.weight_decay,
            "clipping": self.max_grad_norm,
            "source_limit": self.source_limit,
        }


@dataclass(frozen=True, kw_only=True)
class PlannerConfig(FineTuningConfig):
    length_penalty: float = 1.0  # of the beam search over plans

    def to_json(self) -> JsonObject:
        return super().to_json() | {"length_penalty": self.length_penalty}


@dataclass(frozen=True, kw_only=True)
class SummarizerConfig(FineTuningConfig):
    label_smoothing: float = 0.1
    # The generation settings that are saved with the model.
    beams: int = 4
    min_length: int | None = None  # None derives it from the references
    max_length: int | None = None  # None derives it from the references
    length_penalty: float = 2.0

    def to_json(self) -> JsonObject:
        return super().to_json() | {
            "label_smoothing": self.label_smoothing,
            "beams": self.beams,
            "min_length": self.min_length,
            "max_length": self.max_length,
            "length_penalty": self.length_penalty,
        }


@dataclass(frozen=True, kw_only=True)
class AbstractorConfig(SummarizerConfig):
    plan_weight: float = 1.0  # the paper's lambda
    unlikelihood_weight: float | None = None  # None takes `plan_weight`
    plain_weight: float = 10.0  # the paper's beta
    null_plan: bool = False  # whether generation leaves each document's last plan empty

    def to_json(self) -> JsonObject:
        return super().to_json() | {
            "plan_weight": self.plan_weight,
            "unlikelihood_weight": self.unlikelihood_weight,
            "plain_weight": self.plain_weight,
            "null_plan": self.null_plan,
        }


@dataclass(frozen=True, kw_only=True)
class DialogConfig(SummarizerConfig):
    """One training phase of one perspective's model."""

    batches_per_length_group: int = 1
    learning_rate: float = 5e-5
    weight_decay: float = 0.01
    max_grad_norm: float = 1.0

    def to_json(self) -> JsonObject:
        if self.min_steps is None:
            return super().to_json()
        return super().to_json() | {"least_steps": self.min_steps}


@dataclass(frozen=True, kw_only=True)
class RerankerConfig(FineTuningConfig):
    micro_batch_size: int = 1
    learning_rate: float = 2e-5
    decay: LearningRateDecay = "inverse-sqrt"
    warmup_steps: int | None = 10_000
    weight_decay: float = 0.0
    max_grad_norm: float = 0.0

    ranking_weight: float = 10.0
    likelihood_weight: float = 0.0
    label_smoothing: float = 0.1
    margin: float = 0.001
    score_scale: float = 1.0
    rank_by: str = "mean"  # one of `RankBy`
    length_penalty: float | None = None  # None takes the model's, or its family's default

    def to_json(self) -> JsonObject:
        return super().to_json() | {
            "ranking_weight": self.ranking_weight,
            "likelihood_weight": self.likelihood_weight,
            "label_smoothing": self.label_smoothing,
            "margin": self.margin,
            "score_scale": self.score_scale,
            "rank_by": self.rank_by,
            "length_penalty": self.length_penalty,
        }


@dataclass(frozen=True, kw_only=True)
class TrainingOverrides:
    """Replaces the fields of the same name in a `TrainingConfig`. None leaves a field unchanged."""

    model: str | None = None

    steps: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    micro_batch_size: int | None = None
    learning_rate: float | None = None
    decay: LearningRateDecay | None = None
    warmup_steps: int | None = None
    weight_decay: float | None = None
    max_grad_norm: float | None = None
    validation_interval: int | None = None
    validation_size: int | None = None

    label_smoothing: float | None = None
    plan_weight: float | None = None
    unlikelihood_weight: float | None = None
    plain_weight: float | None = None
    ranking_weight: float | None = None
    likelihood_weight: float | None = None
    margin: float | None = None
    score_scale: float | None = None
    rank_by: str | None = None

    source_limit: int | None = None
    beams: int | None = None
    min_length: int | None = None
    max_length: int | None = None
    length_penalty: float | None = None
    null_plan: bool | None = None


@dataclass(frozen=True)
class MemoryConfig:
    """Trades speed for memory. These change the trained weights only by rounding."""

    zero_stage: int = 1
    # Takes effect only if every rank's device supports bf16; otherwise training runs in fp32.
    use_bf16: bool = False
    activation_checkpointing: bool = False
