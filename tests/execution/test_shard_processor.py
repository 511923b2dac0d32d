import subprocess
import sys

import pytest

from pga.core.errors import ErrorCode
from pga.execution.shard_batch import ShardBatch
from pga.execution.shard_processor import ShardProcessor
from pga.pipeline.stage import StageContext
from tests.execution.fakes import SHARD_SIZE, UppercaseStage, make_job, make_texts, read_summaries


def read_batch(job):
    pending_shards = job.get_pending_shards()
    return ShardBatch.from_corpus(job.corpus, job.get_slices(pending_shards, pending_shards))


def make_processor(job, stages, writer):
    return ShardProcessor(
        job.pipeline, stages, device_type="cpu", context=StageContext(), writer=writer
    )


def test_processor_writes_rows_and_records_failures(tmp_path):
    job = make_job(tmp_path, ["a", "b", "c"], UppercaseStage(bad_texts=("b",)))
    batch = read_batch(job)
    write_urls = []

    processor = make_processor(job, job.pipeline.stages, job.create_writer())
    processor.process(batch, lambda _: None, write_urls.append)

    assert write_urls == [job.run.url]
    assert read_summaries(job) == ["A", "C"]
    assert batch.documents[1].error_code is ErrorCode.UNEXPECTED
    [receipt] = job.run.read_receipts()
    assert [failure.reason for failure in receipt.failures] == ["ValueError: cannot process b"]


def test_processor_without_writer_reports_fraction_of_pipeline_cost(tmp_path):
    stages = [UppercaseStage(relative_cost=1), UppercaseStage(relative_cost=3)]
    job = make_job(tmp_path, make_texts(8), *stages)
    batch = read_batch(job)
    batch.stage_seconds["EarlierStage"] = 2.0
    amounts = []

    make_processor(job, stages[:1], writer=None).process(batch, amounts.append)

    assert amounts == [2.0]
    assert list(batch.stage_seconds) == ["EarlierStage", "UppercaseStage"]
    assert [stage.is_set_up for stage in stages] == [True, False]
    assert job.run.read_receipts() == []


def test_writer_divides_seconds_by_document_count(tmp_path):
    job = make_job(tmp_path, make_texts(SHARD_SIZE + 8), UppercaseStage())
    batch = read_batch(job)
    make_processor(job, job.pipeline.stages, writer=None).process(batch, lambda _: None)
    batch.stage_seconds = {"UppercaseStage": 40.0}

    job.create_writer().write(batch)

    seconds = [receipt.stage_seconds["UppercaseStage"] for receipt in job.run.read_receipts()]
    assert seconds == pytest.approx([SHARD_SIZE, 8])


def test_shard_batch_does_not_import_torch():
    script = "import sys, pga.execution.shard_batch; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
