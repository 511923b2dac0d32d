"""Top-k, top-p and epsilon sampling."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from pga.engine.search.base import SearchShape
from pga.engine.search.independent_rows import IndependentRowSearch
from pga.engine.search.logits_processors import get_epsilon_mask
from pga.kernels.device import copy_to_device


class Sampling(IndependentRowSearch):
    """Samples from the smallest set of the `top_k` tokens that has `top_p` of their probability.

    Every token except the most probable one also needs a probability of at least `epsilon_cutoff`.
    """

    top_k = 50  # the default of transformers

    def __init__(self, shape: SearchShape, *, epsilon_cutoff: float, top_p: float) -> None:
        super().__init__(shape)
        self._log_epsilon = math.log(epsilon_cutoff) if epsilon_cutoff else -math.inf
        self._top_p = top_p
        # [slots, max_length, rows_per_slot]
        self._uniform_draws = torch.zeros_like(self.tokens.mT, dtype=torch.float32)

    def start_slots(
        self, slots: Tensor, start_token_id: int, max_lengths: Tensor, seeds: Sequence[int]
    ) -> None:
        super().start_slots(slots, start_token_id, max_lengths, seeds)
        # Drawing in advance on the CPU makes samples independent of the batch and the device.
        draws = [
            torch.rand(self._uniform_draws.shape[1:], generator=torch.Generator().manual_seed(seed))
            for seed in seeds
        ]
        self._uniform_draws[slots] = copy_to_device(torch.stack(draws), slots.device)

    def _select_ranks(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        probs = log_probs.softmax(2)
        is_above_cutoff = get_epsilon_mask(log_probs, self._log_epsilon)
        is_in_nucleus = probs.cumsum(2) - probs < self._top_p
        cumulative_probs = (probs * (is_above_cutoff & is_in_nucleus)).cumsum(2)
        # Inverse transform sampling, with draws of shape [slots, rows_per_slot, 1].
        draws = self._uniform_draws.take_along_dim(self.lengths[:, None, None], 1).transpose(1, 2)
        return (cumulative_probs < draws * cumulative_probs[..., -1:]).sum(2, keepdim=True)
