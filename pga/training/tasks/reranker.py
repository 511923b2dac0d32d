"""Training a re-ranker on a run's candidates, with the loss of BRIO (Liu et al. 2022)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pga.config.training import RerankerConfig, TrainingConfig
from pga.core.document import Document
from pga.core.errors import ErrorCode
from pga.core.json_types import JsonObject
from pga.hub.model_ref import ModelRef
from pga.metrics.rouge import compute_candidate_rouge, compute_ranking_scores
from pga.models.head import Example
from pga.models.registry import ModelRegistry
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.stage import Stage
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.stages.rerankers.likelihood import (
    LikelihoodReranker,
    get_length_penalty,
    tokenize_candidate,
)
from pga.training.packed import count_labels
from pga.training.tasks.base import Features
from pga.training.tasks.fine_tuning import FineTuningNetwork, FineTuningTask


def compute_ranking_loss(scores: Tensor, margin: float) -> Tensor:
    """Sum, over each difference in rank, the mean hinge loss of the pairs with that difference.

    `scores` is [candidates], ordered from the best candidate to the worst.
    """
    ranks = torch.arange(len(scores), device=scores.device)
    rank_gaps = ranks - ranks[:, None]  # [better, worse]
    hinge_losses = (scores - scores[:, None] + margin * rank_gaps).relu()
    pair_counts = len(scores) - rank_gaps
    return (hinge_losses / pair_counts).triu(1).sum()


class RerankerNetwork(FineTuningNetwork):
    def __init__(self, model: Seq2SeqModel, config: RerankerConfig) -> None:
        super().__init__(model, use_markers=False)
        self._config = config

    def forward(self, examples: Sequence[Example]) -> Tensor:
        sources = [self.build_unmarked_source(example) for example in examples]
        targets_by_source = [self._get_targets(example) for example in examples]
        logits, labels = self.packed_model.compute_logits(sources, targets_by_source)
        label_counts = [count_labels(targets) for targets in targets_by_source]
        losses = [
            self._compute_example_loss(example, example_logits, example_labels)
            for example, example_logits, example_labels in zip(
                examples, logits.split(label_counts), labels.split(label_counts), strict=True
            )
        ]
        return torch.stack(losses).sum()

    def _get_targets(self, example: Example) -> list[Tensor]:
        """Return the candidates, and then the reference if the likelihood term is used."""
        targets = list(example["candidates"].split(example["lengths"].tolist()))
        if self._config.likelihood_weight:
            targets.append(example["target"])
        return targets

    def _compute_example_loss(self, example: Example, logits: Tensor, labels: Tensor) -> Tensor:
        config = self._config
        assert config.length_penalty is not None  # `RerankerTask` resolves it.
        label_counts = example["lengths"] - 1  # [candidates]
        reference_start = int(label_counts.sum())

        token_losses = F.cross_entropy(
            logits[:reference_start], labels[:reference_start], reduction="none"
        )
        losses_by_candidate = token_losses.split(label_counts.tolist())
        log_probs = -torch.stack([losses.sum() for losses in losses_by_candidate])
        scores = config.score_scale * log_probs / label_counts**config.length_penalty
        loss = config.ranking_weight * compute_ranking_loss(scores, config.margin)

        if config.likelihood_weight:
            loss += config.likelihood_weight * F.cross_entropy(
                logits[reference_start:],
                labels[reference_start:],
                label_smoothing=config.label_smoothing,
            )
        return loss


class RerankerTask(FineTuningTask):
    part = "reranker"
    uses_rouge_targets = True
    config: RerankerConfig

    def __init__(
        self,
        config: TrainingConfig,
        precision: str,
        corpus: MaterializedCorpus | None = None,
        base_model: str | ModelRef | None = None,
    ) -> None:
        super().__init__(config, precision, corpus, base_model)
        if self.config.length_penalty is None:
            self.config = replace(self.config, length_penalty=get_length_penalty(self.model))

    def get_example_config(self) -> JsonObject:
        return super().get_example_config() | {"rank_by": self.config.rank_by}

    def build_targets(self, document: Document) -> Features:
        texts = list(dict.fromkeys(candidate.text for candidate in document.candidates))
        if len(texts) < 2:
            document.mark_failed(
                "the row has fewer than two distinct candidates", ErrorCode.INVALID_INPUT
            )
        rouge_scores = compute_candidate_rouge(texts, document.reference or "")
        ranking_scores = compute_ranking_scores(rouge_scores, self.config.rank_by)
        # The harmonic mean is 0 for every text without a matching bigram, so ROUGE-1 breaks ties.
        order = np.lexsort((-rouge_scores[:, 0], -ranking_scores))
        candidates = [tokenize_candidate(self.model, texts[index]) for index in order]
        return {
            "candidates": np.concatenate(candidates, dtype=np.int32),
            "lengths": np.array([len(token_ids) for token_ids in candidates]),
            "target": self.tokenize_reference(document),
        }

    def build_network(self) -> FineTuningNetwork:
        return RerankerNetwork(self.model, self.config)

    def get_pga_config(self) -> JsonObject:
        return super().get_pga_config() | {"score_length_penalty": self.config.length_penalty}

    def build_validation_stage(self, models: ModelRegistry, model_path: str) -> Stage:
        return LikelihoodReranker(models.get_model("reranker", model_path))
