"""Scores the current weights on the validation examples, and keeps the best model."""

import gc
import logging
import math
import tempfile
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from pga.core.json_types import JsonObject
from pga.training.dataset import ExampleDataset
from pga.training.distributed import all_gather_values
from pga.training.spec import TrainingSpec
from pga.training.state_dict import StateDict

logger = logging.getLogger(__name__)


def get_primary_score(scores: dict[str, float]) -> tuple[str, float]:
    """Return the name and the value of the first score, which selects the best model."""
    return next(iter(scores.items()))


class Validator:
    """Each rank evaluates its shard of `dataset`, and rank 0 saves the model if it is the best."""

    def __init__(self, spec: TrainingSpec, dataset: ExampleDataset) -> None:
        self._spec = spec
        self._rank = dist.get_rank()
        self._rank_dataset = dataset[self._rank :: dist.get_world_size()]

    def validate(self, step: int, network: nn.Module, weights: StateDict) -> dict[str, float]:
        """The model is saved and reloaded for inference, so the scores are those that users get."""
        task = self._spec.task
        with tempfile.TemporaryDirectory() as temp_directory:
            model_directory = Path(temp_directory)
            task.save_model(network, weights, model_directory)
            torch.cuda.empty_cache()  # The inference engine sizes its KV cache from free memory.
            rank_metrics = task.evaluate_model(model_directory, self._rank_dataset)
            gc.collect()
            metrics = np.array(list(chain.from_iterable(all_gather_values(rank_metrics))))
            scores = task.aggregate_metrics(metrics)

            if self._rank == 0:
                logger.info("Validation at step %d: %s", step, scores)
                _, score = get_primary_score(scores)
                if score >= self._read_best_score():
                    record = self._build_record(step, scores)
                    self._spec.output.save_best_model(model_directory, record)
        return scores

    def _read_best_score(self) -> float:
        record = self._spec.output.read_record()
        if not record:
            return -math.inf
        _, best_score = get_primary_score(record["validation"])
        return best_score

    def _build_record(self, step: int, scores: dict[str, float]) -> JsonObject:
        """Return the content of `training.json`."""
        return {
            "examples": self._spec.train_example_count,
            **self._spec.schedule.to_json(),
            "best_step": step,
            "validation": scores,
        }
