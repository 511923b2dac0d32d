"""The state that all searches share. A search is a set of tensor operations with no model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from pga.engine.search.rewards import Rewards
from pga.kernels.device import copy_to_device


class Hypothesis(NamedTuple):
    """A finished sequence. `tokens` runs from the start token to EOS or to the maximum length."""

    tokens: list[int]
    score: float


class SearchShape(NamedTuple):
    slot_count: int  # requests that are decoded at once
    rows_per_slot: int  # beams or samples of one request
    max_length: int
    eos_token_id: int
    device: torch.device


class RowIndex(NamedTuple):
    """Selects rows of a tensor of shape [slots, rows_per_slot, ...], as `tensor[row_index]`."""

    slots: Tensor
    rows: Tensor

    @classmethod
    def from_mask(cls, mask: Tensor) -> Self:
        slots, rows = mask.nonzero().T
        return cls(slots, rows)


class Search(ABC):
    """Extends `rows_per_slot` sequences in each slot. A row whose score is -inf is idle.

    `advance` updates the state in place and reads no tensor on the host, so that a CUDA graph can
    replay it.
    """

    top_k: int  # the number of next tokens that `advance` needs for each row
    beam_width: int  # the number of adjacent rows that can continue each other's prefixes

    def __init__(self, shape: SearchShape) -> None:
        slot_count, rows_per_slot, max_length, eos_token_id, device = shape
        self.rows_per_slot = rows_per_slot
        self.max_length = max_length
        self.eos_token_id = eos_token_id
        self.tokens = torch.zeros(
            slot_count, rows_per_slot, max_length, dtype=torch.long, device=device
        )
        self.scores = torch.full((slot_count, rows_per_slot), -torch.inf, device=device)
        # All active rows of a slot have the same length.
        self.lengths = torch.ones(slot_count, dtype=torch.long, device=device)
        self.max_lengths = torch.zeros_like(self.lengths)
        self._finished_tokens = torch.zeros_like(self.tokens)
        self._finished_scores = self.scores.clone()
        self._finished_lengths = torch.zeros_like(self.scores, dtype=torch.long)

    def start_slots(
        self, slots: Tensor, start_token_id: int, max_lengths: Tensor, seeds: Sequence[int]
    ) -> None:
        """Reset `slots`, and activate the first row of every `beam_width` rows in them."""
        self.tokens[..., 0].index_fill_(0, slots, start_token_id)
        self.scores[:, :: self.beam_width].index_fill_(0, slots, 0)
        self.lengths.index_fill_(0, slots, 1)
        self.max_lengths[slots] = max_lengths
        self._finished_scores.index_fill_(0, slots, -torch.inf)

    def set_rewards(self, slots: Tensor, rewards: Sequence[Rewards | None]) -> None:  # noqa: B027
        """Receive the rewards of newly started slots. By default they are ignored."""

    def get_active_rows(self) -> RowIndex:
        return RowIndex.from_mask(self.scores > -torch.inf)

    def get_free_slots(self) -> list[int]:
        """Return the slots that have no active row. This synchronizes with the device."""
        is_free = (self.scores == -torch.inf).all(1).tolist()
        return [slot for slot, is_slot_free in enumerate(is_free) if is_slot_free]

    def get_hypotheses(self, slots: Sequence[int]) -> list[list[Hypothesis]]:
        if not slots:
            return []
        slot_indices = copy_to_device(torch.tensor(slots), self.tokens.device)
        tokens_by_slot = self._finished_tokens[slot_indices].tolist()
        lengths_by_slot = self._finished_lengths[slot_indices].tolist()
        scores_by_slot = self._finished_scores[slot_indices].tolist()
        return [
            [
                Hypothesis(tokens[:length], score)
                for tokens, length, score in zip(*slot_values, strict=True)
                if score > -math.inf
            ]
            for slot_values in zip(tokens_by_slot, lengths_by_slot, scores_by_slot, strict=True)
        ]

    def advance(self, row_index: RowIndex, log_probs: Tensor, tokens: Tensor) -> Tensor:
        """Take one step from the indexed rows' best next tokens, [rows, top_k], best first.

        Returns the parent rows, [slots, rows_per_slot]: the row that each row continues.
        """
        shape = (*self.scores.shape, tokens.shape[1])
        # A row whose logits are NaN becomes idle and yields no hypothesis.
        log_probs = log_probs.nan_to_num(nan=-torch.inf, neginf=-torch.inf)
        log_probs = log_probs.new_full(shape, -torch.inf).index_put_(row_index, log_probs)
        tokens = tokens.new_zeros(shape).index_put_(row_index, tokens)
        parent_rows = self._select_tokens(log_probs, tokens)
        self.lengths += (self.scores > -torch.inf).any(1)
        return parent_rows

    @abstractmethod
    def _select_tokens(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        """Update the sequences and scores, and return the parent rows.

        Both arguments are [slots, rows_per_slot, top_k].
        """

    def _append_tokens(self, sequences: Tensor, tokens: Tensor) -> Tensor:
        """Append `tokens` to `sequences` in place, and return which sequences are finished."""
        positions = self.lengths[:, None, None].expand(*tokens.shape, 1)
        is_eos = tokens == self.eos_token_id
        is_finished = is_eos | (self.lengths + 1 >= self.max_lengths)[:, None]
        sequences.scatter_(2, positions, tokens[..., None])
        return is_finished
