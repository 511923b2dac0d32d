"""One training of one dialog model: inter-training on weak labels, or fine-tuning."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pga.config.training import MemoryConfig, TrainingConfig
from pga.core.document import Document
from pga.hub.model_ref import ModelRef
from pga.pipeline.batch_cache import BatchCache
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.runs.run import Run
from pga.runs.training_output import TrainingOutput
from pga.training.dataset import CACHE_KIND
from pga.training.schedule import Schedule
from pga.training.spec import TrainingSpec
from pga.training.tasks.dialog import DialogTask


@dataclass(frozen=True, kw_only=True)
class TrainingPhase:
    """Trains the model at `url`, starting from the result of `previous` or from `base_model`."""

    url: str
    perspective: str | None  # None trains one model for the full summary
    train_examples: list[Document] = field(repr=False)
    validation_examples: list[Document] = field(repr=False)
    config: TrainingConfig
    base_model: ModelRef
    precision: str
    seed: int
    validation_count: int  # how many times the phase validates
    previous: "TrainingPhase | None" = None

    @property
    def step_count(self) -> int:
        return Schedule.from_config(self.config, len(self.train_examples)).step_count

    @property
    def _examples_url(self) -> str:
        return f"{self.url}/examples"

    def get_pending_phases(self) -> list["TrainingPhase"]:
        """Return the phases that must still run to produce this model, in order."""
        if TrainingOutput(self.url).is_finished():
            return []
        if self.previous is None:
            return [self]
        return [*self.previous.get_pending_phases(), self]

    def iter_specs(self) -> Iterator[TrainingSpec]:
        """The caller must finish each training before it requests the next."""
        for phase in self.get_pending_phases():
            yield phase._prepare_spec()
            phase.delete_examples()

    def delete_examples(self) -> None:
        """They hold the user's dialogs, which must not be distributed with the model."""
        Run(self._examples_url).store.clear()

    def _prepare_spec(self) -> TrainingSpec:
        validation_interval = math.ceil(self.step_count / self.validation_count)
        with MaterializedCorpus.open_temporary("", self.train_examples) as corpus:
            task = DialogTask(
                config=replace(self.config, validation_interval=validation_interval),
                precision=self.precision,
                corpus=corpus,
                base_model=self.previous.url if self.previous else self.base_model,
                perspective=self.perspective,
            )
        cache_url = self._cache_examples(task, "train", self.train_examples)
        validation_cache_url = self._cache_examples(task, "validation", self.validation_examples)
        model_name = self.url.rpartition("/")[2]
        return TrainingSpec(
            task=task,
            cache_url=cache_url,
            example_count=len(self.train_examples),
            validation_cache_url=validation_cache_url,
            output=TrainingOutput(self.url),
            memory_config=MemoryConfig(use_bf16=self.precision != "fp32"),
            seed=self.seed,
            status_prefix=f"{model_name}: ",
        )

    def _cache_examples(self, task: DialogTask, split: str, examples: list[Document]) -> str:
        """Write the features of `examples` as a run, and return its URL."""
        # A dialog has one example for each of its labels, and a run's ids must be unique.
        documents = [
            replace(example, id=f"{example.id} ({index})") for index, example in enumerate(examples)
        ]
        for document in documents:
            document.features = task.build_features(document, BatchCache())
        run = Run(f"{self._examples_url}/{split}")
        run.write_shard(0, documents, CACHE_KIND, stage_seconds={})
        return run.url
