"""The reader for CSV and TSV. Every value is a string, so an id such as 007 is unchanged."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import NamedTuple

from pga.core.errors import ErrorCode, PgaError
from pga.readers.columns import Columns
from pga.readers.files import BYTE_ORDER_MARK, InputFile, NumberedLine
from pga.readers.formats.csv_header import CsvHeader, detect_header, has_unclosed_quote
from pga.readers.record import MAX_RECORD_CHARACTERS, TOO_LARGE_ERROR, Record, RecordError

# How far to search for the end of a malformed quoted field.
_LOOKAHEAD_LINES = 200
# Bounds error recovery, which is otherwise quadratic in the number of lines.
_MAX_REPARSES_PER_LINE = 20

_QUOTING_ERROR = RecordError(
    "a quote is not closed, or one inside a field is not doubled", ErrorCode.PARSE_ERROR
)


class _CsvRow(NamedTuple):
    first_line_number: int
    last_line_number: int
    fields: list[str]
    error: RecordError | None = None


def read_csv(file: InputFile, columns: Columns) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    header = detect_header(file, columns)
    if not header:
        return
    file_name = str(file)
    split = file.get_split()
    column_count = len(header.names)
    # A row may omit the trailing columns that have no name.
    min_field_count = max(index + 1 for index, name in enumerate(header.names) if name)

    with file.open_text() as reader:
        lines = islice(reader.iter_lines(), header.last_line_number, None)
        for row in _RowParser(lines, header, file_name).iter_rows():
            error = row.error
            if not error:
                stripped_fields = list(map(str.strip, row.fields))
                # Concatenated files repeat their header.
                if not any(stripped_fields) or stripped_fields == header.names:
                    continue
                if len(row.fields) < min_field_count or any(stripped_fields[column_count:]):
                    error = _make_field_count_error(len(row.fields), column_count)

            if error:
                location = f"{file_name} {_describe_lines(row)}"
                partial_values = _recover_values(header.names, row.fields, columns)
                yield Record(location, {}, split, error, partial_values=partial_values)
            else:
                values = dict(zip(header.names, row.fields, strict=False))
                yield Record(f"{file_name} line {row.first_line_number}", values, split)


def _make_field_count_error(field_count: int, column_count: int) -> RecordError:
    return RecordError(
        f"the row has {field_count} fields and the header has {column_count}; check the quotes",
        ErrorCode.PARSE_ERROR,
    )


def _describe_lines(row: _CsvRow) -> str:
    if row.first_line_number == row.last_line_number:
        return f"line {row.first_line_number}"
    return f"lines {row.first_line_number} to {row.last_line_number}"


def _recover_values(names: list[str], fields: list[str], columns: Columns) -> dict[str, str]:
    """Align a malformed row with the header, assuming that surplus fields are part of the text."""
    text_index = next(
        (index for index, name in enumerate(names) if columns.has_content_column([name])), 0
    )
    surplus_count = max(len(fields) - len(names), 0)
    aligned_fields = chain(fields[:text_index], fields[text_index + surplus_count :], repeat(""))
    return dict(zip(names, aligned_fields, strict=False))


class _RowParser:
    """Wraps `csv.reader` with error recovery.

    An unclosed quote makes `csv.reader` consume the following lines. They are parsed again, so
    that only the malformed row fails.
    """

    def __init__(self, lines: Iterator[NumberedLine], header: CsvHeader, file_name: str) -> None:
        self._lines = lines
        self._header = header
        self._file_name = file_name
        # The lines that `csv.reader` has consumed for the current row.
        self._row_lines: list[NumberedLine] = []
        # The lines to parse before continuing with `_lines`.
        self._pending_lines: deque[NumberedLine] = deque()
        self._reparsed_line_count = 0

    def iter_rows(self) -> Iterator[_CsvRow]:
        while True:
            reader = csv.reader(
                self._feed_lines(),
                strict=True,
                delimiter=self._header.delimiter,
                skipinitialspace=self._header.skip_initial_space,
            )
            try:
                for fields in reader:
                    first_line_number, _ = self._row_lines[0]
                    last_line_number, _ = self._row_lines[-1]
                    yield _CsvRow(first_line_number, last_line_number, fields)
                    self._row_lines.clear()
                return
            except csv.Error:
                yield self._recover_row()

    def _feed_lines(self) -> Iterator[str]:
        """Yield lines to `csv.reader`. Raise `csv.Error` to abandon the current row."""
        row_characters = 0
        while numbered_line := self._read_line():
            self._row_lines.append(numbered_line)
            _, line = numbered_line
            if line is None:
                raise csv.Error
            if len(self._row_lines) == 1:
                row_characters = len(line)
                # Concatenated files have a byte order mark at the start of each part.
                yield line.removeprefix(BYTE_ORDER_MARK)
                continue
            row_characters += len(line)
            if row_characters > MAX_RECORD_CHARACTERS or self._has_joined_tsv_rows():
                raise csv.Error
            yield line

    def _read_line(self) -> NumberedLine | None:
        if self._pending_lines:
            return self._pending_lines.popleft()
        return next(self._lines, None)

    def _has_joined_tsv_rows(self) -> bool:
        """Return whether a literal quote made `csv.reader` join two complete TSV rows."""
        if len(self._row_lines) != 2:
            return False
        (_, first_line), (_, second_line) = self._row_lines
        return bool(self._split_unquoted_tsv(second_line) and self._split_unquoted_tsv(first_line))

    def _split_unquoted_tsv(self, line: str | None) -> list[str]:
        """Return the fields if `line` is a complete TSV row. Many programs do not quote TSV."""
        if not line or self._header.delimiter != "\t":
            return []
        fields = line.rstrip("\n").split("\t")
        return fields if len(fields) == len(self._header.names) else []

    def _recover_row(self) -> _CsvRow:
        """Return the first line of the abandoned row, and queue the other lines for parsing."""
        (line_number, line), *later_lines = self._row_lines
        self._row_lines.clear()
        self._pending_lines.extendleft(reversed(later_lines))
        self._reparsed_line_count += len(later_lines)
        read_line_count = line_number + len(self._pending_lines)
        if self._reparsed_line_count > _MAX_REPARSES_PER_LINE * read_line_count:
            raise PgaError(
                f"{self._file_name} has too many stray quotes, as on line {line_number}. "
                "Export the file again.",
                ErrorCode.PARSE_ERROR,
            )

        if line is None:
            return _CsvRow(line_number, line_number, [], TOO_LARGE_ERROR)
        if tsv_fields := self._split_unquoted_tsv(line):
            return _CsvRow(line_number, line_number, tsv_fields)
        last_line_number = self._skip_field_continuation(line_number)
        fields = [field.strip('" \n') for field in line.split(self._header.delimiter)]
        return _CsvRow(line_number, last_line_number, fields, _QUOTING_ERROR)

    def _skip_field_continuation(self, line_number: int) -> int:
        """If the next quote closes a field, discard the lines through it as part of the failed row.

        Return the number of the failed row's last line.
        """
        lookahead_count = max(0, _LOOKAHEAD_LINES - len(self._pending_lines))
        self._pending_lines.extend(islice(self._lines, lookahead_count))

        last_line_number = line_number
        for pending_line_number, line in self._pending_lines:
            if line and '"' in line:
                if line.count('"') % 2 == 1 and not has_unclosed_quote(line):
                    last_line_number = pending_line_number
                break
        for _ in range(last_line_number - line_number):
            self._pending_lines.popleft()
        return last_line_number
