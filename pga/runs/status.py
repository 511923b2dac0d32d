"""The progress of a run, computed from its files."""

import hashlib
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.runs.receipt import Receipt
from pga.runs.run import READER_THREAD_COUNT, Run

# Throughput is measured on the latest shards only, because the cluster may have been resized.
_RECENT_SHARD_COUNT = 50
# A run counts as stopped once it has written no shard for longer than both of these.
_MAX_IDLE_SECONDS = 600
_MAX_IDLE_SHARD_INTERVALS = 10
# The "LOCATION: " prefix of a failure reason, which is removed to group failures by cause.
_LOCATION_PREFIX_PATTERN = re.compile(
    r"^.*?(?: (?:lines?|rows?|item) \d+(?: to \d+)?|\.(?:txt|story|xml)\S*): "
)


@dataclass(frozen=True, kw_only=True)
class RunStatus:
    is_finished: bool
    document_count: int
    row_count: int
    failed_count: int
    remaining_count: int
    failure_counts: dict[str, int]  # by cause, in descending order
    documents_per_second: float | None  # None until two shards are finished
    remaining_seconds: float | None  # also None if the run has stopped
    seconds_since_last_shard: float | None
    corrupt_files: list[str] | None  # None unless checksums were verified

    def to_json(self) -> JsonObject:
        """Return the object that `pga status --json` prints."""
        status_json: JsonObject = {
            "finished": self.is_finished,
            "documents": self.document_count,
            "rows": self.row_count,
            "failed": self.failed_count,
            "left": self.remaining_count,
            "reasons": self.failure_counts,
            "documents_a_second": self.documents_per_second,
            "seconds_left": self.remaining_seconds,
            "seconds_since_a_shard": self.seconds_since_last_shard,
        }
        if self.corrupt_files is not None:
            status_json["damaged"] = self.corrupt_files
        return status_json


class _Throughput(NamedTuple):
    seconds_since_last_shard: float | None = None
    documents_per_second: float | None = None
    remaining_seconds: float | None = None


def get_run_status(run: Run, verify: bool = False) -> RunStatus:
    """With `verify`, also read every data file and compare its checksum."""
    settings = run.read_settings()
    if not settings or "input" not in settings or settings["kind"].startswith("train"):
        raise PgaError(
            f"{run.url} is not a run. Use the `output` of `pga generate`.", ErrorCode.INVALID_INPUT
        )
    receipts = run.read_receipts()
    failure_counts = Counter(
        _LOCATION_PREFIX_PATTERN.sub("", failure.reason)
        for receipt in receipts
        for failure in receipt.failures
    )
    document_count = settings["input"]["documents"]
    row_count = sum(receipt.row_count for receipt in receipts)
    remaining_count = document_count - row_count - failure_counts.total()
    throughput = _measure_throughput(receipts, remaining_count)
    return RunStatus(
        is_finished=remaining_count == 0 and run.read_manifest() is not None,
        document_count=document_count,
        row_count=row_count,
        failed_count=failure_counts.total(),
        remaining_count=remaining_count,
        failure_counts=dict(failure_counts.most_common()),
        documents_per_second=throughput.documents_per_second,
        remaining_seconds=throughput.remaining_seconds,
        seconds_since_last_shard=throughput.seconds_since_last_shard,
        corrupt_files=_find_corrupt_files(run, receipts) if verify else None,
    )


def _measure_throughput(receipts: list[Receipt], remaining_count: int) -> _Throughput:
    if not receipts:
        return _Throughput()
    by_time = sorted(receipts, key=lambda receipt: (receipt.written_at, receipt.document_count))
    recent = by_time[-_RECENT_SHARD_COUNT:]
    idle_seconds = max(0, time.time() - recent[-1].written_at)
    window_seconds = recent[-1].written_at - recent[0].written_at
    if not window_seconds:
        return _Throughput(idle_seconds)

    # The first shard's documents were processed before the window began.
    documents_per_second = sum(receipt.document_count for receipt in recent[1:]) / window_seconds
    mean_interval_seconds = window_seconds / (len(recent) - 1)
    if idle_seconds >= max(_MAX_IDLE_SECONDS, _MAX_IDLE_SHARD_INTERVALS * mean_interval_seconds):
        return _Throughput(idle_seconds, documents_per_second)
    return _Throughput(idle_seconds, documents_per_second, remaining_count / documents_per_second)


def _find_corrupt_files(run: Run, receipts: list[Receipt]) -> list[str]:
    """Return the data files that are missing or do not match their recorded checksums."""
    expected_checksums = {
        receipt.file_name: receipt.sha256 for receipt in receipts if receipt.file_name
    }
    manifest_files = (run.read_manifest() or {}).get("files", {})
    expected_checksums |= {name: entry["sha256"] for name, entry in manifest_files.items()}

    def compute_checksum(name: str) -> str:
        return hashlib.sha256(run.store.read(name) or b"").hexdigest()

    with ThreadPoolExecutor(READER_THREAD_COUNT) as pool:
        checksums = pool.map(compute_checksum, expected_checksums)
        return [
            name
            for name, checksum in zip(expected_checksums, checksums, strict=True)
            if checksum != expected_checksums[name]
        ]
