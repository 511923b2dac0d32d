"""Everything that the workers need to train one model."""

import math
from dataclasses import dataclass

import numpy as np

from pga.config.training import MemoryConfig
from pga.runs.training_output import TrainingOutput
from pga.training.schedule import Schedule
from pga.training.tasks.base import Task

_HELD_OUT_FRACTION = 0.05
# Fixed, so that trainings with different seeds validate on the same rows.
_HELD_OUT_SEED = 0


@dataclass(frozen=True, kw_only=True)
class TrainingSpec:
    """It holds no weights and no examples, so it is cheap to send to the workers."""

    task: Task
    cache_url: str  # a run of examples
    example_count: int  # the rows of `cache_url`
    validation_cache_url: str | None  # None holds out rows of `cache_url`
    output: TrainingOutput
    memory_config: MemoryConfig
    seed: int
    status_prefix: str = ""  # starts each status text, to tell the trainings of one job apart

    @property
    def train_example_count(self) -> int:
        if self.validation_cache_url:
            return self.example_count
        held_out_count = min(
            math.ceil(_HELD_OUT_FRACTION * self.example_count), self.task.config.validation_size
        )
        return self.example_count - held_out_count

    @property
    def schedule(self) -> Schedule:
        return Schedule.from_config(self.task.config, self.train_example_count)

    def split_row_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the training and held-out rows. They are drawn, since a corpus may be sorted."""
        row_indices = np.arange(self.example_count)
        np.random.default_rng(_HELD_OUT_SEED).shuffle(row_indices)
        train_indices = row_indices[: self.train_example_count]
        held_out_indices = row_indices[self.train_example_count :]
        return np.sort(train_indices), np.sort(held_out_indices)
