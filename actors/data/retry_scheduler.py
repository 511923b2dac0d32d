"""Decides what each round of a job runs. It never calls Ray.

A round is one Ray Data execution. It drops the batch of any actor that dies, and a later round
retries that batch.
"""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.execution.job import Job, PendingShards
from pga.execution.shard_batch import ShardBatch, ShardSlice

logger = logging.getLogger(__name__)

# A shard on which a worker died this many times is retried one document at a time. A document on
# which a worker then dies this many times is marked as failed.
MAX_WORKER_DEATHS = 2
_MAX_ISOLATED_SHARDS = 32  # in one round
# A stalled round has no completed batch and no crashed batch.
MAX_CONSECUTIVE_STALLED_ROUNDS = 3

# Ray Data keeps metadata for every row until its execution ends, so a round of shards has at
# most `max(_BATCHES_PER_ROUND, _BATCHES_PER_ACTOR * actor_count)` batches. That many amortize the
# time that it takes to restart the actors.
_BATCHES_PER_ROUND = 400
_BATCHES_PER_ACTOR = 100

_WORKER_DIED_REASON = (
    "the worker process exited twice while processing this document, possibly for lack of memory"
)


class RoundCapacity(NamedTuple):
    shards_per_batch: int
    actor_count: int  # in the first pool


@dataclass(frozen=True, kw_only=True)
class RoundSpec:
    batches: list[list[ShardSlice]]
    completed_count: int  # the job's completed documents before this round
    expects_failures: bool  # whether these documents have failed or killed a worker before
    writes_shards: bool  # if False, the processed batches are returned instead


@dataclass(kw_only=True)
class RoundResult:
    """Batches are identified by their index in `RoundSpec.batches`.

    A batch that neither completed nor crashed is retried, and its death count does not increase.
    """

    # Each completed batch, or None if it was written.
    completed_batches: dict[int, ShardBatch | None] = field(default_factory=dict)
    # The batches that an actor was processing when it died.
    crashed_batch_indices: set[int] = field(default_factory=set)
    error: str | None = None  # what ended the round early, if anything did


class RoundRunner(ABC):
    """Executes the rounds that a `RetryScheduler` specifies."""

    @abstractmethod
    def prepare_round(self, shard_count: int, completed_count: int) -> RoundCapacity:
        """Wait for workers, and size the next round's pools for at most `shard_count` batches."""

    @abstractmethod
    def run_round(self, spec: RoundSpec) -> RoundResult:
        """Run the batches on the pools of the latest `prepare_round` call."""


