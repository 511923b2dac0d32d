"""The input of a release: finished runs, or an earlier release in the hub format."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pga.config.presets import is_licensed
from pga.core.errors import ErrorCode, PgaError
from pga.core.hashing import hash_values
from pga.core.json_types import JsonObject
from pga.readers.splits import infer_split, normalize_split
from pga.release.exclusions import ExclusionCounts
from pga.release.output import read_release_record
from pga.release.public_settings import get_public_settings
from pga.runs.run import Run
from pga.runs.schema import get_origin
from pga.runs.structs import CANDIDATE_TYPE
from pga.storage.base import Store
from pga.storage.disk_map import DiskMap, open_disk_map

_GENERATED_ID_PATTERN = re.compile(r"row-\d+")
_MAX_SPLIT_NAME_CHARACTERS = 60


class SourceFile(NamedTuple):
    store: Store
    name: str
    sha256: str
    default_split: str | None = None  # for rows without one, if the input's name implies it


@dataclass
class ReleaseSource:
    """Candidate sets that were all generated with the same settings."""

    settings: JsonObject  # only the public ones
    files: list[SourceFile]
    failed_count: int
    is_release: bool = False  # whether every file belongs to a release, and none to a run
    dataset: str | None = None
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    exclusion_counts: ExclusionCounts = field(
        default_factory=ExclusionCounts
    )  # by earlier releases

    @property
    def min_faithfulness(self) -> float | None:
        return self.settings.get("min_faithfulness")

    @property
    def is_licensed(self) -> bool:
        return is_licensed(self.dataset)

    @property
    def has_text(self) -> bool:
        return "document" in self.schema.names

    def require_faithfulness(self, min_faithfulness: float) -> None:
        """Add the threshold to the settings. The higher threshold of an earlier release remains."""
        threshold = max(float(min_faithfulness), self.min_faithfulness or 0.0)
        self.settings = self.settings | {"min_faithfulness": threshold}

    def iter_tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield one table per file, after verifying its checksum."""
        for file in self.files:
            table = pq.read_table(pa.BufferReader(self._read_verified(file)), columns=columns)
            if file.default_split and "split" in table.column_names:
                splits = table["split"].fill_null(file.default_split)
                table = table.set_column(table.column_names.index("split"), "split", splits)
            yield table

    def get_identity(self) -> JsonObject:
        """Return this source's part of a release's digest."""
        return {"settings": self.settings, "files": [file.sha256 for file in self.files]}

    def _read_verified(self, file: SourceFile) -> bytes:
        content = file.store.read(file.name)
        if content is None or hashlib.sha256(content).hexdigest() != file.sha256:
            fix = "Copy it again." if self.is_release else "Delete it, and rerun the run's command."
            raise PgaError(
                f"{file.name} in {file.store.url} does not match its checksum. {fix}",
                ErrorCode.CORRUPT_DATA,
            )
        return content


def get_release_split(split: str | None) -> str:
    """Return a split name that is valid on the hub and in a path. None becomes train."""
    name = re.sub(r"\W+", "_", normalize_split(split or "train").strip().lower())
    name = name[:_MAX_SPLIT_NAME_CHARACTERS]
    return "all_" if name == "all" else name  # `datasets` reserves the name "all".


def open_sources(urls: Sequence[str]) -> dict[str, ReleaseSource]:
    """Return the sources by configuration name, with every checksum verified.

    Runs with the same settings, such as one run per split, are merged into one source.
    """
    sources: list[ReleaseSource] = []
    index_by_settings: dict[str, int] = {}
    with open_disk_map() as url_by_row:
        for url in urls:
            for source in _open_url(url):
                settings_key = json.dumps(source.settings, sort_keys=True)
                index = index_by_settings.setdefault(settings_key, len(sources))
                _scan_source(source, url, url_by_row, index)
                if index == len(sources):
                    sources.append(source)
                else:
                    _merge_source(sources[index], source, url)
    if len({source.dataset for source in sources}) > 1:
        raise PgaError(
            "These runs are of different data sets. Release each one separately.",
            ErrorCode.INVALID_INPUT,
        )

    sources_by_name: dict[str, ReleaseSource] = {}
    for number, source in enumerate(sources, 1):
        name = source.settings["method"] if len(sources) > 1 else "default"
        sources_by_name[f"{name}-{number}" if name in sources_by_name else name] = source
    return sources_by_name


