import pytest

from pga.core.document import Candidate, Document
from pga.core.errors import ErrorCode, PgaError
from pga.runs.csv_export import export_csv
from pga.runs.run import Run

HEADER = "id,split,summary,faithfulness,truncated,failure"


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path)
    run.begin({"kind": "generate", "recipe_version": 1, "input": {"documents": 4}})
    return run


def write_shard(run, shard_index, document_ids, failed_ids=""):
    documents = [
        Document(document_id, "Text.", candidates=[Candidate("Sum.", faithfulness=0.5)])
        for document_id in document_ids
    ]
    for document in documents:
        if document.id in failed_ids:
            document.mark_failed("empty", ErrorCode.INVALID_INPUT)
    run.write_shard(shard_index, documents, "generate", {})


def get_lines(export):
    return export.content.decode("utf-8-sig").splitlines()


def test_unfinished_run_exports_only_shards_with_receipts(run):
    write_shard(run, 0, "ab", failed_ids="a")
    write_shard(run, 1, "cd")
    run.store.delete("receipts/part-000001.json")
    export = export_csv(run, with_text=False)
    assert get_lines(export) == [HEADER, "b,,Sum.,0.5,false,", "a,,,,,empty"]
    assert not export.is_finished
    assert (export.exported_count, export.document_count) == (2, 4)


def test_retried_document_with_stale_receipt_is_exported_once(run):
    receipt_name = "receipts/part-000000.json"
    write_shard(run, 0, "ab", failed_ids="a")
    stale_receipt = run.store.read(receipt_name)
    write_shard(run, 0, "ab")
    run.store.write(receipt_name, stale_receipt)
    export = export_csv(run, with_text=False)
    assert get_lines(export) == [HEADER, "a,,Sum.,0.5,false,", "b,,Sum.,0.5,false,"]
    assert export.exported_count == 2


def test_run_without_finished_shard_is_rejected(run):
    with pytest.raises(PgaError, match="no finished shard") as error_info:
        export_csv(run, with_text=False)
    assert error_info.value.code == ErrorCode.UNFINISHED


def test_finished_run_exports_all_documents_unless_file_is_missing(run):
    write_shard(run, 0, "ab", failed_ids="a")
    write_shard(run, 1, "cd")
    run.finish(4)
    export = export_csv(run, with_text=False)
    assert [line[0] for line in get_lines(export)[1:]] == list("bcda")
    assert export.is_finished
    assert (export.exported_count, export.document_count) == (4, 4)

    run.store.delete("data/part-000001.parquet")
    with pytest.raises(PgaError, match="part-000001") as error_info:
        export_csv(run, with_text=False)
    assert error_info.value.code == ErrorCode.CORRUPT_DATA
