"""Detects the header and the delimiter of a CSV or TSV file."""

import csv
import re
from itertools import islice
from typing import NamedTuple

from pga.core.errors import ErrorCode, PgaError
from pga.readers.columns import Columns
from pga.readers.files import InputFile

_DELIMITERS = ",;\t|"
# The delimiter of a single-column file: a control character that does not occur in text.
_SINGLE_COLUMN_DELIMITER = "\x1f"
# Excel's optional first line, such as "sep=;".
_DELIMITER_HINT = re.compile(r"sep=(.)\s*$", re.IGNORECASE)
# Matches if the first quote is at the start of a field and is followed by content.
_FIRST_QUOTE_OPENS_FIELD = re.compile(f'^[^"]*(?<![^{_DELIMITERS}])"[^{_DELIMITERS}\n]')
_MAX_SCANNED_LINES = 20
_MAX_HEADER_LINE_CHARACTERS = 100_000


class CsvHeader(NamedTuple):
    first_line_number: int
    last_line_number: int
    names: list[str]
    delimiter: str
    skip_initial_space: bool  # whether a space follows each delimiter


class _RawRow(NamedTuple):
    """An unparsed row, which spans several lines if a quoted field contains a line break."""

    first_line_number: int
    last_line_number: int
    text: str


def detect_header(file: InputFile, columns: Columns) -> CsvHeader | None:
    """Parse and validate the first non-blank row. Return None if there is none."""
    rows = _read_leading_rows(file)
    # In a tie, the earlier delimiter is selected.
    delimiters = "\t" + _DELIMITERS if file.extension == "tsv" else _DELIMITERS
    if rows and (hint := _DELIMITER_HINT.match(rows[0].text)):
        delimiters = hint[1]
        rows = rows[1:]
    if not rows:
        return None

    header, *later_rows = (_parse_header(row, delimiters, columns) for row in rows)
    location = f"{file} line {header.first_line_number}"
    _check_not_title(header, later_rows, columns, location)
    if not columns.has_content_column(header.names):
        raise columns.make_missing_role_error(columns.content_roles[0], location, header.names)
    # Duplicate column names must be rejected here, because a record's dict would hide them.
    columns.resolve_roles(tuple(header.names), location)
    return header


def has_unclosed_quote(text: str) -> bool:
    return text.count('"') % 2 == 1 and bool(_FIRST_QUOTE_OPENS_FIELD.search(text))


def _read_leading_rows(file: InputFile) -> list[_RawRow]:
    """Return the non-blank rows in the first `_MAX_SCANNED_LINES` lines."""
    rows: list[_RawRow] = []
    with file.open_text() as reader:
        for line_number, line in islice(reader.iter_lines(), _MAX_SCANNED_LINES):
            text = (line or "")[:_MAX_HEADER_LINE_CHARACTERS]
            if rows and has_unclosed_quote(rows[-1].text):
                rows[-1] = _RawRow(rows[-1].first_line_number, line_number, rows[-1].text + text)
            else:
                rows.append(_RawRow(line_number, line_number, text))
    return [row for row in rows if row.text.strip(f'{_DELIMITERS}" \n')]


def _parse_header(row: _RawRow, delimiters: str, columns: Columns) -> CsvHeader:
    """Prefer the delimiter that yields a content column, then the most columns."""

    def split_names(delimiter: str) -> list[str]:
        lines = row.text.splitlines(keepends=True)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return [name.strip() for name in next(reader, [])]

    def score_delimiter(delimiter: str) -> tuple[bool, int]:
        names = split_names(delimiter)
        return columns.has_content_column(names), len(names)

    delimiter = max(delimiters, key=score_delimiter)
    names = split_names(delimiter)
    if len(names) <= 1:
        # The writer's delimiter is unknown, so any character may appear unquoted in a field.
        delimiter = _SINGLE_COLUMN_DELIMITER
    return CsvHeader(
        first_line_number=row.first_line_number,
        last_line_number=row.last_line_number,
        names=names,
        delimiter=delimiter,
        skip_initial_space=f"{delimiter} " in row.text,
    )


def _check_not_title(
    header: CsvHeader, later_rows: list[CsvHeader], columns: Columns, location: str
) -> None:
    """Raise if one of `later_rows` is more likely to be the header than the first row."""
    has_content_column = columns.has_content_column(header.names)
    has_single_name = sum(map(bool, header.names)) == 1
    for index, row in enumerate(later_rows):
        if not columns.has_content_column(row.names):
            continue
        # A title such as "Article" matches a column name, but the next row has more columns.
        follows_title = has_single_name and index == 0 and len(row.names) > 1
        if not has_content_column or follows_title:
            raise PgaError(
                f"{location} looks like a title, with the header on line {row.first_line_number}. "
                "Delete the lines above the header, or name a column with `text_column`.",
                ErrorCode.INVALID_INPUT,
            )
