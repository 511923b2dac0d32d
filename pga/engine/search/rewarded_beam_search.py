"""Beam search that adds n-gram rewards to the model's log-probabilities."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pga.engine.search.base import SearchShape
from pga.engine.search.beam_search import BeamSearch
from pga.engine.search.logits_processors import get_epsilon_mask
from pga.engine.search.rewards import Rewards, extend_ngram_hash, get_reward_key
from pga.kernels.device import copy_to_device

# A reward can promote a token from outside the `2 * beam_width` most probable ones.
_MIN_TOP_K = 8
_TABLE_ENTRIES = 4096
# Larger than every real key. A table ends in one, so that a binary search stays in bounds.
_PADDING_KEY = 2**62


class RewardedBeamSearch(BeamSearch):
    """Maximizes the mean over tokens of log-probability plus reward.

    Every token except the most probable one needs a probability of at least `epsilon_cutoff`, so
    that a reward cannot force an ungrammatical token.
    """

    def __init__(self, shape: SearchShape, *, epsilon_cutoff: float) -> None:
        super().__init__(shape, length_penalty=1)
        self.top_k = max(self.top_k, _MIN_TOP_K)
        self._log_epsilon = math.log(epsilon_cutoff)
        self._reward_keys = self.lengths.new_full((shape.slot_count, _TABLE_ENTRIES), _PADDING_KEY)
        self._reward_values = torch.zeros_like(self._reward_keys, dtype=torch.float32)

    def set_rewards(self, slots: Tensor, rewards: Sequence[Rewards | None]) -> None:
        """Copy each slot's table to the device. An oversized table loses its smallest rewards."""
        shape = (len(rewards), _TABLE_ENTRIES)
        padded_keys = np.full(shape, _PADDING_KEY)
        padded_values = np.zeros(shape, np.float32)
        for index, table in enumerate(rewards):
            if table is None:
                continue
            keys, values = table
            if len(keys) >= _TABLE_ENTRIES:
                largest_indices = np.argsort(-values, kind="stable")[: _TABLE_ENTRIES - 1]
                selected_indices = np.sort(largest_indices)
                keys = keys[selected_indices]
                values = values[selected_indices]
            padded_keys[index, : len(keys)] = keys
            padded_values[index, : len(keys)] = values
        self._reward_keys[slots] = copy_to_device(torch.from_numpy(padded_keys), slots.device)
        self._reward_values[slots] = copy_to_device(torch.from_numpy(padded_values), slots.device)

    def _select_tokens(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        keys = self._get_reward_keys(tokens).flatten(1)  # [slots, rows_per_slot * top_k * 3]
        table_indices = torch.searchsorted(self._reward_keys, keys)
        values = self._reward_values.gather(1, table_indices)
        rewards = values * (self._reward_keys.gather(1, table_indices) == keys)
        is_above_cutoff = get_epsilon_mask(log_probs, self._log_epsilon)
        scores = log_probs + rewards.view(*tokens.shape, -1).sum(3)
        return super()._select_tokens(scores.where(is_above_cutoff, -torch.inf), tokens)

    def _get_reward_keys(self, tokens: Tensor) -> Tensor:
        """Return the keys of the unigram, bigram and trigram that each next token would end.

        `tokens` is [slots, rows_per_slot, top_k], and the result has a last dimension of 3.
        """
        lengths = self.lengths[:, None, None]
        is_generated = torch.arange(self.max_length, device=tokens.device) < lengths
        prefixes = self.tokens.where(is_generated, -1)[:, :, None]  # [slots, rows, 1, max_length]
        last_tokens = self.tokens.take_along_dim((lengths - 1).clamp(min=0), 2)
        second_last_tokens = self.tokens.take_along_dim((lengths - 2).clamp(min=0), 2)

        # Where each n-gram already occurs: [slots, rows_per_slot, top_k, positions].
        unigram_matches = prefixes == tokens[..., None]
        bigram_matches = unigram_matches[..., 1:] & (prefixes[..., :-1] == last_tokens[..., None])
        trigram_matches = bigram_matches[..., 1:] & (
            prefixes[..., :-2] == second_last_tokens[..., None]
        )

        bigram_hashes = extend_ngram_hash(last_tokens, tokens)
        last_bigram_hashes = extend_ngram_hash(second_last_tokens, last_tokens)
        trigram_hashes = extend_ngram_hash(last_bigram_hashes, tokens)
        keys = [
            get_reward_key(tokens, unigram_matches.sum(3)),
            get_reward_key(bigram_hashes, bigram_matches.sum(3)),
            get_reward_key(trigram_hashes, trigram_matches.sum(3)),
        ]
        return torch.stack(keys, 3)
