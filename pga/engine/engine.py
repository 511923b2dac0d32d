"""The engine's entry point: searches and scoring for one model, within a memory budget."""

import logging
import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pga.config.environment import get_actors_per_gpu
from pga.engine.attention.selector import select_attention_backend
from pga.engine.cuda_graph import CudaGraphRunner
from pga.engine.execution_mode import ExecutionMode, get_default_execution_mode
from pga.engine.kv_cache_manager import KVCacheManager
from pga.engine.kv_cache_spec import KVCacheSpec
from pga.engine.model_runner import ModelRunner
from pga.engine.models.loader import load_transformer
from pga.engine.models.transformer import EncoderOutput, Transformer
from pga.engine.request import BatchLimits, NextTokenQuery, Request
from pga.engine.scheduler import Scheduler
from pga.engine.search.base import Hypothesis, Search, SearchShape
from pga.engine.search.beam_search import BeamSearch
from pga.engine.search.diverse_beam_search import DiverseBeamSearch
from pga.engine.search.logits_processors import NoRepeatNGramLogitsProcessor
from pga.engine.search.rewarded_beam_search import RewardedBeamSearch
from pga.engine.search.sampling import Sampling
from pga.kernels.device import copy_to_device, get_default_device, resolve_precision

logger = logging.getLogger(__name__)

_CPU_ROWS_PER_THREAD = 64
_CPU_MAX_ROWS = 128
_CPU_KV_CACHE_BYTES = 2 * 2**30
_GPU_MAX_ROWS = 2048
_GPU_KV_CACHE_FRACTION = 0.4  # of free memory
# One scoring pass takes this many tokens for each row of `max_rows`.
_SCORED_TOKENS_PER_ROW = 8


