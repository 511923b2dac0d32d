"""Writes a shard so that concurrent writers of the same shard cannot corrupt it.

The data file is the source of truth. A stored row is never changed or lost: a writer only adds
rows, by compare-and-swap against the content that it has read. The receipt is written afterwards,
and describes that content.
"""

import hashlib
import logging
import re
import time
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pga.core.document import Document, DocumentKey
from pga.core.errors import ErrorCode, PgaError
from pga.runs.receipt import Failure, Receipt
from pga.storage.base import Store

logger = logging.getLogger(__name__)

MANIFEST_NAME = "manifest.json"
DATA_DIRECTORY = "data"
RECEIPT_DIRECTORY = "receipts"

_DATA_NAME_PATTERN = re.compile(rf"{DATA_DIRECTORY}/part-\d+\.parquet")


def get_data_name(shard_index: int) -> str:
    return f"{DATA_DIRECTORY}/part-{shard_index:06d}.parquet"


def is_data_name(name: str) -> bool:
    return _DATA_NAME_PATTERN.fullmatch(name) is not None


def parse_table(
    store: Store, name: str, content: bytes | None, columns: list[str] | None = None
) -> pa.Table:
    """Parse the `content` of a data file. `store` and `name` are for the error message."""
    try:
        return pq.read_table(pa.BufferReader(content), columns=columns)
    except (pa.ArrowException, OSError, TypeError) as error:
        raise PgaError(
            f"{name} in {store.url} is corrupt. Delete it, and run its command again.",
            ErrorCode.CORRUPT_DATA,
        ) from error


def get_document_keys(table: pa.Table | None) -> list[DocumentKey]:
    if table is None:
        return []
    return list(zip(table["split"].to_pylist(), table["id"].to_pylist(), strict=True))


def write_shard(
    store: Store,
    shard_index: int,
    documents: Sequence[Document],
    to_table: Callable[[Sequence[Document]], pa.Table],
    stage_seconds: dict[str, float],
) -> None:
    """Add the rows that the shard's data file lacks, and write its receipt."""
    data_name = get_data_name(shard_index)
    receipt_name = f"{RECEIPT_DIRECTORY}/part-{shard_index:06d}.json"

    # The data file as last seen. The first pass assumes that there is none, which saves a read.
    content: bytes | None = None
    while True:
        table = None if content is None else parse_table(store, data_name, content)
        stored_keys = set(get_document_keys(table))
        new_documents = [
            document
            for document in documents
            if not document.error and document.key not in stored_keys
        ]

        if new_documents:
            if table is None:
                table = to_table(new_documents)
            else:
                # Both describe the content that is about to be replaced.
                store.delete(MANIFEST_NAME)
                store.delete(receipt_name)
                table = _merge_in_input_order(table, to_table(new_documents), documents)
            new_content = _serialize_table(table)
            if not store.compare_and_swap(data_name, content, new_content):
                content = store.read(data_name)
                continue
            content = new_content
        elif content is None:
            # Every document failed in this writer, but another writer may have stored rows.
            content = store.read(data_name)
            if content is not None:
                continue

        receipt = _build_receipt(shard_index, documents, table, content, stage_seconds)
        store.write_json(receipt_name, receipt.to_json())

        # If documents are missing, another writer may have added them, making the receipt stale.
        latest_content = store.read(data_name) if receipt.failures else content
        if latest_content == content:
            logger.info(
                "Wrote shard %d of %s: %d rows, %d failures",
                shard_index,
                store.url,
                receipt.row_count,
                len(receipt.failures),
            )
            return
        content = latest_content


def _merge_in_input_order(
    stored_table: pa.Table, new_table: pa.Table, documents: Sequence[Document]
) -> pa.Table:
    input_indices = {document.key: index for index, document in enumerate(documents)}
    table = pa.concat_tables([stored_table, new_table])
    return table.take(np.argsort([input_indices[key] for key in get_document_keys(table)]))


def _serialize_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def _build_receipt(
    shard_index: int,
    documents: Sequence[Document],
    table: pa.Table | None,
    content: bytes | None,
    stage_seconds: dict[str, float],
) -> Receipt:
    stored_keys = set(get_document_keys(table))
    truncated_count = 0
    if table is not None and "truncated" in table.column_names:
        truncated_count = sum(table["truncated"].to_pylist())
    return Receipt(
        shard_index=shard_index,
        file_name=get_data_name(shard_index) if content else None,
        sha256=hashlib.sha256(content).hexdigest() if content else None,
        row_count=len(stored_keys),
        truncated_count=truncated_count,
        written_at=round(time.time(), 3),
        failures=tuple(
            Failure(document.id, document.split, str(document.error))
            for document in documents
            if document.key not in stored_keys
        ),
        stage_seconds=stage_seconds,
    )
