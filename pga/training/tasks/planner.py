"""Training the planner of Adams et al. (2023), together with the token encoder under it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from pga.config.training import PlannerConfig
from pga.core.document import Candidate, Document
from pga.core.json_types import JsonObject
from pga.models.head import Example
from pga.models.planner_head import PlannerHead
from pga.models.planner_inputs import EduTokens, build_planner_example, mark_all_edus
from pga.models.registry import ModelRegistry
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.stage import Stage
from pga.stages.planner import Planner
from pga.text.oracle import compute_oracle
from pga.training.tasks.base import Features
from pga.training.tasks.fine_tuning import FineTuningNetwork, FineTuningTask

_NUM_HEAD_LAYERS = 2
_VALIDATION_PLAN_COUNT = 4


def build_plan_targets(document: Document) -> Features:
    """Return the oracle plan and the soft labels of a truncated document, and set its `oracle`."""
    document.oracle, soft_labels = compute_oracle(document.edu_texts(), document.reference or "")
    return {
        "plan": np.array(document.oracle, np.int64),
        "soft_labels": np.array(soft_labels, np.float32),
    }


class _PoolingPlannerHead(PlannerHead):
    """Takes the encoder's states as a tensor argument, and pools them into EDU vectors.

    ZeRO-3 releases a module's parameters once its tensor arguments have their gradients, and does
    not find the tensors inside a list of examples.
    """

    def forward(  # type: ignore[override]
        self, encoder_states: Tensor, sources: Sequence[EduTokens], examples: Sequence[Example]
    ) -> Tensor:
        states_by_source = encoder_states.split([len(source.token_ids) for source in sources])
        pooled_examples = []
        for example, source, states in zip(examples, sources, states_by_source, strict=True):
            sentence_indices = example["sentences"].tolist()
            inputs = build_planner_example(states, source.token_boundaries, sentence_indices)
            pooled_examples.append(example | inputs)
        return super().forward(pooled_examples)


class PlannerNetwork(FineTuningNetwork):
    """The model's encoder with a planner head, whose tensors are saved under `HEAD_PREFIX`."""

    def __init__(self, model: Seq2SeqModel) -> None:
        super().__init__(model, use_markers=True)
        hf_model = self.packed_model.hf_model
        hf_config = hf_model.config

        # Remove the decoder's layers, and freeze what remains of it except the shared embeddings.
        hf_config.decoder_layers = 0
        hf_model.model.decoder.layers = nn.ModuleList()
        for parameter in hf_model.model.decoder.parameters():
            parameter.requires_grad_(parameter is hf_model.model.shared.weight)

        self.head = _PoolingPlannerHead(
            input_size=hf_config.d_model,
            hidden_size=hf_config.d_model,
            num_layers=_NUM_HEAD_LAYERS,
            num_heads=hf_config.encoder_attention_heads,
            intermediate_size=hf_config.encoder_ffn_dim,
            dropout=hf_config.dropout,
        )

    def forward(self, examples: Sequence[Example]) -> Tensor:
        sources = [
            mark_all_edus(self.tokenizer, example["ids"].tolist(), example["ranges"].cpu().numpy())
            for example in examples
        ]
        encoder_states = self.packed_model.encode([source.token_ids for source in sources])
        return self.head(encoder_states, sources, examples)


class PlannerTask(FineTuningTask):
    part = "planner"
    uses_rouge_targets = True
    requires_edus = True
    uses_markers = True
    config: PlannerConfig

    def build_targets(self, document: Document) -> Features:
        sentence_indices = np.array(document.get_sentence_indices())
        return build_plan_targets(document) | {"sentences": sentence_indices}

    def build_network(self) -> FineTuningNetwork:
        return PlannerNetwork(self.model)

    def get_pga_config(self) -> JsonObject:
        return super().get_pga_config() | {"plan_length_penalty": self.config.length_penalty}

    def update_hf_configs(
        self, network: PlannerNetwork, hf_config: Any, hf_generation_config: Any
    ) -> None:
        hf_config.update(network.head.build_config(backbone_ref=None))

    def build_validation_stage(self, models: ModelRegistry, model_path: str) -> Stage:
        head = models.get_head(PlannerHead, model_path)
        return Planner(head, plan_count=_VALIDATION_PLAN_COUNT, seed=0)

    def compute_document_metrics(self, document: Document) -> list[float]:
        """Score the text of the best plan's EDUs as an extractive summary."""
        edu_texts = document.edu_texts()
        document.candidates = [
            Candidate("".join(edu_texts[index] for index in plan.edus)) for plan in document.plans
        ]
        return super().compute_document_metrics(document)
