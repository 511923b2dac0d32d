"""A corpus of support dialogs."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import partial

from pga.config.presets import TWEETSUMM
from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.readers.base_corpus import BaseCorpus, ParsedDocument, RecordParser
from pga.readers.dialog import tweets
from pga.readers.dialog.assembler import DialogAssembler
from pga.readers.dialog.columns import DialogColumns
from pga.readers.dialog.labels import LabelTable
from pga.readers.dialog.speakers import Speakers
from pga.readers.dispatch import TABLE_READERS, format_extensions, read_location, read_table
from pga.readers.file_selection import FileSelection
from pga.readers.files import InputFile
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.readers.record import MAX_TEXT_CHARACTERS, TOO_LARGE_ERROR, Record


@dataclass(frozen=True)
class DialogCorpus(BaseCorpus):
    """Dialogs from files (`input`), or else from TweetSumm's default directory (`dataset`)."""

    _document_noun = "dialog"

    input: str | None = None
    dataset: str | None = None
    labels: LabelTable | None = None  # several corpora may share one table
    split: str | None = None
    limit: int | None = None
    columns: DialogColumns = field(default_factory=DialogColumns)
    speakers: Speakers = field(default_factory=Speakers)
    # If False, TweetSumm's files are ignored, and every thread of twcs.csv becomes a dialog.
    with_tweetsumm: bool = True

    def __post_init__(self) -> None:
        if self.dataset not in (None, TWEETSUMM):
            raise PgaError(
                f"`dataset` is {self.dataset!r}; the only dialog data set is {TWEETSUMM}.",
                ErrorCode.INVALID_SETTING,
            )
        if not self.input and not self.dataset:
            raise PgaError(
                "There are no dialogs to read. Set `input` to a file.", ErrorCode.INVALID_SETTING
            )

    @property
    def location(self) -> str:
        return self.input or tweets.get_default_location()

    def _create_parser(self, notes: list[str]) -> RecordParser:
        return _DialogRecordParser(self, notes)

    def _check_corpus(self, corpus: MaterializedCorpus, notes: list[str]) -> None:
        # If reading stopped at `limit`, unused labels may belong to dialogs that were not read.
        if self.labels and corpus.document_count != self.limit:
            self.labels.check_unused_labels(notes)

    def _iter_records(self, notes: list[str]) -> Generator[Record, None, None]:
        selection = self._select_files()
        if selection.is_run():
            yield from read_location(self.location, self.columns, notes)
            return
        for file in self._list_tables(selection):
            split = file.get_split(after_underscore=True)
            for record in read_table(file, self.columns):
                yield record if record.split == split else record._replace(split=split)

    def _select_files(self) -> FileSelection:
        location = self.location
        try:
            return FileSelection.from_location(location)
        except PgaError as error:
            if self.input:
                raise
            raise PgaError(f"{error} {tweets.DOWNLOAD_ADVICE}", error.code) from None

    def _list_tables(self, selection: FileSelection) -> list[InputFile]:
        with selection.open_listing() as iter_files:
            files = [file for file in iter_files() if file.extension in TABLE_READERS]
        if self.labels and not selection.file_name:
            # The label table may be in the same directory as the dialogs.
            label_selection = FileSelection.from_location(self.labels.location)
            label_url = f"{label_selection.store.url}/{label_selection.file_name}"
            files = [file for file in files if file.url != label_url]
        if not files:
            supported = format_extensions(list(TABLE_READERS))
            raise PgaError(f"{self.location} has no {supported} file.", ErrorCode.NOT_FOUND)
        return files


class _DialogRecordParser(RecordParser):
    """Assembles the dialogs, and adds the labels from the corpus's label table."""

    def __init__(self, corpus: DialogCorpus, notes: list[str]) -> None:
        self._corpus = corpus
        self._assembler = DialogAssembler(
            corpus.columns, corpus.speakers, notes, with_tweetsumm=corpus.with_tweetsumm
        )

    def parse_records(self, records: Iterator[Record]) -> Iterator[ParsedDocument]:
        location = self._corpus.location
        label_table = self._corpus.labels
        for dialog in self._assembler.iter_dialogs(records):
            # This precedes the split filter, so that labels of other splits count as used.
            if label_table:
                dialog.labels += label_table.get_labels(dialog.id)
            allow_missing_split = dialog.error is not None
            finalize = partial(_finalize_dialog, dialog)
            yield ParsedDocument(dialog, location, allow_missing_split, finalize)


def _finalize_dialog(dialog: Document) -> None:
    if dialog.labels:
        dialog.reference = dialog.labels[0].get_text(perspective=None)
    if sum(len(turn.text) for turn in dialog.turns) > MAX_TEXT_CHARACTERS:
        dialog.turns = []
        dialog.mark_failed(f"{dialog.id}: {TOO_LARGE_ERROR.message}", TOO_LARGE_ERROR.code)
