"""The step count of a training, the learning rate of each step, and when to validate."""

import math
from dataclasses import dataclass
from typing import Self

from pga.config.training import LearningRateDecay, TrainingConfig
from pga.core.json_types import JsonObject

_DEFAULT_VALIDATION_COUNT = 12
_MAX_DEFAULT_VALIDATION_INTERVAL_STEPS = 2000


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A `TrainingConfig` resolved for a number of examples. Steps are numbered from 1."""

    step_count: int
    batch_size: int
    micro_batch_size: int
    batches_per_length_group: int
    learning_rate: float
    warmup_steps: float
    decay: LearningRateDecay
    weight_decay: float
    max_grad_norm: float
    validation_interval: int

    @classmethod
    def from_config(cls, config: TrainingConfig, example_count: int) -> Self:
        step_count = config.steps or math.ceil(config.epochs * example_count / config.batch_size)
        step_count = max(step_count, config.min_steps or 0)

        warmup_steps = config.warmup_ratio * step_count
        if config.warmup_steps is not None:
            warmup_steps = min(config.warmup_steps, warmup_steps)

        default_interval = min(
            math.ceil(step_count / _DEFAULT_VALIDATION_COUNT),
            _MAX_DEFAULT_VALIDATION_INTERVAL_STEPS,
        )
        return cls(
            step_count=step_count,
            batch_size=config.batch_size,
            micro_batch_size=config.micro_batch_size,
            batches_per_length_group=config.batches_per_length_group,
            learning_rate=config.learning_rate,
            warmup_steps=warmup_steps,
            decay=config.decay,
            weight_decay=config.weight_decay,
            max_grad_norm=config.max_grad_norm,
            validation_interval=config.validation_interval or default_interval,
        )

    def get_learning_rate(self, step: int) -> float:
        warmup_factor = step / (self.warmup_steps + 1)
        if self.decay == "linear":
            decay_steps = max(self.step_count - self.warmup_steps, 1)
            decay_factor = (self.step_count - step + 1) / decay_steps
        else:
            decay_factor = warmup_factor**-0.5
        return self.learning_rate * min(warmup_factor, decay_factor, 1)

    def should_validate(self, step: int) -> bool:
        return step % self.validation_interval == 0 or step == self.step_count

    def to_json(self) -> JsonObject:
        """Return the schedule as `training.json` stores it."""
        return {
            "steps": self.step_count,
            "batch_size": self.batch_size,
            "slice_size": self.micro_batch_size,
            "sorted_batches": self.batches_per_length_group,
            "learning_rate": self.learning_rate,
            "warm_up_steps": self.warmup_steps,
            "decay": self.decay,
            "weight_decay": self.weight_decay,
            "clipping": self.max_grad_norm,
            "validate_every": self.validation_interval,
        }
