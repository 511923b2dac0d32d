"""The reader loop that articles and dialogs share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, NamedTuple

from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.readers.record import Record
from pga.readers.validator import RecordValidator
from pga.storage.disk_map import open_disk_map

logger = logging.getLogger(__name__)


class ParsedDocument(NamedTuple):
    """A document whose id and split are known, before the split filter is applied."""

    document: Document
    location: str  # for the duplicate id message
    # Whether the document passes the split filter if it has no split.
    allow_missing_split: bool
    # Sets the remaining fields. It is called only if the document passes the split filter.
    finalize: Callable[[], None]


class RecordParser(ABC):
    """Converts the records of one pass over a corpus to documents."""

    @abstractmethod
    def parse_records(self, records: Iterator[Record]) -> Iterator[ParsedDocument]:
        """Yield a failed document for an invalid record. Raise `PgaError` to stop the job."""

    def check_columns(self) -> None:  # noqa: B027
        """Called after the pass. Raise if no record had a required column."""

    def get_dataset(self) -> str | None:
        """Called after the pass. Return the data set that the text came from, if it is known."""
        return None


class BaseCorpus(ABC):
    """An input that can be read any number of times. Subclasses supply records and a parser.

    Readers append messages for the user, such as the number of skipped files, to a `notes` list.
    """

    _document_noun: ClassVar[str]  # what messages call one document

    split: str | None
    limit: int | None

    @property
    @abstractmethod
    def location(self) -> str:
        """The path, URL or data set name that is read."""

    @abstractmethod
    def _iter_records(self, notes: list[str]) -> Generator[Record, None, None]: ...

    @abstractmethod
    def _create_parser(self, notes: list[str]) -> RecordParser: ...

    def _get_selected_split(self) -> str | None:
        return self.split

    def _get_split_setting(self) -> str:
        return "split"

    def _check_corpus(self, corpus: MaterializedCorpus, notes: list[str]) -> None:  # noqa: B027
        """Run the checks that apply only if this corpus is a job's whole input."""

    @contextmanager
    def materialize(self) -> Iterator[MaterializedCorpus]:
        """Read and validate the whole corpus into a temporary file, which is deleted on exit."""
        notes: list[str] = []
        parser = self._create_parser(notes)
        name = Path(self.location).name.split(".")[0].strip("*") or "corpus"
        documents = self._read_documents(parser, notes)
        with MaterializedCorpus.open_temporary(name, documents) as materialized_corpus:
            self._check_corpus(materialized_corpus, notes)
            logger.info(
                "Materialized %d documents (%d failed) from %s",
                materialized_corpus.document_count,
                materialized_corpus.failed_count,
                self.location,
            )
            yield replace(materialized_corpus, dataset=parser.get_dataset(), notes=tuple(notes))

    def iter_documents(self, notes: list[str] | None = None) -> Iterator[Document]:
        """Yield every document, including failed ones.

        An error of the whole corpus, such as a missing column, may be raised only at the end.
        """
        if notes is None:
            notes = []
        return self._read_documents(self._create_parser(notes), notes)

    def iter_valid_documents(self, notes: list[str] | None = None) -> Iterator[Document]:
        """Like `iter_documents`, but skip failed documents and report their count in `notes`."""
        failed_count = 0
        first_error = None
        for document in self.iter_documents(notes):
            if document.error:
                failed_count += 1
                first_error = first_error or document.error
            else:
                yield document
        if failed_count and notes is not None:
            notes.append(
                f"{self._document_noun.capitalize()}s that cannot be used: {failed_count:,} "
                f"(the first is {first_error})."
            )

    def _read_documents(self, parser: RecordParser, notes: list[str]) -> Iterator[Document]:
        with open_disk_map() as location_by_key, closing(self._iter_records(notes)) as records:
            validator = RecordValidator(self._get_selected_split(), location_by_key)
            for document, location, allow_missing_split, finalize in parser.parse_records(records):
                if not validator.is_selected(document, allow_missing_split=allow_missing_split):
                    continue
                validator.check_unique_id(document, location)
                finalize()
                validator.count_document(document)
                yield document
                if validator.document_count == self.limit:
                    break

        parser.check_columns()
        validator.check_split_exists(self.location, self._get_split_setting())
        if not validator.valid_count:
            raise self._make_no_documents_error(validator.first_failed_document, notes)

    def _make_no_documents_error(
        self, first_failed_document: Document | None, notes: list[str]
    ) -> PgaError:
        advice = " ".join([*notes, "Check the input."])
        if first_failed_document:
            cause = first_failed_document.error
            if first_failed_document.error_code == ErrorCode.INVALID_JSON:
                advice = "JSON must be an array of objects, or have one object on each line."
        elif self.split:
            cause = f"none is in the split {self.split!r}"
        else:
            cause = "it is empty"
        return PgaError(
            f"{self.location} has no usable {self._document_noun} ({cause}). {advice}",
            ErrorCode.INVALID_INPUT,
        )