class Engine:
    """Beam search, sampling and scoring for one model.

    A row is one sequence that is being decoded: a beam or a sample. A slot is the group of rows
    that serves one request. Every search consumes `requests` lazily, as slots become free, and
    returns a list of hypotheses for each request. A request whose logits are NaN gets none.
    """

    def __init__(
        self,
        model: Transformer,
        max_rows: int | None = None,
        execution_mode: ExecutionMode | None = None,
    ) -> None:
        """`max_rows` is the number of rows to decode at once, if their KV caches fit."""
        self.model = model
        self.device = model.device
        self.execution_mode = ExecutionMode(
            execution_mode or get_default_execution_mode(self.device)
        )
        self.attention_backend = select_attention_backend(
            self.device, model.precision, model.head_dim, self.execution_mode
        )
        if self.device.type == "cuda":
            free_bytes, _ = torch.cuda.mem_get_info(self.device)
            default_max_rows = _GPU_MAX_ROWS
            self._kv_cache_bytes = int(_GPU_KV_CACHE_FRACTION * free_bytes / get_actors_per_gpu())
        else:
            default_max_rows = min(_CPU_MAX_ROWS, _CPU_ROWS_PER_THREAD * torch.get_num_threads())
            self._kv_cache_bytes = _CPU_KV_CACHE_BYTES
        self._max_rows = max_rows or default_max_rows
        self._kv_cache_buffer = torch.empty(0)
        self._graph_runner = CudaGraphRunner()
        logger.info(
            "Engine on %s: precision %s, %s mode, %s, up to %d rows and %d MiB of KV cache",
            self.device,
            model.precision,
            self.execution_mode,
            type(self.attention_backend).__name__,
            self._max_rows,
            self._kv_cache_bytes // 2**20,
        )

    @classmethod
    def from_hf_model(
        cls,
        hf_model: Any,
        precision: str = "auto",
        device: torch.device | None = None,
        *,
        max_rows: int | None = None,
        execution_mode: ExecutionMode | None = None,
    ) -> Self:
        device = device or get_default_device()
        model = load_transformer(hf_model, resolve_precision(precision, device), device)
        return cls(model, max_rows, execution_mode)

    @torch.inference_mode()
    def beam_search(
        self,
        requests: Iterable[Request],
        limits: BatchLimits,
        *,
        num_beams: int,
        length_penalty: float,
        no_repeat_ngram_size: int,
    ) -> list[list[Hypothesis]]:
        """Return each request's finished beams, best first."""
        search = BeamSearch(self.get_search_shape(limits, num_beams), length_penalty=length_penalty)
        return self.run_search(search, requests, limits, no_repeat_ngram_size)

    @torch.inference_mode()
    def rewarded_beam_search(
        self,
        requests: Iterable[Request],
        limits: BatchLimits,
        *,
        num_beams: int,
        epsilon_cutoff: float,
        no_repeat_ngram_size: int,
        repeatable_token_ids: Sequence[int] = (),
    ) -> list[list[Hypothesis]]:
        """Run a beam search that adds each request's `rewards` to the log-probabilities."""
        shape = self.get_search_shape(limits, num_beams)
        search = RewardedBeamSearch(shape, epsilon_cutoff=epsilon_cutoff)
        return self.run_search(search, requests, limits, no_repeat_ngram_size, repeatable_token_ids)

    @torch.inference_mode()
    def diverse_beam_search(
        self,
        requests: Iterable[Request],
        limits: BatchLimits,
        *,
        num_beam_groups: int,
        diversity_penalty: float,
        no_repeat_ngram_size: int,
    ) -> list[list[Hypothesis]]:
        """Return one hypothesis for each beam group. Scores exclude `diversity_penalty`."""
        shape = self.get_search_shape(limits, num_beam_groups)
        search = DiverseBeamSearch(shape, diversity_penalty=diversity_penalty)
        return self.run_search(search, requests, limits, no_repeat_ngram_size)

    @torch.inference_mode()
    def sample(
        self,
        requests: Iterable[Request],
        limits: BatchLimits,
        *,
        num_samples: int,
        no_repeat_ngram_size: int,
        epsilon_cutoff: float = 0,
        top_p: float = 1,
        repeatable_token_ids: Sequence[int] = (),
    ) -> list[list[Hypothesis]]:
        """Return each request's samples. `Sampling` defines `epsilon_cutoff` and `top_p`."""
        shape = self.get_search_shape(limits, num_samples)
        search = Sampling(shape, epsilon_cutoff=epsilon_cutoff, top_p=top_p)
        return self.run_search(search, requests, limits, no_repeat_ngram_size, repeatable_token_ids)

    def score(
        self, encoder_output: EncoderOutput, sequences: Sequence[Sequence[int]]
    ) -> list[float]:
        """Return each sequence's log-probability, conditioned on its first token."""
        # Chunks bound the memory of the logits, which are [tokens, padded_vocab_size].
        chunk_size = max(1, _SCORED_TOKENS_PER_ROW * self._max_rows // max(map(len, sequences)))
        scores = []
        for start in range(0, len(sequences), chunk_size):
            chunk = sequences[start : start + chunk_size]
            targets = self.model.pack_sequences([sequence[1:] for sequence in chunk])
            inputs = [sequence[:-1] for sequence in chunk]
            log_probs = self.model.compute_teacher_forced_logits(encoder_output, inputs)
            log_probs = log_probs.log_softmax(1)
            target_log_probs = log_probs.gather(1, targets.tokens[:, None]).split(targets.lengths)
            scores += [token_log_probs.sum() for token_log_probs in target_log_probs]
        return torch.stack(scores).tolist()

    def score_next_tokens(
        self,
        encoder_output: EncoderOutput,
        sequences: Sequence[Sequence[int]],
        queries: Sequence[NextTokenQuery],
    ) -> list[float]:
        """Return the log-probability of each query, from one teacher-forced pass."""
        start_rows = np.cumsum([0, *map(len, sequences)])
        rows = [start_rows[query.sequence_index] + query.prefix_length - 1 for query in queries]
        host_indices = torch.tensor([rows, [query.token_id for query in queries]])
        row_indices, token_ids = copy_to_device(host_indices, self.device)
        logits = self.model.compute_teacher_forced_logits(encoder_output, sequences)
        log_probs = logits[row_indices].log_softmax(1)
        return log_probs.gather(1, token_ids[:, None])[:, 0].tolist()

    def reduce_memory_usage(self) -> bool:
        """Halve the KV cache budget and the encoder's batches. Return False if already at 1 row."""
        can_reduce = self._max_rows > 1
        self._kv_cache_buffer = torch.empty(0)
        self._max_rows = max(1, self._max_rows // 2)
        self._kv_cache_bytes //= 2
        self.model.max_tokens_per_pass //= 2
        return can_reduce

    def get_search_shape(self, limits: BatchLimits, rows_per_slot: int) -> SearchShape:
        """Return a shape with as many slots as the row and KV cache budgets allow."""
        slot_count = KVCacheSpec(self.model, limits, self.attention_backend).get_slot_count(
            max_slots=self._max_rows // rows_per_slot,
            rows_per_slot=rows_per_slot,
            max_bytes=self._kv_cache_bytes,
        )
        if self.execution_mode is not ExecutionMode.DYNAMIC:
            # Idle rows are computed too, so divide the requests into batches of equal size.
            batch_count = math.ceil(limits.request_count / slot_count)
            slot_count = math.ceil(limits.request_count / batch_count)
        return SearchShape(
            slot_count=slot_count,
            rows_per_slot=rows_per_slot,
            max_length=limits.max_length,
            eos_token_id=self.model.special_tokens.eos_token_id,
            device=self.device,
        )

    def run_search(
        self,
        search: Search,
        requests: Iterable[Request],
        limits: BatchLimits,
        no_repeat_ngram_size: int = 0,
        repeatable_token_ids: Sequence[int] = (),
    ) -> list[list[Hypothesis]]:
        """Decode `requests` with any `Search` that was built from `get_search_shape`."""
        no_repeat_ngram = NoRepeatNGramLogitsProcessor(
            no_repeat_ngram_size, repeatable_token_ids, self.model.padded_vocab_size, self.device
        )
        spec = KVCacheSpec(self.model, limits, self.attention_backend)
        kv_cache = KVCacheManager(spec, search, self._get_kv_cache_buffer)
        scheduler = Scheduler(requests, kv_cache)
        model_runner = ModelRunner(
            model=self.model,
            search=search,
            kv_cache=kv_cache,
            no_repeat_ngram=no_repeat_ngram,
            execution_mode=self.execution_mode,
            graph_runner=self._graph_runner,
        )
        while True:
            free_slots = search.get_free_slots()
            finished_slots = [slot for slot in free_slots if scheduler.is_occupied(slot)]
            outputs = search.get_hypotheses(finished_slots)
            for slot, hypotheses in zip(finished_slots, outputs, strict=True):
                # A row whose logits are NaN yields no hypothesis.
                may_contain_nan = len(hypotheses) < search.rows_per_slot
                scheduler.finish(slot, hypotheses, may_contain_nan)
            model_runner.start_requests(scheduler.schedule(free_slots))
            if not scheduler.has_running_requests():
                return scheduler.outputs
            if free_slots:
                kv_cache.sync_to_device()
            model_runner.run_decode_steps()

    def _get_kv_cache_buffer(self, byte_count: int) -> Tensor:
        """Return the first `byte_count` bytes of one buffer that every search reuses."""
        if len(self._kv_cache_buffer) < byte_count:
            self._kv_cache_buffer = torch.empty(0)  # Free it before allocating the larger one.
            capacity = byte_count
            if self.device.type == "cpu":
                # Untouched pages cost nothing, whereas every reallocation repeats the page faults.
                capacity = max(byte_count, self._kv_cache_bytes)
            self._kv_cache_buffer = torch.empty(capacity, dtype=torch.uint8, device=self.device)
        return self._kv_cache_buffer[:byte_count]
