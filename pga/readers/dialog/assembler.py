"""Converts records to dialogs. The columns of each record determine its layout."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pga.core.document import Document, DocumentKey, Label, Turn
from pga.core.errors import ErrorCode, PgaError
from pga.readers.dialog.columns import DialogColumns
from pga.readers.dialog.labels import parse_inline_labels
from pga.readers.dialog.messages import MessageBuffer, build_dialogs, factorize_column
from pga.readers.dialog.speakers import IGNORED, Speakers, make_unknown_speakers_error
from pga.readers.dialog.timestamps import is_time_of_day
from pga.readers.dialog.tweets import TWCS_COLUMNS, TWEETSUMM_COLUMNS, TweetSummEntry, TweetTable
from pga.readers.record import Record, RecordError
from pga.readers.splits import normalize_split
from pga.readers.values import parse_list, parse_text

# What parsing a record of an unexpected structure can raise. Explicit checks raise `ValueError`.
_MALFORMED_RECORD_EXCEPTIONS = (KeyError, TypeError, AttributeError, RecursionError)


class DialogAssembler:
    """Holds the state of one pass over the records.

    A record with turns is a whole dialog, and is yielded immediately. Messages, tweets and
    TweetSumm entries are buffered, and their dialogs are yielded after the last record.
    """

    def __init__(
        self, columns: DialogColumns, speakers: Speakers, notes: list[str], *, with_tweetsumm: bool
    ) -> None:
        self._columns = columns
        self._speakers = speakers
        self._notes = notes
        self._with_tweetsumm = with_tweetsumm
        self._required_message_roles = ["text", "speaker", "id"]
        if columns.time:
            self._required_message_roles.append("time")

        # The layout of the most recent record.
        self._column_names: tuple[str, ...] = ()
        self._column_by_role: dict[str, str] = {}
        self._is_twcs = False

        self._has_valid_record = False
        self._location_by_unknown_speaker: dict[str, str] = {}
        self._tweets = TweetTable(speakers)
        self._tweetsumm_entries: list[TweetSummEntry] = []
        self._messages = MessageBuffer(["id", "perspective", "time", "text", "location", "split"])
        # For the dialogs in `_messages`: an ordered set of labels, and the first invalid message.
        self._labels_by_key: dict[DocumentKey, dict[Label, None]] = {}
        self._invalid_location_by_key: dict[DocumentKey, str] = {}

    def iter_dialogs(self, records: Iterable[Record]) -> Iterator[Document]:
        """Yield the dialogs, and a failed document for each invalid record."""
        for record_number, record in enumerate(records, 1):
            if dialog := self._process_record(record, record_number):
                yield dialog

        if self._location_by_unknown_speaker:
            raise make_unknown_speakers_error(self._location_by_unknown_speaker)
        if self._tweetsumm_entries and self._with_tweetsumm:
            yield from self._tweets.iter_tweetsumm_dialogs(self._tweetsumm_entries)
        elif not self._tweets.is_empty:
            yield from self._tweets.iter_thread_dialogs()
        if not self._messages.is_empty:
            yield from self._iter_message_dialogs()

    def _process_record(self, record: Record, record_number: int) -> Document | None:
        """Return the record's dialog or its failure, or None if the record was buffered."""
        if not record.values:
            error = record.error or RecordError("the row is empty")
            return self._fail_record(record, record_number, error)
        if tuple(record.values) != self._column_names:
            self._update_layout(record)
        if record.error:
            return self._fail_record(record, record_number, record.error)

        dialog = None
        try:
            if self._is_twcs:
                self._tweets.add_record(record)
            elif record.values.keys() >= TWEETSUMM_COLUMNS:
                self._tweetsumm_entries.append(TweetSummEntry.from_record(record))
            elif "turns" in self._column_by_role:
                dialog = self._parse_whole_dialog(record, record_number)
            else:
                self._add_message(record)
        except ValueError as exception:
            return self._fail_record(record, record_number, RecordError(str(exception)))
        except _MALFORMED_RECORD_EXCEPTIONS as exception:
            error = RecordError(f"the row cannot be read ({exception!r})")
            return self._fail_record(record, record_number, error)
        self._has_valid_record = True
        return dialog

    def _update_layout(self, record: Record) -> None:
        self._column_names = tuple(record.values)
        self._is_twcs = record.values.keys() >= TWCS_COLUMNS
        if not self._is_twcs:
            self._column_by_role = self._columns.resolve_roles(self._column_names, record.location)

    def _fail_record(self, record: Record, record_number: int, error: RecordError) -> Document:
        """Return a failed document. If the record has a dialog id, that dialog will fail too."""
        values = record.partial_values or record.values
        column_by_role = self._columns.resolve_roles(tuple(values), record.location)
        value_by_role = _get_values_by_role(values, column_by_role, record.split)
        key = (value_by_role["split"], value_by_role["id"])
        self._invalid_location_by_key.setdefault(key, record.location)

        document = Document(f"row-{record_number}", "", split=record.split)
        document.mark_failed(f"{record.location}: {error.message}", error.code)
        return document

    def _check_roles(self, record: Record, required_roles: Sequence[str]) -> None:
        """A missing column stops the job, unless an earlier record was valid."""
        for role in required_roles:
            if role in self._column_by_role:
                continue
            if role == "text":
                # The layout is unknown, so this never stops the job.
                description = self._columns.describe_missing_role(role, record.values)
                raise ValueError(f"the row has no turns, and {description}")
            if self._has_valid_record:
                raise ValueError(f"the row has no {role}")
            raise self._columns.make_missing_role_error(role, record.location, record.values)

    def _parse_whole_dialog(self, record: Record, record_number: int) -> Document:
        if self._columns.time:
            raise PgaError(
                f"{record.location} has turns, which are never reordered. Remove `time_column`.",
                ErrorCode.INVALID_SETTING,
            )
        if self._columns.id:
            self._check_roles(record, ["id"])
        value_by_role = _get_values_by_role(record.values, self._column_by_role, record.split)
        dialog_id = value_by_role["id"] or f"row-{record_number}"
        dialog = Document(dialog_id, "", split=value_by_role["split"])

        for turn_values in parse_list(value_by_role["turns"]):
            key_by_role = self._columns.resolve_roles(tuple(turn_values), record.location)
            if "speaker" not in key_by_role or "text" not in key_by_role:
                raise ValueError("a turn has no speaker or no text")
            speaker = turn_values[key_by_role["speaker"]]
            turn = self._parse_turn(speaker, turn_values[key_by_role["text"]], record.location)
            if turn.text:
                dialog.turns.append(turn)

        dialog.labels = parse_inline_labels(value_by_role, record.location)
        if not dialog.turns:
            message = f"{record.location}: the dialog has no message"
            dialog.mark_failed(message, ErrorCode.INVALID_INPUT)
        return dialog

    def _add_message(self, record: Record) -> None:
        self._check_roles(record, self._required_message_roles)
        value_by_role = _get_values_by_role(record.values, self._column_by_role, record.split)
        dialog_id = value_by_role["id"]
        split = value_by_role["split"]
        if not dialog_id:
            raise ValueError("the message has no dialog id")

        time = parse_text(value_by_role.get("time"))
        date = parse_text(value_by_role.get("date"))
        if date and (not time or is_time_of_day(time)):
            time = f"{date} {time or ''}"
        turn = self._parse_turn(value_by_role["speaker"], value_by_role["text"], record.location)
        self._messages.append_row(dialog_id, turn.speaker, time, turn.text, record.location, split)
        for label in parse_inline_labels(value_by_role, record.location):
            self._labels_by_key.setdefault((split, dialog_id), {})[label] = None

    def _parse_turn(self, speaker: Any, text: Any, location: str) -> Turn:
        """The turn's text is empty if the message is blank or its speaker is ignored."""
        if isinstance(text, dict | list | bytes):
            raise ValueError("a message is not text")
        text = parse_text(text) or ""
        speaker = parse_text(speaker) or ""
        perspective = self._speakers.get_perspective(speaker)
        if perspective is None and text:
            # The job stops after the last record, so that the error lists every unknown speaker.
            self._location_by_unknown_speaker.setdefault(speaker, location)
        return Turn(perspective or IGNORED, "" if perspective == IGNORED else text)

    def _iter_message_dialogs(self) -> Iterator[Document]:
        table = self._messages.pop_table()
        message_count = len(table)
        # Encode each (split, id) pair as one integer.
        split_codes = factorize_column(table["split"].fill_null("")).astype(int)
        dialog_codes = factorize_column(table["id"]) + message_count * split_codes
        if message_count > 2 and len(np.unique(dialog_codes)) == message_count:
            raise PgaError(
                "No two messages have the same id. Name the column of dialog ids with `id_column`.",
                ErrorCode.INVALID_INPUT,
            )
        if table["time"].null_count == message_count:
            self._notes.append("Messages keep the order of their rows. `time_column` sorts them.")

        is_agent = pc.equal(table["perspective"], "agent").to_numpy()
        for dialog in build_dialogs(table, dialog_codes, is_agent):
            dialog.labels = list(self._labels_by_key.get(dialog.key, ()))
            invalid_location = self._invalid_location_by_key.get(dialog.key)
            if invalid_location and not dialog.error:
                message = f"{invalid_location}: a message of the dialog cannot be read"
                dialog.mark_failed(message, ErrorCode.INVALID_INPUT)
            yield dialog


def _get_values_by_role(
    values: dict[str, Any], column_by_role: dict[str, str], default_split: str | None
) -> dict[str, Any]:
    """The result always has "id", which is empty if the record has none, and "split"."""
    value_by_role = {role: values[column] for role, column in column_by_role.items()}
    value_by_role["id"] = (parse_text(value_by_role.get("id")) or "").strip()
    split = parse_text(value_by_role.get("split"))
    value_by_role["split"] = normalize_split(split) if split else default_split
    return value_by_role
