"""The base of the searches in which no row continues another row's prefix."""

from abc import abstractmethod

import torch
from torch import Tensor

from pga.engine.search.base import Search


class IndependentRowSearch(Search):
    """Each row appends one token per step. A slot's hypotheses are in row order."""

    beam_width = 1

    @abstractmethod
    def _select_ranks(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        """Return which of its `top_k` tokens each row appends, as [slots, rows_per_slot, 1]."""

    def _select_tokens(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        ranks = self._select_ranks(log_probs, tokens)
        scores = self.scores + log_probs.gather(2, ranks)[..., 0]  # [slots, rows_per_slot]
        is_finished = self._append_tokens(self.tokens, tokens.gather(2, ranks)[..., 0])
        is_finished &= scores > -torch.inf
        self._finished_tokens.copy_(
            self.tokens.where(is_finished[..., None], self._finished_tokens)
        )
        self._finished_scores.copy_(scores.where(is_finished, self._finished_scores))
        lengths = (self.lengths + 1)[:, None]
        self._finished_lengths.copy_(lengths.where(is_finished, self._finished_lengths))
        self.scores.copy_(scores.masked_fill(is_finished, -torch.inf))
        return torch.arange(self.rows_per_slot, device=tokens.device).expand_as(scores)
