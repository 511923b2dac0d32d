"""Fine-tuning a summarizer with label-smoothed cross-entropy, without plans."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from pga.config.training import SummarizerConfig, TrainingConfig
from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.hub.model_ref import ModelRef
from pga.models.generation_params import NO_REPEAT_NGRAM_SIZE, GenerationParams
from pga.models.head import Example
from pga.models.registry import ModelRegistry
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.stage import Stage
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.stages.baseline import Baseline
from pga.training.dataset import ExampleDataset
from pga.training.packed import count_labels
from pga.training.tasks.base import Features
from pga.training.tasks.fine_tuning import FineTuningNetwork, FineTuningTask

# The default summary lengths are percentiles of the lengths of the first references.
_LENGTH_SAMPLE_SIZE = 1000
_MIN_LENGTH_PERCENTILE = 10
_MAX_LENGTH_PERCENTILE = 99
_MAX_LENGTH_FACTOR = 1.25


def compute_likelihood_loss(logits: Tensor, labels: Tensor, label_smoothing: float) -> Tensor:
    return F.cross_entropy(logits, labels, reduction="sum", label_smoothing=label_smoothing)


class SummarizerNetwork(FineTuningNetwork):
    def __init__(self, model: Seq2SeqModel, config: SummarizerConfig) -> None:
        super().__init__(model, use_markers=False)
        self._label_smoothing = config.label_smoothing

    def forward(self, examples: Sequence[Example]) -> Tensor:
        logits, labels = self.packed_model.compute_logits(
            sources=[self.build_unmarked_source(example) for example in examples],
            targets_by_source=[[example["target"]] for example in examples],
        )
        return compute_likelihood_loss(logits, labels, self._label_smoothing)


class SummarizerTask(FineTuningTask):
    part = "summarizer"
    config: SummarizerConfig

    def __init__(
        self,
        config: TrainingConfig,
        precision: str,
        corpus: MaterializedCorpus | None = None,
        base_model: str | ModelRef | None = None,
    ) -> None:
        super().__init__(config, precision, corpus, base_model)
        min_length, max_length = self._resolve_lengths(corpus)
        if not min_length <= max_length <= self.model.max_positions:
            raise PgaError(
                f"The summary lengths are {min_length} to {max_length}, and the model allows "
                f"{self.model.max_positions}. Change `min_length` or `max_length`.",
                ErrorCode.INVALID_SETTING,
            )
        self.config = replace(self.config, min_length=min_length, max_length=max_length)
        self.generation_params = GenerationParams(
            num_beams=self.config.beams,
            min_length=min_length,
            max_length=max_length,
            length_penalty=self.config.length_penalty,
            no_repeat_ngram_size=NO_REPEAT_NGRAM_SIZE,
        )

    def _resolve_lengths(self, corpus: MaterializedCorpus | None) -> tuple[int, int]:
        """Return `min_length` and `max_length`, deriving unset ones from the references."""
        min_length = self.config.min_length
        max_length = self.config.max_length
        if min_length is not None and max_length is not None:
            return min_length, max_length
        if corpus is None:
            raise ValueError("A corpus is required unless min_length and max_length are set")

        low_percentile, high_percentile = np.percentile(
            self._sample_reference_lengths(corpus), [_MIN_LENGTH_PERCENTILE, _MAX_LENGTH_PERCENTILE]
        )
        if max_length is None:
            max_length = max(int(_MAX_LENGTH_FACTOR * high_percentile), 2 * (min_length or 0))
            max_length = min(max_length, self.model.max_positions)
        if min_length is None:
            min_length = min(int(low_percentile), max_length // 2)
        return min_length, max_length

    def _sample_reference_lengths(self, corpus: MaterializedCorpus) -> list[int]:
        shard_ranges = corpus.get_shard_ranges(_LENGTH_SAMPLE_SIZE)
        documents = chain.from_iterable(map(corpus.read_documents, shard_ranges))
        valid_documents = (document for document in documents if not document.error)
        return [
            len(self.tokenize_reference(document))
            for document in islice(valid_documents, _LENGTH_SAMPLE_SIZE)
        ]

    def build_targets(self, document: Document) -> Features:
        return {"target": self.tokenize_reference(document)}

    def build_network(self) -> FineTuningNetwork:
        return SummarizerNetwork(self.model, self.config)

    def get_loss_denominator(self, batch: ExampleDataset) -> float:
        return count_labels([example["target"] for example in batch])

    def update_hf_configs(
        self, network: FineTuningNetwork, hf_config: Any, hf_generation_config: Any
    ) -> None:
        params = self.generation_params
        uses_beam_search = params.num_beams > 1
        hf_generation_config.update(
            num_beams=params.num_beams,
            min_length=params.min_length,
            max_length=params.max_length,
            no_repeat_ngram_size=params.no_repeat_ngram_size,
            forced_bos_token_id=next(iter(network.tokenizer.prefix_ids), None),
            # transformers does not save a greedy search's config if these two are set.
            length_penalty=params.length_penalty if uses_beam_search else None,
            early_stopping=True if uses_beam_search else None,
        )

    def build_validation_stage(self, models: ModelRegistry, model_path: str) -> Stage:
        return Baseline(
            model=models.get_model("abstractor", model_path),
            params=self.generation_params,
            num_sequences=self.generation_params.num_beams,
            seed=0,
            method="top-beam",
        )