class RetryScheduler:
    """Runs rounds until every pending shard is written."""

    def __init__(self, job: Job, pending_shards: PendingShards, runner: RoundRunner) -> None:
        self._job = job
        self._pending_shards = dict(pending_shards)
        self._runner = runner
        self._stalled_round_count = 0

    def run(self) -> None:
        # Missing shards go first, because only their failures can reveal a job-wide error.
        self._write_pending_shards(is_retry=False)
        self._write_pending_shards(is_retry=True)

    def _write_pending_shards(self, *, is_retry: bool) -> None:
        """Write the shards that have failed documents to retry, or else the missing ones."""
        death_counts = Counter[int]()
        while shard_indices := self._get_pending_indices(is_retry):
            eligible_indices = [
                index for index in shard_indices if death_counts[index] < MAX_WORKER_DEATHS
            ]
            if eligible_indices:
                death_counts.update(self._run_shard_round(eligible_indices, is_retry))
            else:
                self._isolate_documents(shard_indices[:_MAX_ISOLATED_SHARDS], is_retry)

    def _get_pending_indices(self, is_retry: bool) -> list[int]:
        return [
            index
            for index, retry_keys in self._pending_shards.items()
            if bool(retry_keys) == is_retry
        ]

    def _run_shard_round(self, shard_indices: list[int], is_retry: bool) -> list[int]:
        """Write as many shards as fit one round, and return those on which a worker died."""
        completed_count = self._job.count_completed(self._pending_shards)
        shards_per_batch, actor_count = self._runner.prepare_round(
            len(shard_indices), completed_count
        )
        batch_limit = max(_BATCHES_PER_ROUND, _BATCHES_PER_ACTOR * actor_count)
        selected_indices = shard_indices[: batch_limit * shards_per_batch]
        slices = self._job.get_slices(selected_indices, self._pending_shards)
        batches = [
            slices[start : start + shards_per_batch]
            for start in range(0, len(slices), shards_per_batch)
        ]

        result = self._run_round(
            RoundSpec(
                batches=batches,
                completed_count=completed_count,
                expects_failures=is_retry,
                writes_shards=True,
            )
        )
        for batch_index in result.completed_batches:
            for shard_slice in batches[batch_index]:
                del self._pending_shards[shard_slice.shard_index]
        return [
            shard_slice.shard_index
            for batch_index in result.crashed_batch_indices
            for shard_slice in batches[batch_index]
        ]

    def _isolate_documents(self, shard_indices: list[int], is_retry: bool) -> None:
        """Use one batch per document, so that one that crashes a worker affects no other."""
        logger.warning("Running the documents of shards %s individually", shard_indices)
        slices = self._job.get_slices(shard_indices, self._pending_shards)
        whole_shards = ShardBatch.from_corpus(self._job.corpus, slices)

        remaining_documents: dict[int, Document] = {}  # by index in the corpus
        for shard_slice in slices:
            documents = whole_shards.documents_by_shard[shard_slice.shard_index]
            for document_index, document in zip(
                shard_slice.document_indices, documents, strict=True
            ):
                if not document.error:
                    remaining_documents[document_index] = document

        death_counts = Counter[int]()
        while remaining_documents:
            expects_failures = is_retry or bool(death_counts)
            death_counts.update(self._run_document_round(remaining_documents, expects_failures))
            for document_index in list(remaining_documents):
                if death_counts[document_index] >= MAX_WORKER_DEATHS:
                    document = remaining_documents.pop(document_index)
                    document.mark_failed(_WORKER_DIED_REASON, ErrorCode.WORKER_DIED)

        self._job.create_writer().write(whole_shards)
        for shard_index in shard_indices:
            del self._pending_shards[shard_index]

    def _run_document_round(
        self, remaining_documents: dict[int, Document], expects_failures: bool
    ) -> list[int]:
        """Update and remove the documents that complete. Return those on which a worker died."""
        document_indices = list(remaining_documents)
        completed_count = self._job.count_completed(self._pending_shards)
        self._runner.prepare_round(len(document_indices), completed_count)
        batches = [
            [ShardSlice(index // self._job.shard_size, range(index, index + 1))]
            for index in document_indices
        ]

        result = self._run_round(
            RoundSpec(
                batches=batches,
                completed_count=completed_count,
                expects_failures=expects_failures,
                writes_shards=False,
            )
        )
        for batch_index, batch in result.completed_batches.items():
            assert batch is not None
            remaining_documents.pop(document_indices[batch_index]).update_from(batch.documents[0])
        return [document_indices[batch_index] for batch_index in result.crashed_batch_indices]

    def _run_round(self, spec: RoundSpec) -> RoundResult:
        result = self._runner.run_round(spec)
        if result.crashed_batch_indices:
            logger.warning(
                "Workers died on %d of %d batches",
                len(result.crashed_batch_indices),
                len(spec.batches),
            )
        if result.completed_batches or result.crashed_batch_indices:
            self._stalled_round_count = 0
            return result

        cause = result.error or "their processes exit during start-up"
        self._stalled_round_count += 1
        if self._stalled_round_count >= MAX_CONSECUTIVE_STALLED_ROUNDS:
            raise PgaError(f"The workers cannot run: {cause}. See the log.", ErrorCode.WORKER_DIED)
        logger.warning("Restarting the workers, which completed no batch: %s", cause)
        return result
