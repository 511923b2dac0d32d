"""The training loop that runs on each worker: optimizer steps, validation and checkpoints."""

import gc
import logging
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import torch
import torch.distributed as dist

from pga.kernels.device import supports_bf16
from pga.training.batch_sampler import BatchSampler
from pga.training.checkpoints import ADAM_MOMENTS, WEIGHTS, CheckpointManager
from pga.training.dataset import ExampleDataset
from pga.training.deepspeed_engine import DeepSpeedEngine
from pga.training.distributed import all_gather_values
from pga.training.spec import TrainingSpec
from pga.training.state_dict import StateDict
from pga.training.tensorboard_logger import TensorBoardLogger
from pga.training.validator import Validator, get_primary_score

logger = logging.getLogger(__name__)

_MAX_CHECKPOINT_INTERVAL_SECONDS = 15 * 60

# Called with (step, status text).
StepCallback = Callable[[int, str], object]


def train_all(
    specs: Iterable[TrainingSpec],
    device: torch.device,
    on_step: Callable[[str, int, str], object],
) -> None:
    """Run the unfinished trainings in order. `on_step` takes (output URL, step, status text).

    Only rank 0 iterates over `specs`, and it requests each one after the previous has finished,
    so a spec may depend on the model before it.
    """
    is_main_rank = dist.get_rank() == 0
    pending_specs = (spec for spec in specs if not spec.output.is_finished())
    while True:
        next_spec = next(pending_specs, None) if is_main_rank else None
        spec = all_gather_values(next_spec)[0]
        if spec is None:
            return
        trainer = Trainer(spec, device)
        trainer.train(partial(on_step, spec.output.url))
        trainer.engine.close()
        del trainer
        gc.collect()
        torch.cuda.empty_cache()
        if is_main_rank:
            spec.output.mark_finished()


class Trainer:
    """One rank of one training. Every rank trains and validates; only rank 0 writes the output."""

    def __init__(self, spec: TrainingSpec, device: torch.device) -> None:
        self._spec = spec
        self._schedule = spec.schedule
        self._device = device
        self._is_main_rank = dist.get_rank() == 0

        self._dataset, validation_dataset = _load_datasets(spec, device)
        self._sampler = BatchSampler(self._schedule, self._dataset.get_byte_lengths(), spec.seed)
        self._validator = Validator(spec, validation_dataset)
        self._checkpoint_manager = CheckpointManager(spec.output)

        use_bf16 = spec.memory_config.use_bf16 and all(all_gather_values(supports_bf16(device)))
        self.engine = DeepSpeedEngine(
            task=spec.task,
            schedule=self._schedule,
            memory_config=replace(spec.memory_config, use_bf16=use_bf16),
            seed=spec.seed,
            device=device,
        )

    def train(self, on_step: StepCallback) -> None:
        """Train from the latest checkpoint to the last step."""
        schedule = self._schedule
        first_step = self._restore_checkpoint(on_step) + 1
        tensorboard = TensorBoardLogger(self._spec.output.store, first_step)
        last_checkpoint_time = time.monotonic()
        validation_status = ""

        for step in range(first_step, schedule.step_count + 1):
            rank_loss = self.engine.train_step(step, self._get_batch(step))
            loss, is_checkpoint_due = self._synchronize_ranks(rank_loss, last_checkpoint_time)

            weights: StateDict = {}
            scores: dict[str, float] = {}
            should_validate = schedule.should_validate(step)
            should_checkpoint = should_validate or is_checkpoint_due
            if should_checkpoint:
                weights = self.engine.gather_state(WEIGHTS, step)
            if should_validate:
                scores = self._validator.validate(step, self.engine.network, weights)
                score_name, score = get_primary_score(scores)
                validation_status = f", {score_name} {score:.3f} at step {step:,}"

            if self._is_main_rank:
                training_scalars = {"loss": loss, "learning_rate": schedule.get_learning_rate(step)}
                tensorboard.log_scalars(step, "training", training_scalars)
                tensorboard.log_scalars(step, "validation", scores)
                on_step(step, f"{self._spec.status_prefix}loss {loss:.3f}{validation_status}")

            if should_checkpoint:
                tensorboard.flush()
                if step < schedule.step_count:
                    self._save_checkpoint(step, weights)
                del weights  # Free this copy of the model before the next step.
                last_checkpoint_time = time.monotonic()

    def _get_batch(self, step: int) -> ExampleDataset:
        return self._dataset[self._sampler.get_batch(step)]

    def _synchronize_ranks(
        self, rank_loss: float, last_checkpoint_time: float
    ) -> tuple[float, bool]:
        """Return the global loss, and whether any rank's clock calls for a checkpoint."""
        is_due = time.monotonic() - last_checkpoint_time > _MAX_CHECKPOINT_INTERVAL_SECONDS
        sums = torch.tensor([rank_loss, is_due]).to(self._device)
        dist.all_reduce(sums)
        loss, due_rank_count = sums.tolist()
        return loss, due_rank_count > 0

    def _restore_checkpoint(self, on_step: StepCallback) -> int:
        """Return the step that was restored, or 0 if there is no checkpoint."""
        step = self._checkpoint_manager.get_latest_step()
        if step:
            logger.info("Resuming %s from step %d", self._spec.output.url, step)
            on_step(step, "")
            read_state = partial(self._checkpoint_manager.load, step)
            self.engine.restore(step, read_state, self._get_batch(step))
        return step

    def _save_checkpoint(self, step: int, weights: StateDict) -> None:
        # A generator, so that each moment is gathered only when it is about to be written.
        moments = ((name, self.engine.gather_state(name, step)) for name in ADAM_MOMENTS)
        if self._is_main_rank:
            self._checkpoint_manager.save(step, chain([(WEIGHTS, weights)], moments))
        else:
            for _ in moments:  # Gathering is a collective operation.
                pass


def _load_datasets(
    spec: TrainingSpec, device: torch.device
) -> tuple[ExampleDataset, ExampleDataset]:
    """Return the training and the validation examples."""
    train_indices, held_out_indices = spec.split_row_indices()
    with tempfile.TemporaryDirectory() as temp_directory:
        dataset = ExampleDataset.from_run(spec.cache_url, Path(temp_directory, "train"), device)
        if spec.validation_cache_url:
            validation_dataset = ExampleDataset.from_run(
                spec.validation_cache_url, Path(temp_directory, "validation"), device
            )
        else:
            validation_dataset = dataset[held_out_indices]
    return dataset[train_indices], validation_dataset
