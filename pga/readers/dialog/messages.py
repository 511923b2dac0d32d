"""Groups a table that has one row per message, in any order, into dialogs."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pga.core.document import PERSPECTIVES, Document, Turn
from pga.core.errors import ErrorCode, PgaError
from pga.readers.dialog.timestamps import is_time_of_day, parse_times

_ROWS_PER_BATCH = 20_000
_DIALOGS_PER_BATCH = 20_000
# Without dates, a longer gap between two messages suggests that the dialog crosses midnight.
_MAX_UNDATED_GAP_SECONDS = 12 * 3600
_EXPECTED_TIME_FORMAT = "in a format such as 2024-01-31 17:45"


class MessageBuffer:
    """Accumulates rows of strings in Arrow columns, since there may be millions of rows."""

    def __init__(self, column_names: Sequence[str]) -> None:
        self._schema = pa.schema(dict.fromkeys(column_names, pa.large_string()))
        self._pending_rows: list[Sequence[str | None]] = []
        self._batches: list[pa.RecordBatch] = []

    @property
    def is_empty(self) -> bool:
        return not self._pending_rows and not self._batches

    def append_row(self, *values: str | None) -> None:
        self._pending_rows.append(values)
        if len(self._pending_rows) == _ROWS_PER_BATCH:
            self._flush_rows()

    def pop_table(self) -> pa.Table:
        """Return all rows and empty the buffer."""
        self._flush_rows()
        table = pa.Table.from_batches(self._batches, self._schema)
        self._batches = []
        return table.combine_chunks()

    def _flush_rows(self) -> None:
        if self._pending_rows:
            columns = list(zip(*self._pending_rows, strict=True))
            self._batches.append(pa.record_batch(columns, self._schema))
            self._pending_rows.clear()


def factorize_column(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return an integer code for each row. Codes are assigned in order of first appearance."""
    return pc.index_in(column, pc.unique(column)).to_numpy()


def get_row(table: pa.Table, row_index: int) -> dict[str, Any]:
    return table.slice(row_index, 1).to_pylist()[0]


def build_dialogs(
    table: pa.Table, dialog_codes: np.ndarray, is_agent: np.ndarray
) -> Iterator[Document]:
    """Yield one dialog for each distinct value of `dialog_codes`, without its empty messages.

    `table` has the columns id, split, time, text and location, and the arrays have one value per
    row. A dialog gets the id and the split of its first message.
    """
    order, has_invalid_time = _sort_messages(table, dialog_codes)
    has_invalid_time &= pc.not_equal(table["text"], "").to_numpy()
    invalid_row_by_code = {
        int(dialog_codes[row_index]): row_index
        for row_index in np.flatnonzero(has_invalid_time).tolist()
    }
    # Dialog i is order[boundaries[i] : boundaries[i + 1]].
    boundaries = np.flatnonzero(np.diff(dialog_codes[order], prepend=-1, append=-1)).tolist()

    # Convert to Python objects in batches, to bound memory.
    for dialog_index in range(0, len(boundaries) - 1, _DIALOGS_PER_BATCH):
        batch_boundaries = boundaries[dialog_index : dialog_index + _DIALOGS_PER_BATCH + 1]
        row_indices = order[batch_boundaries[0] : batch_boundaries[-1]]
        offsets = [boundary - batch_boundaries[0] for boundary in batch_boundaries]
        perspectives = [PERSPECTIVES[flag] for flag in is_agent[row_indices].tolist()]
        turns = list(map(Turn, perspectives, table["text"].take(row_indices).to_pylist()))
        first_row_indices = row_indices[offsets[:-1]]
        first_rows = table.select(["id", "split", "location"]).take(first_row_indices).to_pylist()

        for first_row, (start, end) in zip(first_rows, pairwise(offsets), strict=True):
            dialog = Document(first_row["id"], "", split=first_row["split"])
            dialog.turns = [turn for turn in turns[start:end] if turn.text]
            invalid_row_index = invalid_row_by_code.get(int(dialog_codes[row_indices[start]]))
            if invalid_row_index is not None:
                row = get_row(table, invalid_row_index)
                cause = f"the time {row['time'] or ''!r} is not {_EXPECTED_TIME_FORMAT}"
                dialog.mark_failed(f"{row['location']}: {cause}", ErrorCode.INVALID_INPUT)
            elif not dialog.turns:
                message = f"{first_row['location']}: the dialog has no message"
                dialog.mark_failed(message, ErrorCode.INVALID_INPUT)
            yield dialog


def _sort_messages(table: pa.Table, dialog_codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices sorted by dialog and then by time, and a mask of invalid times.

    A missing time is valid only if no message of that dialog has a time.
    """
    has_time = pc.is_valid(table["time"]).to_numpy()
    if not has_time.any():
        return np.argsort(dialog_codes, kind="stable"), np.zeros_like(has_time)

    times, *alternative_times = parse_times(table["time"])
    order = _argsort_by_time(times, dialog_codes)
    if is_time_of_day(get_row(table, int(has_time.argmax()))["time"]):
        is_same_dialog = np.diff(dialog_codes[order]) == 0
        is_long_gap = np.diff(times[order]) > _MAX_UNDATED_GAP_SECONDS
        _reject_ambiguous_times(
            table,
            row_indices=order[1:][is_same_dialog & is_long_gap],
            cause="has no date, in a dialog that may continue past midnight",
        )
    elif alternative_times:
        alternative_order = _argsort_by_time(alternative_times[0], dialog_codes)
        _reject_ambiguous_times(
            table,
            row_indices=order[order != alternative_order],
            cause="may have its day or its month first",
        )
    return order, np.isnan(times) & np.isin(dialog_codes, dialog_codes[has_time])


def _argsort_by_time(times: np.ndarray, dialog_codes: np.ndarray) -> np.ndarray:
    """Ties keep the row order, which is reversed if the table lists newer messages first."""
    row_indices = np.argsort(dialog_codes, kind="stable")
    is_same_dialog = np.diff(dialog_codes[row_indices]) == 0
    time_deltas = np.diff(times[row_indices])[is_same_dialog]
    if (time_deltas < 0).sum() > (time_deltas > 0).sum():
        row_indices = row_indices[::-1]
    return row_indices[np.lexsort((times[row_indices], dialog_codes[row_indices]))]


def _reject_ambiguous_times(table: pa.Table, row_indices: np.ndarray, cause: str) -> None:
    if row_indices.size:
        row = get_row(table, row_indices[0])
        raise PgaError(
            f"{row['location']}: {row['time']!r} {cause}. Save the times {_EXPECTED_TIME_FORMAT}.",
            ErrorCode.INVALID_INPUT,
        )
