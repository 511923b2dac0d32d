"""Fine-tuning the abstractor of Adams et al. (2023), which follows markers around a plan's EDUs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pga.config.training import AbstractorConfig, TrainingConfig
from pga.core.document import Document, Plan
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.hub.model_ref import ModelRef
from pga.models.head import Example
from pga.models.registry import ModelRegistry
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.stage import Stage
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.stages.abstractor import MarkedAbstractor
from pga.text.edus import insert_markers
from pga.text.oracle import compute_adherence, derive_plans
from pga.training.packed import count_labels
from pga.training.tasks.base import Features
from pga.training.tasks.fine_tuning import FineTuningNetwork
from pga.training.tasks.planner import build_plan_targets
from pga.training.tasks.summarizer import SummarizerTask, compute_likelihood_loss


def compute_unlikelihood_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the sum of -log(1 - p), from the other tokens' mass so that it is exact near p = 1."""
    other_logits = logits.scatter(1, labels[:, None], -torch.inf)
    return (logits.logsumexp(1) - other_logits.logsumexp(1)).sum()


def draw_random_plan(edu_count: int, oracle: Sequence[int]) -> list[int]:
    """Draw as many EDUs outside `oracle` as it has, or all of them if there are fewer."""
    other_edus = [edu for edu in torch.randperm(edu_count).tolist() if edu not in oracle]
    return sorted(other_edus[: len(oracle)])


class _PlannedExample(NamedTuple):
    example: Example
    plan: list[int]  # the EDUs to mark in its source


class _LossTerm(NamedTuple):
    weight: float
    compute_loss: Callable[[Tensor, Tensor], Tensor]  # takes logits and labels
    inputs: list[_PlannedExample]


class AbstractorNetwork(FineTuningNetwork):
    """Each loss term marks the source differently. All terms share one forward pass."""

    def __init__(self, model: Seq2SeqModel, config: AbstractorConfig) -> None:
        super().__init__(model, use_markers=True)
        self._config = config

    def forward(self, examples: Sequence[Example]) -> Tensor:
        terms = self._build_loss_terms(examples)
        inputs = [planned_example for term in terms for planned_example in term.inputs]
        logits, labels = self.packed_model.compute_logits(
            sources=[self._build_marked_source(example, plan) for example, plan in inputs],
            targets_by_source=[[example["target"]] for example, _ in inputs],
        )
        label_counts = [
            count_labels([example["target"] for example, _ in term.inputs]) for term in terms
        ]
        losses = [
            term.weight * term.compute_loss(term_logits, term_labels)
            for term, term_logits, term_labels in zip(
                terms, logits.split(label_counts), labels.split(label_counts), strict=True
            )
        ]
        return torch.stack(losses).sum()

    def _build_loss_terms(self, examples: Sequence[Example]) -> list[_LossTerm]:
        """Return the terms whose weight is not 0."""
        oracle_inputs = []
        random_plan_inputs = []
        unmarked_inputs = []
        for example in examples:
            oracle = example["plan"].tolist()
            random_plan = draw_random_plan(len(example["ranges"]) - 1, oracle)
            oracle_inputs.append(_PlannedExample(example, oracle))
            if random_plan:
                random_plan_inputs.append(_PlannedExample(example, random_plan))
            unmarked_inputs.append(_PlannedExample(example, []))

        config = self._config
        assert config.unlikelihood_weight is not None  # `AbstractorTask` resolves it.
        likelihood_loss = partial(compute_likelihood_loss, label_smoothing=config.label_smoothing)
        terms = [
            _LossTerm(config.plan_weight, likelihood_loss, oracle_inputs),
            _LossTerm(config.unlikelihood_weight, compute_unlikelihood_loss, random_plan_inputs),
            _LossTerm(config.plain_weight, likelihood_loss, unmarked_inputs),
        ]
        return [term for term in terms if term.weight]

    def _build_marked_source(self, example: Example, plan: list[int]) -> list[int]:
        assert self.tokenizer.marker_ids
        marked_ids = insert_markers(
            example["ids"].tolist(), example["ranges"].tolist(), plan, self.tokenizer.marker_ids
        )
        return self.tokenizer.add_special_tokens(marked_ids)


class AbstractorTask(SummarizerTask):
    part = "abstractor"
    uses_rouge_targets = True
    requires_edus = True
    uses_markers = True
    config: AbstractorConfig

    def __init__(
        self,
        config: TrainingConfig,
        precision: str,
        corpus: MaterializedCorpus | None = None,
        base_model: str | ModelRef | None = None,
    ) -> None:
        super().__init__(config, precision, corpus, base_model)
        if self.config.unlikelihood_weight is None:
            self.config = replace(self.config, unlikelihood_weight=self.config.plan_weight)
        if self.config.null_plan and not self.config.plain_weight:
            raise PgaError(
                "The null plan needs the loss term without a plan. Raise `plain_weight` above 0.",
                ErrorCode.INVALID_SETTING,
            )

    def build_targets(self, document: Document) -> Features:
        return super().build_targets(document) | {"plan": build_plan_targets(document)["plan"]}

    def build_network(self) -> FineTuningNetwork:
        return AbstractorNetwork(self.model, self.config)

    def get_pga_config(self) -> JsonObject:
        return super().get_pga_config() | {"null_plan": self.config.null_plan}

    def build_validation_stage(self, models: ModelRegistry, model_path: str) -> Stage:
        return MarkedAbstractor(models.get_model("abstractor", model_path), self.generation_params)

    def prepare_validation_document(self, document: Document) -> None:
        document.plans = [Plan(document.oracle, score=0.0)]
        document.candidates = []

    def compute_document_metrics(self, document: Document) -> list[float]:
        [derived_plan] = derive_plans(document.edu_texts(), [document.summary or ""])
        adherence = compute_adherence(document.oracle, derived_plan)
        return [*super().compute_document_metrics(document), 100 * adherence.f1]

    def aggregate_metrics(self, example_metrics: np.ndarray) -> dict[str, float]:
        mean_adherence = float(example_metrics[:, -1].mean())
        return super().aggregate_metrics(example_metrics) | {"adherence": mean_adherence}
