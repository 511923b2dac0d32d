"""The interface between the trainer and the model that it trains."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import nn

from pga.config.training import TrainingConfig
from pga.core.document import Document
from pga.core.json_types import JsonObject
from pga.hub.model_ref import ModelRef
from pga.models.registry import ModelRegistry
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.training.dataset import ExampleDataset
from pga.training.state_dict import StateDict

# One example as it is cached. The keys are stored.
Features = dict[str, np.ndarray]


class Task(ABC):
    """Defines a part's examples, loss and validation. It holds no weights, so it can be pickled."""

    part: ClassVar[str]  # stored in `settings.json`
    # Whether its targets, an oracle plan or a ranking, come from ROUGE against the reference.
    uses_rouge_targets: ClassVar[bool] = False
    requires_edus: ClassVar[bool] = False

    def __init__(
        self,
        config: TrainingConfig,
        precision: str,
        corpus: MaterializedCorpus | None = None,
        base_model: str | ModelRef | None = None,
    ) -> None:
        """Subclasses resolve the fields of `config` that default to the model's or the corpus's.

        `base_model` takes precedence over `config.model`.
        """
        self.config = config
        self.precision = precision
        self.models = ModelRegistry(precision)
        self.model = self.models.get_model("model", base_model or config.model)

    def get_example_config(self) -> JsonObject:
        """Return the settings that determine the examples. They identify the example cache."""
        return {}

    def get_feature_models(self) -> tuple[Seq2SeqModel, ...]:
        """Return the models that `build_features` runs."""
        return ()

    @abstractmethod
    def build_features(self, document: Document, cache: BatchCache) -> Features:
        """Return the document's example, or mark the document as failed if it is unusable."""

    @abstractmethod
    def build_network(self) -> nn.Module:
        """Return a module that takes a list of examples and returns the sum of their losses."""

    def get_loss_denominator(self, batch: ExampleDataset) -> float:
        """Return what the summed loss of a global batch is divided by."""
        return len(batch)

    @abstractmethod
    def save_model(self, network: Any, weights: StateDict, directory: Path) -> None:
        """Write a model that `pga generate` loads. `network`'s own weights may be sharded."""

    @abstractmethod
    def evaluate_model(self, directory: Path, dataset: ExampleDataset) -> list[list[float]]:
        """Load the saved model, and return its metrics for each example."""

    @abstractmethod
    def aggregate_metrics(self, example_metrics: np.ndarray) -> dict[str, float]:
        """Reduce [examples, metrics] to scores. The best model has the highest first score."""
