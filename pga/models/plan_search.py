"""Beam search over the planner's decoder. "Choice" is defined in `planner_head`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pga.core.document import Plan
from pga.engine.search.base import RowIndex, SearchShape
from pga.engine.search.beam_search import BeamSearch
from pga.models.head import Example
from pga.models.planner_head import EduIndices, PlannerHead, get_choice_indices
from pga.text.oracle import MAX_PLAN_EDUS

MIN_PLAN_EDUS = 2
# The start choice, the EDUs and the stop choice.
_MAX_SEQUENCE_LENGTH = MAX_PLAN_EDUS + 2

# Returns the scores [documents, rows, choices] that the search sums. Its arguments are the
# planner's log-probabilities [documents, rows, choices], each row's draw index [rows], and each
# row's previous choice [documents, rows].
SteeringFunction = Callable[[Tensor, Tensor, Tensor], Tensor]


class EduFeatures(NamedTuple):
    """CPU tensors of shape [EDUs] for one document."""

    token_counts: Tensor
    salience_logits: Tensor


class PlanSearch:
    """Encodes a batch of documents once, to search for their plans and to score plans."""

    def __init__(
        self, head: PlannerHead, examples: Sequence[Example], length_penalty: float = 1
    ) -> None:
        self._head = head
        self._examples = examples
        self._length_penalty = length_penalty
        self._memory, self._stop_indices = head.encode(examples)
        self.device = self._memory.device

    def compute_edu_features(self) -> list[EduFeatures]:
        # Row 0 is the whole document. Concatenating needs only one copy from the device.
        device_token_counts = [example["sizes"][1:] for example in self._examples]
        edu_counts = [len(counts) for counts in device_token_counts]
        token_counts = torch.cat(device_token_counts).cpu().split(edu_counts)
        salience_logits = self._head.salience_classifier(self._memory)[:, 1:, 0].cpu()
        return [
            EduFeatures(counts, padded_logits[: len(counts)])
            for counts, padded_logits in zip(token_counts, salience_logits, strict=True)
        ]

    def find_plans(
        self, num_beams: int, draw_count: int = 1, steer: SteeringFunction | None = None
    ) -> list[list[list[EduIndices]]]:
        """Return up to `num_beams` distinct plans, best first, by document and by draw.

        A draw is a separate beam search. Draws differ only in the scores that `steer` gives them.
        """
        document_count, choice_count, _ = self._memory.shape
        slot_count = document_count * draw_count
        # The search has one EOS token, so an extra choice stands for every document's stop choice.
        shape = SearchShape(
            slot_count=slot_count,
            rows_per_slot=num_beams,
            max_length=_MAX_SEQUENCE_LENGTH,
            eos_token_id=choice_count,
            device=self.device,
        )
        length_penalty = 0 if steer else self._length_penalty
        search = BeamSearch(shape, length_penalty=length_penalty, early_stopping=False)
        slots = torch.arange(slot_count, device=self.device)
        max_lengths = torch.full_like(slots, _MAX_SEQUENCE_LENGTH)
        search.start_slots(slots, start_token_id=0, max_lengths=max_lengths, seeds=())
        first_slots = slots[::draw_count, None]  # [documents, 1]

        for selected_count in range(MAX_PLAN_EDUS + 1):
            is_active = (search.scores > -torch.inf).view(document_count, draw_count, num_beams)
            # A beam that is active in any document is computed for every document.
            draw_indices, beam_indices = RowIndex.from_mask(is_active.any(0))
            if len(beam_indices) == 0:
                break
            row_slots = first_slots + draw_indices  # [documents, rows]
            row_beams = beam_indices.expand(document_count, -1)
            prefixes = search.tokens[row_slots, row_beams][..., : selected_count + 1]
            # A finished row can contain EOS, which is not an index into the memory.
            prefixes = prefixes.clamp(max=choice_count - 1)

            scores = self._head.compute_log_probs(
                self._memory, self._stop_indices, prefixes, last_step_only=True
            )[:, :, 0]
            if steer:
                scores = steer(scores, draw_indices, prefixes[..., -1])
            scores = self._apply_length_limits(scores, selected_count).flatten(0, 1)
            top_scores, top_choices = scores.topk(min(search.top_k, scores.shape[1]))
            row_index = RowIndex(row_slots.flatten(), row_beams.flatten())
            search.advance(row_index, top_scores, top_choices)

        plans_by_slot = [
            [tuple(choice - 1 for choice in hypothesis.tokens[1:-1]) for hypothesis in hypotheses]
            for hypotheses in search.get_hypotheses(range(slot_count))
        ]
        return [
            plans_by_slot[start : start + draw_count] for start in range(0, slot_count, draw_count)
        ]

    def score_plans(self, plans: Sequence[Sequence[EduIndices]]) -> list[list[Plan]]:
        """Give each document's plans their mean log-probability per step."""
        if not any(plans):
            return [[] for _ in plans]
        scores = self._head.compute_mean_log_probs(self._memory, self._stop_indices, plans).tolist()
        return [
            # The scores are padded to the largest number of plans.
            [Plan(edus, score) for edus, score in zip(document_plans, padded_scores, strict=False)]
            for document_plans, padded_scores in zip(plans, scores, strict=True)
        ]

    def _apply_length_limits(self, scores: Tensor, selected_count: int) -> Tensor:
        """Mask what cannot follow `selected_count` EDUs, and move the stop score to a new column.

        `scores` is [documents, rows, choices], and the result is [documents, rows, choices + 1].
        """
        stop_indices = self._stop_indices[:, None, None]
        edu_counts = stop_indices - 1
        missing_counts = edu_counts.clamp(max=MIN_PLAN_EDUS) - selected_count
        # Enough EDUs must follow the next one for the plan to reach its minimum length.
        max_choices = stop_indices - missing_counts.clamp(min=1)
        is_plan_full = selected_count == MAX_PLAN_EDUS
        is_masked = (get_choice_indices(self._memory) > max_choices) | is_plan_full
        stop_scores = scores.take_along_dim(stop_indices, 2)
        stop_scores = stop_scores.masked_fill(missing_counts > 0, -torch.inf)
        return torch.cat([scores.masked_fill(is_masked, -torch.inf), stop_scores], 2)
