"""The decode step: a forward pass, the logits processors, and one step of the search."""

from collections.abc import Callable

import torch
from torch import Tensor

from pga.engine.cuda_graph import CudaGraphRunner
from pga.engine.execution_mode import ExecutionMode
from pga.engine.kv_cache_manager import KVCacheManager
from pga.engine.models.transformer import Transformer
from pga.engine.scheduler import ScheduledRequest
from pga.engine.search.base import RowIndex, Search
from pga.engine.search.logits_processors import (
    NoRepeatNGramLogitsProcessor,
    force_token,
    suppress_token,
)
from pga.engine.top_k import select_top_k
from pga.kernels.device import copy_to_device

# Checking for finished slots synchronizes the host with the device, so static modes do it rarely.
_STATIC_STEPS_PER_SYNC = 4


class ModelRunner:
    """Runs the decode steps of one search."""

    def __init__(
        self,
        *,
        model: Transformer,
        search: Search,
        kv_cache: KVCacheManager,
        no_repeat_ngram: NoRepeatNGramLogitsProcessor,
        execution_mode: ExecutionMode,
        graph_runner: CudaGraphRunner,
    ) -> None:
        self._model = model
        self._search = search
        self._kv_cache = kv_cache
        self._no_repeat_ngram = no_repeat_ngram
        self._execution_mode = execution_mode
        self._graph_runner = graph_runner
        self._replay_graph: Callable[[], None] | None = None
        self._min_lengths = torch.zeros_like(search.lengths)  # [slots]
        self._all_rows = RowIndex.from_mask(torch.ones_like(search.scores, dtype=torch.bool))

    def start_requests(self, requests: list[ScheduledRequest]) -> None:
        """Reset the search state of the slots that `requests` were admitted to."""
        if not requests:
            return
        # One tensor, so that there is one copy to the device.
        host_values = torch.tensor(
            [
                [request.slot for request in requests],
                [request.min_length for request in requests],
                [request.max_length for request in requests],
            ]
        )
        slots, min_lengths, max_lengths = copy_to_device(host_values, self._search.lengths.device)
        start_token_id = self._model.special_tokens.decoder_start_token_id
        seeds = [request.seed for request in requests]
        self._search.start_slots(slots, start_token_id, max_lengths, seeds)
        self._min_lengths[slots] = min_lengths
        self._search.set_rewards(slots, [request.rewards for request in requests])

    def run_decode_steps(self) -> None:
        """Run the steps between two checks for finished slots."""
        if self._execution_mode is ExecutionMode.DYNAMIC:
            self._run_dynamic_step()
        elif self._execution_mode is ExecutionMode.STATIC:
            self._run_static_steps()
        else:
            self._run_graph_steps()

    def _run_dynamic_step(self) -> None:
        active_rows = self._search.get_active_rows()
        self._decode_one_token(active_rows, int(self._search.lengths[active_rows.slots].max()))

    def _run_static_steps(self) -> None:
        final_length = int(self._search.lengths.max()) + _STATIC_STEPS_PER_SYNC
        max_seq_len = min(final_length, self._search.max_length)
        for _ in range(_STATIC_STEPS_PER_SYNC):
            self._decode_one_token(self._all_rows, max_seq_len)

    def _run_graph_steps(self) -> None:
        if self._replay_graph is None:
            self._replay_graph = self._graph_runner.run_and_capture(
                lambda: self._decode_one_token(self._all_rows, self._search.max_length)
            )
            return
        for _ in range(_STATIC_STEPS_PER_SYNC):
            self._replay_graph()

    def _decode_one_token(self, row_index: RowIndex, max_seq_len: int) -> None:
        """Append a token to the indexed rows, none of which is longer than `max_seq_len`.

        A CUDA graph captures this method, so it must update state only in place, and must not
        read a tensor on the host.
        """
        search = self._search
        special_tokens = self._model.special_tokens
        slots, rows = row_index
        lengths = search.lengths[slots]
        last_tokens = search.tokens[slots, rows, lengths - 1]
        self_attention, cross_attention = self._kv_cache.prepare_step(
            row_index, lengths, max_seq_len
        )
        logits = self._model.compute_logits(
            last_tokens, lengths - 1, self_attention, cross_attention
        )  # [rows, padded_vocab_size]

        # As in the beam search of transformers, logits are normalized before tokens are banned.
        log_normalizer = self._normalize_logits(logits)
        self._no_repeat_ngram(logits, search.tokens[row_index], lengths)
        suppress_token(logits, lengths < self._min_lengths[slots], special_tokens.eos_token_id)
        log_probs, tokens = select_top_k(logits, search.top_k)  # [rows, top_k]
        log_probs -= log_normalizer

        is_first_step = lengths == 1
        force_token(log_probs, tokens, is_first_step, special_tokens.forced_bos_token_id)
        is_last_step = lengths == search.max_lengths[slots] - 1
        force_token(log_probs, tokens, is_last_step, special_tokens.forced_eos_token_id)

        parent_rows = search.advance(row_index, log_probs, tokens)
        self._kv_cache.reorder(parent_rows)

    def _normalize_logits(self, logits: Tensor) -> Tensor | float:
        """Return the value to subtract from `logits`, after this call, to get log-probabilities."""
        if self._execution_mode is ExecutionMode.CUDA_GRAPH and logits.is_cuda:
            from pga.kernels.triton.normalization import logsumexp

            # Subtracting after the top-k saves a pass over the vocabulary.
            return logsumexp(logits)
        torch.log_softmax(logits, 1, out=logits)
        return 0.0
