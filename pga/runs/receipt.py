"""The record of one finished shard."""

from dataclasses import dataclass
from typing import Self

from pga.core.document import DocumentKey
from pga.core.json_types import JsonObject


@dataclass(frozen=True)
class Failure:
    """A document that has no row. It is also one line of `failures.jsonl`."""

    id: str
    split: str | None
    reason: str

    @property
    def key(self) -> DocumentKey:
        return self.split, self.id

    def to_json(self) -> JsonObject:
        return {"id": self.id, "split": self.split, "reason": self.reason}

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        return cls(id=stored["id"], split=stored["split"], reason=stored["reason"])


@dataclass(frozen=True)
class Receipt:
    """Accounts for every document of a shard, as either a row or a failure."""

    shard_index: int
    file_name: str | None  # the Parquet file; None if every document failed
    sha256: str | None
    row_count: int
    truncated_count: int
    written_at: float  # Unix time in seconds
    failures: tuple[Failure, ...]
    stage_seconds: dict[str, float]  # by `Stage.name`

    @property
    def document_count(self) -> int:
        return self.row_count + len(self.failures)

    def to_json(self) -> JsonObject:
        return {
            "shard": self.shard_index,
            "file": self.file_name,
            "sha256": self.sha256,
            "rows": self.row_count,
            "truncated": self.truncated_count,
            "written": self.written_at,
            "failures": [failure.to_json() for failure in self.failures],
            "seconds": self.stage_seconds,
        }

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        return cls(
            shard_index=stored["shard"],
            file_name=stored["file"],
            sha256=stored["sha256"],
            row_count=stored["rows"],
            truncated_count=stored["truncated"],
            written_at=stored["written"],
            failures=tuple(map(Failure.from_json, stored["failures"])),
            stage_seconds=stored["seconds"],
        )
