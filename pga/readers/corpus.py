"""A corpus of articles."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pga.config.presets import DATASET_PRESETS, LICENCE_COLUMN, LICENCES, is_licensed
from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.readers.article_parser import parse_article, parse_list_columns
from pga.readers.base_corpus import BaseCorpus, ParsedDocument, RecordParser
from pga.readers.columns import Columns, get_passthrough_role, make_missing_column_error
from pga.readers.datasets import nyt
from pga.readers.dispatch import read_location
from pga.readers.formats.arrow import read_hub_dataset
from pga.readers.record import Record
from pga.readers.splits import normalize_split
from pga.runs.schema import RESERVED_COLUMN_NAMES

_SAMPLE_PATH = Path(__file__).with_name("datasets") / "sample.jsonl"
# Bounds memory if every record has different keys.
_MAX_TRACKED_COLUMNS = 1000


@dataclass(frozen=True)
class Corpus(BaseCorpus):
    """Articles from files (`input`), or else from `dataset`: a preset, NAME or NAME:CONFIG."""

    _document_noun = "row"

    input: str | None = None
    dataset: str | None = None
    split: str | None = None
    limit: int | None = None
    columns: Columns = field(default_factory=Columns)
    # Any of "reference", "edus" and "candidates". A document fails if one of them is empty.
    required_fields: tuple[str, ...] = ()
    # Whether to read the input's `edus` and `plans` columns.
    with_edus: bool = False
    with_plans: bool = False
    # Used if `split` is None. Unlike `split`, it also selects the records that have no split.
    default_split: str | None = None
    # The name of the setting that selects the split, for error messages.
    split_setting: str = "split"

    def __post_init__(self) -> None:
        if not self.input and not self.dataset:
            raise PgaError(
                "There is nothing to read. Set `input` to a file, or try `dataset=sample`.",
                ErrorCode.INVALID_SETTING,
            )
        if self.input and self.dataset and self.dataset not in DATASET_PRESETS:
            raise PgaError(
                f"With `input`, `dataset` must be one of {', '.join(DATASET_PRESETS)}.",
                ErrorCode.INVALID_SETTING,
            )
        passthrough_names = {name.lower() for name in self.columns.passthrough}
        if reserved_names := passthrough_names & RESERVED_COLUMN_NAMES:
            raise PgaError(
                f"The column name {min(reserved_names)!r} is reserved in a run. "
                "Rename the input column to use it with `keep_column`.",
                ErrorCode.INVALID_SETTING,
            )

    @property
    def location(self) -> str:
        return self.input or str(self.dataset)

    def _get_selected_split(self) -> str | None:
        return self.split or self.default_split

    def _get_split_setting(self) -> str:
        return self.split_setting

    def _create_parser(self, notes: list[str]) -> RecordParser:
        return _ArticleRecordParser(self, notes)

    def _iter_records(self, notes: list[str]) -> Generator[Record, None, None]:
        if self.input:
            location = self.input
        elif self.dataset == "nyt":
            location = nyt.get_default_location()
        elif self.dataset == "sample":
            location = str(_SAMPLE_PATH)
        else:
            yield from self._iter_hub_records()
            return
        split = self._get_selected_split()
        yield from read_location(
            location,
            self.columns,
            notes,
            is_nyt=self.dataset == "nyt",
            nyt_split=split and normalize_split(split),
        )

    def _iter_hub_records(self) -> Iterator[Record]:
        hub_name = str(self.dataset)
        split = self.split
        # Only the presets are known to use the standard split names.
        if preset := DATASET_PRESETS.get(hub_name):
            hub_name = str(preset.hub_name)
            split = split and normalize_split(split)
        name, _, config = hub_name.partition(":")
        return read_hub_dataset(name, config or None, split)


class _ArticleRecordParser(RecordParser):
    """Converts each record to one document, and tracks the columns and data sets observed."""

    def __init__(self, corpus: Corpus, notes: list[str]) -> None:
        self._corpus = corpus
        self._notes = notes
        self._observed_columns: dict[str, None] = {}  # an ordered set
        self._observed_roles: set[str] = set()
        self._observed_datasets: set[str | None] = set()
        self._list_roles = []
        if corpus.with_edus:
            self._list_roles.append("edus")
        if corpus.with_plans:
            self._list_roles.append("plans")
        if "candidates" in corpus.required_fields:
            self._list_roles.append("candidates")

    def parse_records(self, records: Iterator[Record]) -> Iterator[ParsedDocument]:
        previous_names: tuple[str, ...] = ()
        column_by_role: dict[str, str] = {}
        for record_number, record in enumerate(records, 1):
            names = tuple(record.values)
            if names != previous_names:
                column_by_role = self._resolve_roles(names, record.location)
                previous_names = names
            document = parse_article(record, column_by_role, record_number)
            # A malformed record has no readable split, so it may belong to the selected one.
            allow_missing_split = record.error is not None or not self._corpus.split
            finalize = partial(self._finalize_document, document, record, column_by_role)
            yield ParsedDocument(document, record.location, allow_missing_split, finalize)

    def _resolve_roles(self, names: tuple[str, ...], location: str) -> dict[str, str]:
        if len(self._observed_columns) < _MAX_TRACKED_COLUMNS:
            self._observed_columns.update(dict.fromkeys(names))
        column_by_role = self._corpus.columns.resolve_roles(names, location)
        self._observed_roles.update(column_by_role)
        return column_by_role

    def _finalize_document(
        self, document: Document, record: Record, column_by_role: dict[str, str]
    ) -> None:
        parse_list_columns(document, record, column_by_role, self._list_roles)
        if document.error:
            return
        for field_name in self._corpus.required_fields:
            if not getattr(document, field_name):
                message = f"{record.location}: the row has no {field_name}"
                document.mark_failed(message, ErrorCode.INVALID_INPUT)
                return

        document.passthrough_columns = self._get_passthrough_values(record, column_by_role)
        licensed_dataset = self._get_licensed_dataset(record)
        if licensed_dataset:
            document.passthrough_columns[LICENCE_COLUMN] = LICENCES[licensed_dataset]
        self._observed_datasets.add(licensed_dataset or record.origin.dataset)

    def _get_passthrough_values(
        self, record: Record, column_by_role: dict[str, str]
    ) -> dict[str, Any]:
        """If the input is a run, its passthrough columns are retained."""
        values = {name: record.values.get(name) for name in record.origin.passthrough_columns}
        for name in self._corpus.columns.passthrough:
            column = column_by_role.get(get_passthrough_role(name), name)
            values[name] = record.values.get(column)
        return values

    def _get_licensed_dataset(self, record: Record) -> str | None:
        source_datasets = (self._corpus.dataset, record.origin.dataset)
        record_licence = record.values.get(LICENCE_COLUMN)
        for dataset, licence in LICENCES.items():
            if dataset in source_datasets or record_licence == licence:
                return dataset
        return None

    def get_dataset(self) -> str | None:
        # One licensed record makes the whole corpus licensed.
        for dataset in self._observed_datasets:
            if is_licensed(dataset):
                return dataset
        # With `input`, a preset supplies only settings, and is not the source of the text.
        dataset = self._corpus.dataset
        if dataset and not self._corpus.input:
            is_local_path = dataset not in DATASET_PRESETS and Path(dataset.split(":")[0]).exists()
            if not is_local_path:
                return dataset
        if len(self._observed_datasets) == 1:
            return next(iter(self._observed_datasets))
        return None

    def check_columns(self) -> None:
        names = self._observed_columns
        if not names:
            return
        corpus = self._corpus
        if "candidates" in corpus.required_fields and "candidates" not in names:
            advice = "Add it, with a list of texts in each row."
            raise make_missing_column_error("candidates", corpus.location, names, advice)

        for role in corpus.columns.configurable_roles:
            is_required = role in ("text", *corpus.required_fields) or getattr(corpus.columns, role)
            if is_required and role not in self._observed_roles:
                description = corpus.columns.describe_missing_role(role, names)
                message = " ".join([corpus.location, description, *self._notes])
                raise PgaError(message, ErrorCode.INVALID_INPUT)

        for name in corpus.columns.passthrough:
            if get_passthrough_role(name) not in self._observed_roles:
                advice = "Change `keep_column`."
                raise make_missing_column_error(name, corpus.location, names, advice)
