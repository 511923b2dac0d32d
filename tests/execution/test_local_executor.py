import os
import pickle
from contextlib import nullcontext

import pytest

from pga.core.errors import PgaError
from pga.core.progress import ignore_progress
from pga.execution.local_executor import LocalExecutor
from tests.execution.fakes import (
    SECRET_VARIABLE,
    SHARD_SIZE,
    EchoServiceSpec,
    EchoStage,
    UppercaseStage,
    make_job,
    make_texts,
    read_summaries,
)


def test_executor_writes_all_shards_and_reports_progress(tmp_path):
    texts = make_texts(2 * SHARD_SIZE + 1)
    job = make_job(tmp_path, texts, UppercaseStage(), precision="auto")
    amounts = []

    LocalExecutor().run(job, job.get_pending_shards(), lambda amount, *_: amounts.append(amount))

    assert read_summaries(job) == [text.upper() for text in texts]
    assert amounts == sorted(amounts)
    assert (amounts[0], amounts[-1]) == pytest.approx((0, len(texts)))
    assert job.run.read_settings()["precision"] != "auto"


def test_executor_processes_only_pending_documents(tmp_path):
    texts = make_texts(SHARD_SIZE + 2)
    job = make_job(tmp_path, texts, UppercaseStage(bad_texts=(texts[-1],)))
    LocalExecutor().run(job, job.get_pending_shards(), ignore_progress)
    pending_shards = job.get_pending_shards(retry_failed=True)
    assert pending_shards == {1: {(None, str(len(texts) - 1))}}

    job.pipeline.stages = [UppercaseStage(bad_texts=tuple(texts[:-1]))]
    LocalExecutor(retry_failed=True).run(job, pending_shards, ignore_progress)

    assert read_summaries(job) == [text.upper() for text in texts]
    assert job.get_pending_shards(retry_failed=True) == {}


@pytest.mark.parametrize("text", ["accept", "reject"])
def test_executor_starts_and_closes_service_once(tmp_path, text):
    event_log = tmp_path / "events"
    job = make_job(tmp_path, [text] * 2 * SHARD_SIZE, EchoStage(EchoServiceSpec(event_log)))

    with pytest.raises(PgaError, match="rejected") if text == "reject" else nullcontext():
        LocalExecutor().run(job, job.get_pending_shards(), ignore_progress)

    assert event_log.read_text() == f"start store={job.run.url} retry_failed=False\nclose\n"


def test_executor_leaves_pipeline_unchanged(tmp_path, monkeypatch):
    monkeypatch.setenv(SECRET_VARIABLE, "password")
    job = make_job(tmp_path, ["a"], EchoStage(EchoServiceSpec(tmp_path / "events")))
    pickled_pipeline = pickle.dumps(job.pipeline)

    LocalExecutor().run(job, job.get_pending_shards(), ignore_progress)

    assert read_summaries(job) == [f"a! 8 {os.getpid()}"]
    assert pickle.dumps(job.pipeline) == pickled_pipeline
