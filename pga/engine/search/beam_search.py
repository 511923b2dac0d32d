"""Beam search, with the rules of transformers' `generate`."""

import torch
from torch import Tensor

from pga.engine.search.base import Search, SearchShape


class BeamSearch(Search):
    """A slot's hypotheses are distinct, and sorted best first."""

    def __init__(
        self, shape: SearchShape, *, length_penalty: float, early_stopping: bool = True
    ) -> None:
        super().__init__(shape)
        self.beam_width = self.rows_per_slot
        # Even if every beam selects EOS, `beam_width` unfinished candidates remain.
        self.top_k = 2 * self.beam_width
        self._length_penalty = length_penalty
        self._early_stopping = early_stopping

    def _select_tokens(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        beam_width = self.beam_width
        # A candidate is one beam extended by one token. These tensors are [slots, candidates].
        scores = (self.scores[..., None] + log_probs).flatten(1)
        scores, candidate_indices = scores.topk(min(self.top_k, scores.shape[1]))
        parent_rows = candidate_indices // tokens.shape[2]
        sequences = self.tokens.take_along_dim(parent_rows[..., None], 1)
        is_finished = self._append_tokens(sequences, tokens.flatten(1).gather(1, candidate_indices))

        length_divisors = self.lengths[:, None].float() ** self._length_penalty
        finished_scores = (scores / length_divisors).masked_fill(~is_finished, -torch.inf)
        # Only the best `beam_width` candidates may become hypotheses.
        self._merge_finished(sequences[:, :beam_width], finished_scores[:, :beam_width])

        beam_scores, beam_indices = scores.masked_fill(is_finished, -torch.inf).topk(beam_width)
        self.tokens.copy_(sequences.take_along_dim(beam_indices[..., None], 1))
        worst_finished_scores = self._finished_scores[:, -1:]
        if self._early_stopping:
            is_slot_done = worst_finished_scores > -torch.inf
        else:
            is_slot_done = beam_scores[:, :1] / length_divisors <= worst_finished_scores
        self.scores.copy_(beam_scores.masked_fill_(is_slot_done, -torch.inf))
        return parent_rows.gather(1, beam_indices)

    def _merge_finished(self, sequences: Tensor, scores: Tensor) -> None:
        """Keep the best `beam_width` of the stored hypotheses and the newly finished sequences."""
        merged_scores = torch.cat([self._finished_scores, scores], 1)
        best_scores, best_indices = merged_scores.topk(self.beam_width)
        self._finished_scores.copy_(best_scores)
        lengths = (self.lengths + 1)[:, None].expand_as(scores)
        merged_lengths = torch.cat([self._finished_lengths, lengths], 1)
        self._finished_lengths.copy_(merged_lengths.gather(1, best_indices))
        merged_tokens = torch.cat([self._finished_tokens, sequences], 1)
        self._finished_tokens.copy_(merged_tokens.take_along_dim(best_indices[..., None], 1))
