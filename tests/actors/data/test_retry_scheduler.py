import pytest

from actors.data import retry_scheduler
from actors.data.retry_scheduler import RetryScheduler, RoundCapacity, RoundResult, RoundRunner
from pga.core.document import Candidate
from pga.core.errors import ErrorCode, PgaError
from pga.execution.shard_batch import ShardBatch
from tests.execution.fakes import SHARD_SIZE, UppercaseStage, make_job, make_texts, read_summaries


class FakeRoundRunner(RoundRunner):
    """Runs rounds in this process, and simulates the deaths of workers.

    A worker dies on a text as many times as `death_counts` says. Each of `stalled_rounds` is the
    index of a round that does nothing.
    """

    def __init__(self, job, *, shards_per_batch=1, death_counts=(), stalled_rounds=(), error=None):
        self.job = job
        self.shards_per_batch = shards_per_batch
        self.death_counts = dict(death_counts)
        self.stalled_rounds = stalled_rounds
        self.error = error
        self.specs = []

    def prepare_round(self, shard_count, completed_count):
        return RoundCapacity(self.shards_per_batch, actor_count=1)

    def run_round(self, spec):
        self.specs.append(spec)
        if len(self.specs) - 1 in self.stalled_rounds:
            return RoundResult(error=self.error)
        result = RoundResult()
        for batch_index, slices in enumerate(spec.batches):
            batch = ShardBatch.from_corpus(self.job.corpus, slices)
            if not self._process(batch):
                result.crashed_batch_indices.add(batch_index)
            elif spec.writes_shards:
                self.job.create_writer().write(batch)
                result.completed_batches[batch_index] = None
            else:
                result.completed_batches[batch_index] = batch
        return result

    def _process(self, batch):
        """Return False if the worker dies."""
        for document in batch.documents:
            if document.error:
                continue
            if self.death_counts.get(document.text):
                self.death_counts[document.text] -= 1
                return False
            document.candidates.append(Candidate(document.text.upper()))
        return True

    def get_shard_indices(self):
        """Return the shard indices of each batch of each round."""
        return [
            [[shard_slice.shard_index for shard_slice in batch] for batch in spec.batches]
            for spec in self.specs
        ]


TEXTS = make_texts(2 * SHARD_SIZE + 3)
SUMMARIES = [text.upper() for text in TEXTS]


@pytest.fixture
def job(tmp_path):
    return make_job(tmp_path, TEXTS, UppercaseStage())


def run_scheduler(job, *, retry_failed=False, **runner_options):
    runner = FakeRoundRunner(job, **runner_options)
    RetryScheduler(job, job.get_pending_shards(retry_failed), runner).run()
    return runner


def get_failures(job):
    return [failure for receipt in job.run.read_receipts() for failure in receipt.failures]


def test_shards_are_grouped_into_batches(job):
    runner = run_scheduler(job, shards_per_batch=2)
    assert runner.get_shard_indices() == [[[0, 1], [2]]]
    assert read_summaries(job) == SUMMARIES


def test_round_size_is_limited(job, monkeypatch):
    monkeypatch.setattr(retry_scheduler, "_BATCHES_PER_ROUND", 1)
    monkeypatch.setattr(retry_scheduler, "_BATCHES_PER_ACTOR", 2)
    runner = run_scheduler(job)
    assert runner.get_shard_indices() == [[[0], [1]], [[2]]]
    assert [spec.completed_count for spec in runner.specs] == [0, 2 * SHARD_SIZE]


def test_lost_shard_is_retried_in_next_round(job):
    runner = run_scheduler(job, death_counts={TEXTS[0]: 1})
    assert runner.get_shard_indices() == [[[0], [1], [2]], [[0]]]
    assert read_summaries(job) == SUMMARIES


def test_document_that_kills_one_isolated_worker_succeeds(job):
    run_scheduler(job, death_counts={TEXTS[-1]: 3})
    assert read_summaries(job) == SUMMARIES


def test_document_that_always_kills_worker_fails_individually(job):
    runner = run_scheduler(job, death_counts={TEXTS[-1]: 99})

    assert runner.get_shard_indices() == [[[0], [1], [2]], [[2]], [[2], [2], [2]], [[2]]]
    assert [spec.writes_shards for spec in runner.specs] == [True, True, False, False]
    assert [spec.expects_failures for spec in runner.specs] == [False, False, False, True]
    assert read_summaries(job) == SUMMARIES[:-1]
    [failure] = get_failures(job)
    assert failure.id == str(len(TEXTS) - 1)
    assert "exited twice" in failure.reason


def test_missing_shards_run_before_failed_documents(job):
    run_scheduler(job, death_counts={TEXTS[0]: 99})
    job.run.store.delete("receipts/part-000002.json")

    # A worker would die if the retry processed the document that already has a row.
    runner = run_scheduler(job, retry_failed=True, death_counts={TEXTS[1]: 99})

    assert runner.get_shard_indices() == [[[2]], [[0]]]
    assert [spec.expects_failures for spec in runner.specs] == [False, True]
    assert read_summaries(job) == SUMMARIES
    assert get_failures(job) == []


@pytest.mark.parametrize(("error", "cause"), [(None, "start-up"), ("NodeDiedError", "NodeDied")])
def test_consecutive_stalled_rounds_abort_job(job, error, cause):
    with pytest.raises(PgaError, match=cause) as raised:
        run_scheduler(job, stalled_rounds=(0, 1, 2), error=error)
    assert raised.value.code is ErrorCode.WORKER_DIED
    assert job.run.read_receipts() == []


def test_stalled_rounds_count_against_no_shard_and_reset_after_progress(job):
    runner = run_scheduler(job, stalled_rounds=(0, 1, 3, 4), death_counts={TEXTS[0]: 1})
    assert [spec.writes_shards for spec in runner.specs] == [True] * 6
    assert read_summaries(job) == SUMMARIES
