"""The abstractor for a summarization model that was not trained on plans.

See "Masked abstraction" in docs/architecture.md.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pga.core.document import Document
from pga.engine.attention.mask import CrossAttentionMask
from pga.engine.models.transformer import EncoderOutput
from pga.engine.request import BatchLimits, Request
from pga.engine.search.base import Hypothesis
from pga.engine.search.rewards import Rewards
from pga.kernels.device import copy_to_device
from pga.models.generation_params import EPSILON_CUTOFF
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import StageResources
from pga.stages.abstractor import Abstractor, PlanGroup
from pga.stages.cached_features import (
    EncodedDocument,
    encode_documents,
    get_edu_frequencies,
    get_sample_token_ids,
)

# The weights, in nats, of a token's n-gram overlap with the samples and with the plan.
_SAMPLE_REWARD_WEIGHT = 7.0
_PLAN_REWARD_WEIGHT = 2.0
# Subtracted from the attention logits of context tokens.
_CONTEXT_ATTENTION_PENALTY = 3.5
# An EDU is context for every plan if this fraction of the samples' derived plans contain it.
_MIN_CONTEXT_FREQUENCY = 0.08
# Masking shortens summaries, but forcing the samples' full mean length produces filler.
_MIN_FRACTION_OF_SAMPLE_LENGTH = 0.95


class _PlanGuidance(NamedTuple):
    mask: CrossAttentionMask  # its positions index the whole document
    rewards: Rewards


class _DocumentGuidance(NamedTuple):
    """What steers the decoding of one document's plans."""

    document: Document
    encoding: EncodedDocument
    plans: list[_PlanGuidance]
    visible_positions: Tensor  # the sorted union of the masks' positions
    min_length: int


class MaskedAbstractor(Abstractor):
    """Masks cross-attention to a plan's EDUs and, with a penalty, to their context.

    The search also rewards the n-grams of the plan and of the samples.
    """

    name = "MaskedAbstractor"
    guidance = "masked"

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.43, models=(self.model,))

    def _decode_plans(
        self, groups: list[PlanGroup], num_beams: int, cache: BatchCache
    ) -> list[list[Hypothesis]]:
        encodings = encode_documents(self.model, [group.document for group in groups], cache)
        guidances = [
            self._build_guidance(group, encoding, cache)
            for group, encoding in zip(groups, encodings, strict=True)
        ]
        masks = [plan.mask for guidance in guidances for plan in guidance.plans]
        limits = BatchLimits(
            request_count=len(masks),
            max_source_length=max(len(guidance.visible_positions) for guidance in guidances),
            max_length=self.params.max_length,
            max_visible_length=max(len(mask.positions) for mask in masks),
            requests_per_source=max(len(guidance.plans) for guidance in guidances),
        )
        # Lazy, so that only the documents being decoded hold cross-attention keys and values.
        requests = chain.from_iterable(map(self._iter_requests, guidances))
        return self.model.engine.rewarded_beam_search(
            requests,
            limits,
            num_beams=num_beams,
            epsilon_cutoff=EPSILON_CUTOFF,
            no_repeat_ngram_size=self.params.no_repeat_ngram_size,
            repeatable_token_ids=self.model.tokenizer.word_continuation_ids,
        )

    def _build_guidance(
        self, group: PlanGroup, encoding: EncodedDocument, cache: BatchCache
    ) -> _DocumentGuidance:
        document = group.document
        tokenizer = self.model.tokenizer
        sample_token_ids = get_sample_token_ids(document, tokenizer, cache)
        sample_rewards = Rewards.from_sequences(
            [[*tokenizer.prefix_ids, *token_ids] for token_ids in sample_token_ids],
            _SAMPLE_REWARD_WEIGHT,
        )
        is_frequent = get_edu_frequencies(document, cache) >= _MIN_CONTEXT_FREQUENCY
        sentence_indices = np.array(document.get_sentence_indices())
        source_token_ids = np.array(tokenizer.add_special_tokens(encoding.tokens.ids))

        edu_positions = encoding.get_edu_positions(document)
        prefix_positions = np.arange(encoding.text_offset)
        eos_position = edu_positions[-1]  # in the truncated encoder output

        def get_token_positions(edu_mask: np.ndarray) -> np.ndarray:
            token_mask = edu_mask.repeat(np.diff(edu_positions))
            return np.flatnonzero(token_mask) + encoding.text_offset

        plan_guidances = []
        for plan in group.plans:
            is_planned = np.isin(np.arange(len(sentence_indices)), plan.edus)
            shares_sentence = np.isin(sentence_indices, sentence_indices[is_planned])
            is_context = (is_frequent | shares_sentence) & ~is_planned
            plan_positions = np.concatenate([prefix_positions, get_token_positions(is_planned)])
            mask = _build_mask(
                unpenalized_positions=np.append(plan_positions, eos_position),
                context_positions=get_token_positions(is_context),
            )
            plan_token_ids = source_token_ids[plan_positions].tolist()
            plan_rewards = Rewards.from_sequences([plan_token_ids], _PLAN_REWARD_WEIGHT)
            plan_guidances.append(_PlanGuidance(mask, sample_rewards.merge(plan_rewards)))

        return _DocumentGuidance(
            document=document,
            encoding=encoding,
            plans=plan_guidances,
            visible_positions=torch.cat([plan.mask.positions for plan in plan_guidances]).unique(),
            min_length=self._get_min_length(sample_token_ids),
        )

    def _get_min_length(self, sample_token_ids: list[list[int]]) -> int:
        if not sample_token_ids:
            return self.params.min_length
        mean_sample_length = fmean(map(len, sample_token_ids))
        return max(
            round(_MIN_FRACTION_OF_SAMPLE_LENGTH * mean_sample_length), self.params.min_length
        )

    def _iter_requests(self, guidance: _DocumentGuidance) -> Iterator[Request]:
        """Yield a request for each plan. They share one encoder output, of the visible tokens."""
        full_output = guidance.encoding.get_truncated_output(guidance.document)
        hidden_states = full_output.last_hidden_state
        visible_positions = copy_to_device(guidance.visible_positions, hidden_states.device)
        visible_output = EncoderOutput(hidden_states[visible_positions])

        params = replace(self.params, min_length=guidance.min_length)
        for mask, rewards in guidance.plans:
            # The length limits depend on the length of the whole document.
            request = params.build_request(full_output, mask)
            visible_indices = torch.searchsorted(guidance.visible_positions, mask.positions)
            yield replace(
                request,
                encoder_output=visible_output,
                cross_attention_mask=CrossAttentionMask(visible_indices, mask.bias),
                rewards=rewards,
            )


def _build_mask(
    unpenalized_positions: np.ndarray, context_positions: np.ndarray
) -> CrossAttentionMask:
    positions = torch.from_numpy(np.concatenate([unpenalized_positions, context_positions]))
    is_context = torch.arange(len(positions)) >= len(unpenalized_positions)
    return CrossAttentionMask(positions, bias=-_CONTEXT_ATTENTION_PENALTY * is_context)