def _open_url(url: str) -> list[ReleaseSource]:
    run = Run(url)
    record = read_release_record(run.store)
    if record is None:
        return [_open_run(run)]
    if record["format"] != "hub" or not record.get("finished"):
        raise PgaError(
            f"{run.url} is not a finished release in the hub format. Give its runs instead.",
            ErrorCode.INVALID_INPUT,
        )
    return [
        ReleaseSource(
            settings=config["settings"],
            files=_list_files(run.store, config["files"]),
            failed_count=config["failed"],
            is_release=True,
            exclusion_counts=_read_exclusion_counts(config),
        )
        for config in record["configs"].values()
    ]


def _read_exclusion_counts(config: JsonObject) -> ExclusionCounts:
    counts = config.get("faithfulness", {})  # Releases of 0.1.0 lack it.
    return ExclusionCounts(
        counts.get("excluded_candidates", 0), counts.get("excluded_documents", 0)
    )


def _open_run(run: Run) -> ReleaseSource:
    settings = run.read_candidate_settings()
    if settings["kind"] == "dialog":
        raise PgaError(
            f"{run.url} holds dialogs, which have no release format. Share its data/ directory.",
            ErrorCode.INVALID_INPUT,
        )
    manifest = run.read_manifest()
    if not manifest or not manifest["rows"]:
        raise PgaError(
            f"{run.url} has no row, since every document failed.", ErrorCode.INVALID_INPUT
        )
    default_split = infer_split(settings.get("input", {}).get("name", ""))
    return ReleaseSource(
        settings=get_public_settings(settings),
        files=_list_files(run.store, manifest["files"], default_split),
        failed_count=manifest["failed"],
    )


def _list_files(
    store: Store, files: JsonObject, default_split: str | None = None
) -> list[SourceFile]:
    return [SourceFile(store, name, file["sha256"], default_split) for name, file in files.items()]


def _scan_source(source: ReleaseSource, url: str, url_by_row: DiskMap, config_index: int) -> None:
    """Set `source.schema` and `source.dataset`, and reject a row that its configuration has."""
    for table in source.iter_tables():
        # Files of 0.1.0 lack the candidates' scores, which are added before any row is written.
        candidates_field = pa.field("candidates", pa.list_(CANDIDATE_TYPE))
        source.schema = table.schema.set(table.column_names.index("candidates"), candidates_field)
        if not source.is_licensed:  # One licensed file makes the whole source licensed.
            source.dataset = get_origin(table.schema).dataset
        columns = [name for name in ("id", "split", "document") if name in table.column_names]
        for row in table.select(columns).to_pylist():
            split = get_release_split(row["split"])
            row_key = f"{config_index} {split} {row['id']}"
            # Every input without ids numbers its rows from 1, so only the text tells those apart.
            if _GENERATED_ID_PATTERN.fullmatch(row["id"]):
                row_key += f" {hash_values(row.get('document'))}"
            if earlier_url := url_by_row.put_if_absent(row_key, url):
                raise PgaError(
                    f"The id {row['id']!r} of the split {split} is in both {earlier_url} and "
                    f"{url}. Give each document once, or release the runs separately.",
                    ErrorCode.INVALID_INPUT,
                )


def _merge_source(target: ReleaseSource, source: ReleaseSource, url: str) -> None:
    differing_columns = [column.name for column in set(target.schema) ^ set(source.schema)]
    if differing_columns:
        raise PgaError(
            f"{url} differs in the column {min(differing_columns)!r}. Release it separately.",
            ErrorCode.INVALID_INPUT,
        )
    if target.dataset != source.dataset or target.schema.names != source.schema.names:
        raise PgaError(
            f"{url} has another data set or column order. Release it separately.",
            ErrorCode.INVALID_INPUT,
        )
    target.files += source.files
    target.failed_count += source.failed_count
    target.exclusion_counts = target.exclusion_counts.add(source.exclusion_counts)
    target.is_release &= source.is_release
