"""Constraints on the next token. None reads a tensor on the host, so CUDA graphs capture them."""

from collections.abc import Sequence

import torch
from torch import Tensor


class NoRepeatNGramLogitsProcessor:
    """Bans a token that would repeat an n-gram, unless it is one of `repeatable_token_ids`."""

    def __init__(
        self,
        ngram_size: int,
        repeatable_token_ids: Sequence[int],
        vocab_size: int,
        device: torch.device,
    ) -> None:
        """An `ngram_size` of 0 bans nothing."""
        self._ngram_size = ngram_size
        self._penalties = torch.full((vocab_size,), -torch.inf, device=device)
        self._penalties[torch.tensor(repeatable_token_ids, dtype=torch.long, device=device)] = 0

    def __call__(self, logits: Tensor, sequences: Tensor, lengths: Tensor) -> None:
        """Update `logits` in place. Row n's tokens are `sequences[n, : lengths[n]]`."""
        ngram_size = self._ngram_size
        if not 0 < ngram_size <= sequences.shape[1]:
            return
        ngrams = sequences.unfold(1, ngram_size, 1)  # [rows, start positions, ngram_size]
        positions = torch.arange(sequences.shape[1], device=sequences.device)
        suffix_positions = lengths[:, None] - ngram_size + 1 + positions[: ngram_size - 1]
        suffixes = sequences.gather(1, suffix_positions.clamp(min=0))  # [rows, ngram_size - 1]
        is_repeat = (ngrams[..., :-1] == suffixes[:, None]).all(2)
        is_repeat &= positions[: ngrams.shape[1]] + ngram_size <= lengths[:, None]
        final_tokens = ngrams[..., -1]
        logits.scatter_add_(1, final_tokens, self._penalties[final_tokens].where(is_repeat, 0))


def suppress_token(logits: Tensor, row_mask: Tensor, token_id: int) -> None:
    """Ban `token_id`, in place, in the rows where `row_mask` is true."""
    logits[:, token_id].masked_fill_(row_mask, -torch.inf)


def force_token(log_probs: Tensor, tokens: Tensor, row_mask: Tensor, token_id: int | None) -> None:
    """Give `token_id` probability 1, in place, in the rows where `row_mask` is true.

    `log_probs` and `tokens` are [rows, top_k]. A `token_id` of None forces nothing.
    """
    if token_id is None:
        return
    log_probs.masked_fill_(row_mask[:, None], -torch.inf)
    log_probs[:, 0].masked_fill_(row_mask, 0)
    tokens[:, 0].masked_fill_(row_mask, token_id)


def get_epsilon_mask(sorted_log_probs: Tensor, log_epsilon: float) -> Tensor:
    """Return which tokens have at least the log-probability `log_epsilon`, or are the best."""
    return sorted_log_probs >= sorted_log_probs[..., :1].clamp(max=log_epsilon)
