"""Shard writers that race or are interrupted."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from pga.core.document import Candidate, Document
from pga.core.errors import ErrorCode, PgaError
from pga.runs.run import Run
from pga.runs.status import get_run_status

DOCUMENT_IDS = "abcdef"
CONFIG = {"kind": "generate", "recipe_version": 1, "precision": "fp32", "input": {"documents": 6}}


@pytest.fixture(params=["local", "s3"])
def run(request, tmp_path):
    run = Run(tmp_path if request.param == "local" else request.getfixturevalue("s3_url"))
    run.begin(CONFIG)
    return run


def write_shard(run, summary, succeeded_ids):
    """Write shard 0, in which the documents that are not in `succeeded_ids` fail."""
    documents = [
        Document(document_id, "Text.", candidates=[Candidate(summary)])
        for document_id in DOCUMENT_IDS
    ]
    for document in documents:
        if document.id not in succeeded_ids:
            document.mark_failed("it failed", ErrorCode.UNEXPECTED)
    run.write_shard(0, documents, "generate", {})


def finish_and_read(run):
    """Return the (id, summary) of every row, and the ids of the failed documents."""
    rows = [(row["id"], row["summary"]) for table in run.iter_tables() for row in table.to_pylist()]
    assert get_run_status(run, verify=True).corrupt_files == []
    run.finish(len(DOCUMENT_IDS))
    return rows, [failure.id for failure in run.read_failures()]


def test_later_writer_only_adds_rows(run):
    write_shard(run, "1", succeeded_ids="")
    write_shard(run, "2", succeeded_ids="be")
    assert finish_and_read(run) == ([("b", "2"), ("e", "2")], list("acdf"))

    write_shard(run, "3", succeeded_ids="abc")
    assert run.read_manifest() is None
    write_shard(run, "4", succeeded_ids="")
    assert finish_and_read(run) == ([("a", "3"), ("b", "2"), ("c", "3"), ("e", "2")], list("df"))


@pytest.mark.parametrize("seed", range(5))
def test_concurrent_writers_store_each_document_once(tmp_path, seed):
    Run(tmp_path).begin(CONFIG)
    rng = random.Random(seed)
    ids_by_writer = [rng.sample("abcde", rng.randrange(3)) for _ in range(6)]
    with ThreadPoolExecutor(len(ids_by_writer)) as pool:
        list(pool.map(lambda ids: write_shard(Run(tmp_path), "Sum.", ids), ids_by_writer))

    rows, failed_ids = finish_and_read(Run(tmp_path))
    row_ids = [document_id for document_id, _ in rows]
    assert row_ids == sorted(set().union(*ids_by_writer))
    assert sorted(row_ids + failed_ids) == list(DOCUMENT_IDS)


def test_shard_with_stale_receipt_is_not_finished(run):
    receipt_name = "receipts/part-000000.json"
    write_shard(run, "1", succeeded_ids="")
    stale_receipt = run.store.read(receipt_name)
    write_shard(run, "2", succeeded_ids="a")
    run.store.write(receipt_name, stale_receipt)
    assert run.read_receipts() == []


def test_begin_rejects_second_job_with_different_config(run):
    run.begin(CONFIG)
    with pytest.raises(PgaError, match="precision was fp32, now int8"):
        run.begin(CONFIG | {"precision": "int8"})
    assert run.read_settings()["precision"] == "fp32"
