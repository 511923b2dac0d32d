"""The stage that generates distinct plans for each document."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import torch
from torch import Tensor

from pga.core.document import Document
from pga.core.hashing import derive_seed
from pga.core.json_types import JsonObject
from pga.models.head import Example, TrainedHead
from pga.models.plan_search import EduFeatures, PlanSearch
from pga.models.planner_head import EduIndices, PlannerHead
from pga.models.planner_inputs import build_planner_example, mark_all_edus
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage, StageResources
from pga.stages.cached_features import encode_documents, get_edu_frequencies, get_sample_token_ids
from pga.stages.plan_steering import (
    build_steering_function,
    compute_log_odds,
    compute_plan_budget,
    sample_utilities,
)
from pga.stages.truncation import TokenBudget

# A draw is one sample of the steering noise, and has a separate beam search.
_BEAMS_PER_DRAW = 3
# The upper bound on `chunk_size * hidden_size` on a GPU.
_GPU_BATCH_HIDDEN_UNITS = 8192


def iter_shared_encoder_examples(
    model: Seq2SeqModel, documents: list[Document], cache: BatchCache
) -> Iterator[Example]:
    """Yield the planner's inputs from the encoder pass that other stages share."""
    encodings = encode_documents(model, documents, cache)
    for document, encoding in zip(documents, encodings, strict=True):
        yield build_planner_example(
            encoding.encoder_output.last_hidden_state,
            encoding.get_edu_positions(document),
            document.get_sentence_indices(),
        )


def _iter_dedicated_encoder_examples(
    model: Seq2SeqModel, documents: list[Document]
) -> Iterator[Example]:
    """Yield the planner's inputs from an encoder pass with markers around every EDU."""
    budget = TokenBudget.from_model(model)
    marked_texts = [
        mark_all_edus(model.tokenizer, *budget.tokenize(document)) for document in documents
    ]
    encoder_outputs = model.engine.model.encode(text.token_ids for text in marked_texts)
    for document, text, output in zip(documents, marked_texts, encoder_outputs, strict=True):
        yield build_planner_example(
            output.last_hidden_state, text.token_boundaries, document.get_sentence_indices()
        )


@dataclass
class Planner(Stage):
    """Gives `plan_count` plans to each document that has none.

    With samples, each plan comes from a separate steered search. Without, the plans are the beams
    of one search, as in Adams et al. (2023).
    """

    name = "Planner"

    head: TrainedHead[PlannerHead]
    plan_count: int
    seed: int
    null_plan: bool = False  # whether the last plan is the empty plan
    plan_count_key: str = "plans"  # the key of `plan_count` in the stored settings

    def get_config(self) -> JsonObject:
        return {"seed": self.seed, self.plan_count_key: self.plan_count}

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.02, models=(self.head.backbone,))

    @torch.inference_mode()
    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        documents = [document for document in documents if not document.plans]
        if not documents:
            return

        backbone = self.head.backbone
        if self.head.has_dedicated_encoder:
            examples = _iter_dedicated_encoder_examples(backbone, documents)
            length_penalty = backbone.pga_config.get("plan_length_penalty", 1)
        else:
            examples = iter_shared_encoder_examples(backbone, documents, cache)
            length_penalty = 1

        chunk_size = self._get_chunk_size()
        for start in range(0, len(documents), chunk_size):
            chunk = documents[start : start + chunk_size]
            search = PlanSearch(
                self.head.network, list(islice(examples, chunk_size)), length_penalty
            )
            plans_by_document = self._find_plans(chunk, search, cache)
            for document, plans in zip(chunk, search.score_plans(plans_by_document), strict=True):
                document.plans = plans

    def _get_chunk_size(self) -> int:
        network = self.head.network
        if network.stop_embedding.is_cuda:
            return max(1, _GPU_BATCH_HIDDEN_UNITS // network.hidden_size)
        return 1  # One document saturates a CPU.

    def _find_plans(
        self, documents: list[Document], search: PlanSearch, cache: BatchCache
    ) -> list[list[EduIndices]]:
        """Return up to `plan_count` distinct plans for each document, in order of preference."""
        plans_by_document: list[list[EduIndices]] = [[] for _ in documents]
        if all(document.samples for document in documents):
            log_odds = [
                self._sample_log_odds(document, features, cache)
                for document, features in zip(documents, search.compute_edu_features(), strict=True)
            ]
            steer = build_steering_function(log_odds, search.device)
            draws_by_document = search.find_plans(_BEAMS_PER_DRAW, self.plan_count, steer)
            plans_by_document = [_merge_draws(draws) for draws in draws_by_document]

        if min(map(len, plans_by_document)) < self.plan_count:
            unsteered_results = search.find_plans(num_beams=self.plan_count)
            plans_by_document = [
                list(dict.fromkeys([*plans, *beams]))
                for plans, [beams] in zip(plans_by_document, unsteered_results, strict=True)
            ]
        return [self._limit_plans(plans) for plans in plans_by_document]

    def _sample_log_odds(
        self, document: Document, edu_features: EduFeatures, cache: BatchCache
    ) -> Tensor:
        """Return [draws, EDUs]: the log-odds that each draw's plan includes each EDU."""
        utilities = sample_utilities(
            document,
            get_edu_frequencies(document, cache),
            edu_features,
            draw_count=self.plan_count,
            seed=derive_seed(self.seed, document.id, "plans"),
        )
        sample_token_ids = get_sample_token_ids(document, self.head.backbone.tokenizer, cache)
        budget_tokens = compute_plan_budget(sample_token_ids, edu_features.token_counts)
        return compute_log_odds(utilities, edu_features.token_counts, budget_tokens)

    def _limit_plans(self, plans: list[EduIndices]) -> list[EduIndices]:
        if self.null_plan and self.plan_count > 1:
            return [*plans[: self.plan_count - 1], ()]
        return plans[: self.plan_count]


def _merge_draws(draws: list[list[EduIndices]]) -> list[EduIndices]:
    """Return each draw's best plan that no earlier draw supplied, and then the other plans."""
    best_plans: list[EduIndices] = []
    for beams in draws:
        new_plans = [plan for plan in beams if plan not in best_plans]
        best_plans += new_plans[:1]
    return list(dict.fromkeys(chain(best_plans, *draws)))
