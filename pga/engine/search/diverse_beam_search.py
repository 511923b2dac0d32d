"""Diverse beam search (Vijayakumar et al. 2016), with one beam in each group."""

import torch
from torch import Tensor

from pga.engine.search.base import SearchShape
from pga.engine.search.independent_rows import IndependentRowSearch


class DiverseBeamSearch(IndependentRowSearch):
    """A token loses `diversity_penalty` for each earlier group that selected it in this step."""

    def __init__(self, shape: SearchShape, *, diversity_penalty: float) -> None:
        super().__init__(shape)
        # Earlier groups penalize at most `rows_per_slot - 1` tokens, so one is never penalized.
        self.top_k = self.rows_per_slot
        self._diversity_penalty = diversity_penalty

    def _select_ranks(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        penalized_log_probs = log_probs.clone()
        # A finished group penalizes nothing.
        penalties = self._diversity_penalty * (self.scores > -torch.inf)  # [slots, groups]
        ranks = []
        for group in range(self.rows_per_slot):
            group_ranks = penalized_log_probs[:, group].argmax(1, keepdim=True)  # [slots, 1]
            ranks.append(group_ranks)
            selected_tokens = tokens[:, group].gather(1, group_ranks)
            is_selected = tokens == selected_tokens[..., None]
            penalized_log_probs -= penalties[:, group, None, None] * is_selected
        return torch.stack(ranks, 1)
