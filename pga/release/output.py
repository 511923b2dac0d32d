"""A release's directory. Its record, release.json, is completed last and marks it as finished."""

import hashlib
import json
import re
import threading
from collections import Counter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.runs.identity import get_default_output
from pga.storage.base import Store
from pga.storage.factory import open_store

FORMAT_VERSION = 1
RECORD_NAME = "release.json"

_TARGET_FILE_BYTES = 2**26
_DATA_FILE_PATTERN = re.compile(r"[^/]+/[^/]+/part-\d{5,}\.parquet")


def read_release_record(store: Store) -> JsonObject | None:
    """Return None if `store` holds no release."""
    try:
        record = json.loads(store.read(RECORD_NAME) or "{}")
    except ValueError:
        return None
    if not isinstance(record, dict) or "format_version" not in record:
        return None
    if record["format_version"] > FORMAT_VERSION:
        raise PgaError(
            f"{store.url} was written by a newer pga. Upgrade pga.",
            ErrorCode.UNSUPPORTED_FORMAT_VERSION,
        )
    return record


class ReleaseOutput:
    """Accepts an empty directory, or one that holds the same release, finished or not."""

    def __init__(self, url: str | None, format: str, identity: JsonObject) -> None:
        """`identity` is everything that determines the content. Its key order is hashed too."""
        digest = hashlib.sha256(json.dumps([format, identity]).encode()).hexdigest()
        self._header = {"format_version": FORMAT_VERSION, "format": format, "digest": digest}
        self.store = open_store(url or get_default_output(f"release-{format}", self._header))
        existing_record = read_release_record(self.store) or {}
        if existing_record.get("digest") != digest and any(self.store.walk()):
            raise PgaError(
                f"{self.store.url} holds other files. Choose another `output`.",
                ErrorCode.OUTPUT_CONFLICT,
            )
        self.store.check_writable()
        self._header_lock = threading.Lock()
        self._header_is_written = False
        self._written_data_names = set[str]()

    def write(self, name: str, content: bytes) -> None:
        """Thread-safe. The header waits for the first file, so a rejected release leaves none."""
        with self._header_lock:
            if not self._header_is_written:
                self.store.write_json(RECORD_NAME, self._header)
                self._header_is_written = True
        self.store.write(name, content)
        if _DATA_FILE_PATTERN.fullmatch(name):
            self._written_data_names.add(name)

    def finish(self, record: JsonObject) -> JsonObject:
        """Write the complete record, and return it."""
        if self._written_data_names:
            self._delete_stale_data_files()
        complete_record = self._header | record | {"finished": True}
        self.store.write_json(RECORD_NAME, complete_record)
        self.store.delete_partial_files()
        return complete_record

    def _delete_stale_data_files(self) -> None:
        """Delete the files of an earlier write of this release, which readers would load too."""
        for name in self.store.list_names():
            if _DATA_FILE_PATTERN.fullmatch(name) and name not in self._written_data_names:
                self.store.delete(name)


class _OpenFile(NamedTuple):
    buffer: pa.BufferOutputStream
    writer: pq.ParquetWriter


class SplitWriter:
    """Writes tables as Parquet files under `directory`, with one subdirectory per split."""

    def __init__(self, output: ReleaseOutput, directory: str) -> None:
        self.row_counts = Counter[str]()
        self._output = output
        self._directory = directory
        self._open_files: dict[str, _OpenFile] = {}
        self._written_files: JsonObject = {}

    def write_table(self, split: str, table: pa.Table) -> None:
        if split not in self._open_files:
            buffer = pa.BufferOutputStream()
            writer = pq.ParquetWriter(buffer, table.schema, compression="zstd")
            self._open_files[split] = _OpenFile(buffer, writer)
        open_file = self._open_files[split]
        open_file.writer.write_table(table)
        self.row_counts[split] += len(table)
        if open_file.buffer.tell() >= _TARGET_FILE_BYTES:
            self._close_file(split)

    def close(self) -> JsonObject:
        """Return the fields that describe the files in the release's record."""
        for split in list(self._open_files):
            self._close_file(split)
        return {
            "folder": self._directory,
            "rows": dict(self.row_counts),
            "files": self._written_files,
        }

    def _close_file(self, split: str) -> None:
        open_file = self._open_files.pop(split)
        open_file.writer.close()
        name = f"{self._directory}/{split}/part-{len(self._written_files):05d}.parquet"
        content = open_file.buffer.getvalue().to_pybytes()
        self._output.write(name, content)
        self._written_files[name] = {"sha256": hashlib.sha256(content).hexdigest()}
