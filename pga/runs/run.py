"""A run directory: its settings, its shards, and the manifest that marks it as finished."""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa

from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.runs import shards
from pga.runs.identity import describe_differences, get_recipe_version
from pga.runs.receipt import Failure, Receipt
from pga.runs.schema import documents_to_table
from pga.storage.base import encode_json
from pga.storage.factory import open_store

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
# The kinds of run whose rows hold candidate summaries.
CANDIDATE_KINDS = ("generate", "dialog")
READER_THREAD_COUNT = 16

_SETTINGS_NAME = "settings.json"
_FAILURES_NAME = "failures.jsonl"
# Each job that calls a chat model writes one file of counters to this directory.
_CHAT_USAGE_DIRECTORY = "usage"
_MAX_REPORTED_DIFFERENCES = 4


class Run:
    """A shard is finished once its receipt exists, and the run once its manifest exists."""

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.store = open_store(url)
        self.url = self.store.url

    def check_compatible(self, config: JsonObject) -> str | None:
        """Raise `PgaError` unless the directory is empty or holds the run that `config` describes.

        Return the stored precision, or None if the run has not begun.
        """
        stored = self.read_settings()
        if stored is None:
            if not self.store.list_names():
                return None
            stored = self.read_settings()  # A concurrent job may have begun the run meanwhile.
        if stored is None or "format_version" not in stored:
            raise PgaError(
                f"{self.url} holds files that are not a run. Choose another `output`.",
                ErrorCode.OUTPUT_CONFLICT,
            )
        self._check_recipe_version(stored, config)

        requested = _build_settings(config)
        if requested["precision"] == "auto":
            requested["precision"] = stored["precision"]
        if differences := describe_differences(stored, requested):
            summary = "; ".join(differences[:_MAX_REPORTED_DIFFERENCES])
            raise PgaError(
                f"{self.url} holds another run ({summary}). Choose another `output`.",
                ErrorCode.OUTPUT_CONFLICT,
            )
        return stored["precision"]

    def begin(self, config: JsonObject) -> None:
        """Write the settings, or check `config` against them if another job wrote them first."""
        content = encode_json(_build_settings(config))
        if not self.store.compare_and_swap(_SETTINGS_NAME, None, content):
            self.check_compatible(config)

    def mark_unfinished(self) -> None:
        """Delete the manifest. Call this before any shard changes."""
        self.store.delete(shards.MANIFEST_NAME)

    def write_shard(
        self,
        shard_index: int,
        documents: Sequence[Document],
        kind: str,
        stage_seconds: dict[str, float],
        passthrough_schema: pa.Schema | None = None,
    ) -> None:
        to_table = partial(documents_to_table, kind=kind, passthrough_schema=passthrough_schema)
        shards.write_shard(self.store, shard_index, documents, to_table, stage_seconds)

    def finish(self, document_count: int) -> JsonObject:
        """Write `failures.jsonl` and then the manifest, and return the manifest."""
        receipts = self.read_receipts()
        finished_count = sum(receipt.document_count for receipt in receipts)
        if finished_count != document_count:
            raise PgaError(
                f"{self.url} accounts for {finished_count} of {document_count} documents. "
                "Run the same command again.",
                ErrorCode.UNFINISHED,
            )
        manifest = _build_manifest(receipts)
        if usage_names := self.store.list_names(_CHAT_USAGE_DIRECTORY):
            usages = (Counter(self.read_json(name)) for name in usage_names)
            manifest["llm"] = sum(usages, Counter[str]())

        failure_lines = [
            json.dumps(failure.to_json()) + "\n"
            for receipt in receipts
            for failure in receipt.failures
        ]
        self.store.write(_FAILURES_NAME, "".join(failure_lines).encode())
        self.store.write_json(shards.MANIFEST_NAME, manifest)
        logger.info(
            "Finished %s: %d rows, %d failures", self.url, manifest["rows"], manifest["failed"]
        )
        return manifest

    def read_json(self, name: str) -> JsonObject | None:
        """Return the decoded file, or None if it does not exist."""
        content = self.store.read(name)
        if content is None:
            return None
        try:
            return json.loads(content)
        except ValueError as error:
            raise PgaError(
                f"{name} in {self.url} is corrupt ({error}). Copy it again.",
                ErrorCode.CORRUPT_DATA,
            ) from error

    def read_settings(self) -> JsonObject | None:
        return self.read_json(_SETTINGS_NAME)

    def read_manifest(self) -> JsonObject | None:
        return self.read_json(shards.MANIFEST_NAME)

    def read_receipts(self) -> list[Receipt]:
        """Return the receipts of the finished shards, in shard order."""
        receipt_names = self.store.list_names(shards.RECEIPT_DIRECTORY)
        with ThreadPoolExecutor(READER_THREAD_COUNT) as pool:
            contents = pool.map(self.read_json, receipt_names)
            receipts = [Receipt.from_json(content) for content in contents if content]

        # A receipt is stale if its shard's data file has since been deleted or created.
        data_names = set(self.store.list_names(shards.DATA_DIRECTORY))
        return [
            receipt
            for receipt in receipts
            if bool(receipt.file_name) == (shards.get_data_name(receipt.shard_index) in data_names)
        ]

    def read_failures(self) -> list[Failure]:
        """Return the failures of a finished run."""
        content = self.store.read(_FAILURES_NAME) or b""
        return [Failure.from_json(json.loads(line)) for line in content.splitlines()]

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        """Return the rows of one data file."""
        return shards.parse_table(self.store, name, self.store.read(name), columns)

    def list_data_names(self) -> list[str]:
        """Return the names of the data files written so far, in shard order."""
        names = self.store.list_names(shards.DATA_DIRECTORY)
        return [name for name in names if shards.is_data_name(name)]

    def iter_tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield the rows written so far, one table per shard, in input order."""
        for name in self.list_data_names():
            yield self.read_table(name, columns)

    def check_complete(self) -> None:
        """Raise `PgaError` unless the run is finished and has all of its data files."""
        manifest = self.read_manifest()
        if not manifest:
            raise PgaError(
                f"{self.url} is not finished. Run its command again to finish it.",
                ErrorCode.UNFINISHED,
            )
        self._check_format_version(manifest)
        if missing_names := sorted(manifest["files"].keys() - self.list_data_names()):
            raise PgaError(
                f"{self.url} has lost {missing_names[0]}. Run its command again to restore it.",
                ErrorCode.CORRUPT_DATA,
            )

    def read_candidate_settings(self, *, allow_unfinished: bool = False) -> JsonObject:
        """Return the settings, or raise `PgaError` if this is not a complete run of candidates."""
        settings = self.read_settings()
        if not settings and not any(self.store.walk()):
            raise PgaError(f"There is no run at {self.url}. Check the path.", ErrorCode.NOT_FOUND)
        if not settings or settings.get("kind") not in CANDIDATE_KINDS:
            raise PgaError(
                f"{self.url} is not a run of candidates. Use the output of `pga generate`.",
                ErrorCode.INVALID_INPUT,
            )
        if allow_unfinished and not self.read_manifest():
            self._check_format_version(settings)
        else:
            self.check_complete()
        return settings

    def _check_format_version(self, stored: JsonObject) -> None:
        if stored.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise PgaError(
                f"{self.url} was written by a newer pga. Upgrade pga.",
                ErrorCode.UNSUPPORTED_FORMAT_VERSION,
            )

    def _check_recipe_version(self, stored: JsonObject, config: JsonObject) -> None:
        stored_version = get_recipe_version(stored)
        current_version = get_recipe_version(config)
        if stored_version == current_version:
            return
        message = (
            f"{self.url} was written with recipe version {stored_version}, but this pga uses "
            f"version {current_version}. The algorithm changed, so it cannot be resumed. "
            "Choose another `output`."
        )
        if stored.get("kind") in CANDIDATE_KINDS:
            message += " `pga export` still writes its finished rows."
        raise PgaError(message, ErrorCode.RECIPE_VERSION_MISMATCH)


def _build_settings(config: JsonObject) -> JsonObject:
    return {"format_version": FORMAT_VERSION, **config}


def _build_manifest(receipts: list[Receipt]) -> JsonObject:
    stage_names = dict.fromkeys(name for receipt in receipts for name in receipt.stage_seconds)
    return {
        "format_version": FORMAT_VERSION,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "documents": sum(receipt.document_count for receipt in receipts),
        "rows": sum(receipt.row_count for receipt in receipts),
        "failed": sum(len(receipt.failures) for receipt in receipts),
        "truncated": sum(receipt.truncated_count for receipt in receipts),
        "seconds": {
            name: round(sum(receipt.stage_seconds.get(name, 0) for receipt in receipts), 2)
            for name in stage_names
        },
        "files": {
            receipt.file_name: {"rows": receipt.row_count, "sha256": receipt.sha256}
            for receipt in receipts
            if receipt.file_name
        },
    }
