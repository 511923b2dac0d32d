"""The record that every file format yields, and its size limits."""

from typing import Any, NamedTuple

from pga.core.document import Origin
from pga.core.errors import ErrorCode

# The limit for a document's text, and for its reference.
MAX_TEXT_CHARACTERS = 10_000_000
# The limit for a whole record in its file, including all columns and escape sequences.
MAX_RECORD_CHARACTERS = 64_000_000


class RecordError(NamedTuple):
    """The reason why one record fails. `message` does not include the record's location."""

    message: str
    code: ErrorCode = ErrorCode.INVALID_INPUT


TOO_LARGE_ERROR = RecordError(
    f"the row is over the limit of {MAX_TEXT_CHARACTERS:,} characters", ErrorCode.INPUT_TOO_LARGE
)


class Record(NamedTuple):
    """One row of the input, before its columns are interpreted."""

    location: str  # identifies the record in messages, such as "news.csv line 3"
    values: dict[str, Any]  # by column name
    split: str | None = None  # implied by the file name or by the data set
    error: RecordError | None = None
    origin: Origin = Origin()
    # The values that could be recovered from a malformed record.
    partial_values: dict[str, str] | None = None
