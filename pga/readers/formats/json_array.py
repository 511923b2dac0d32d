"""Streams the items of a JSON array, with the values that `json.loads` would return.

ijson implements strict JSON. It rejects NaN, Infinity, integers beyond int64 and unescaped control
characters, all of which occur in exported data, and its errors have no line number. A file that
it rejects is therefore parsed again by the json module, in memory.
"""

import json
import logging
import re
from collections.abc import Iterator
from typing import Any

import ijson

from pga.core.errors import ErrorCode, PgaError
from pga.readers.files import InputFile
from pga.readers.record import MAX_RECORD_CHARACTERS

logger = logging.getLogger(__name__)

_CHUNK_CHARACTERS = 2**18
_MAX_IN_MEMORY_CHARACTERS = 500_000_000
_STREAMING_EXCEPTIONS = (ijson.JSONError, ValueError)

# A high surrogate escape that no low surrogate escape follows. ijson's C backend silently replaces
# it, or merges it with the next escape. (For a lone low surrogate, that backend raises.)
_LONE_HIGH_SURROGATE = re.compile(r"\\u[dD][89abAB]..(?:[^\\]|\\[^u]|\\u[^dD]|\\u[dD][^c-fC-F])")
# A match has at most 10 characters, so this overlap finds one that spans two chunks.
_CHUNK_OVERLAP_CHARACTERS = 9
# ijson's memory is quadratic in the nesting depth. The json module refuses deep nesting at once.
_DEEP_NESTING = re.compile(r"[\[{](?:[^\[\]{}]*+[\[{]){1000}")
_TRAILING_COMMA = re.compile(r",(?=\s*\]\s*\Z)")


def iter_array_items(file: InputFile) -> Iterator[Any]:
    """Raise `PgaError` if the array is malformed, since the later items cannot be delimited."""
    item_count = 0
    try:
        for item in _stream_items(file):
            yield item
            item_count += 1
    except _STREAMING_EXCEPTIONS as error:
        cause = str(error).partition("\n")[0].rstrip(".")  # The later lines quote the input.
    else:
        return
    logger.warning("Cannot stream %s after %d items; parsing it in memory", file, item_count)
    content = _read_content(file, item_count + 1, cause)
    yield from _parse_in_memory(file, content, item_count + 1)[item_count:]


def _stream_items(file: InputFile) -> Iterator[Any]:
    items = ijson.sendable_list()
    parser = ijson.items_coro(items, "item", use_float=True)
    item_count = 0
    pending_characters = 0  # read since the chunk that completed the last item
    overlap = ""
    with file.open_text() as reader:
        # ijson rescans an incomplete string for each chunk, so chunks grow with the current item.
        while chunk := reader.read(max(_CHUNK_CHARACTERS, pending_characters)):
            window = overlap + chunk
            if _LONE_HIGH_SURROGATE.search(window):
                raise ValueError("a string has a lone surrogate escape")
            if _DEEP_NESTING.search(window):
                raise ValueError("values are nested over 1,000 deep")
            overlap = window[-_CHUNK_OVERLAP_CHARACTERS:]

            try:
                parser.send(chunk.encode())
            except _STREAMING_EXCEPTIONS:
                yield from items  # These precede the error, and may be all that the caller needs.
                raise
            pending_characters = 0 if items else pending_characters + len(chunk)
            item_count += len(items)
            yield from items
            items.clear()
            if pending_characters > MAX_RECORD_CHARACTERS:
                raise PgaError(
                    f"{file} item {item_count + 1} is over the limit of "
                    f"{MAX_RECORD_CHARACTERS:,} characters. Remove or shorten it.",
                    ErrorCode.INPUT_TOO_LARGE,
                )
    # Without a final line feed, ijson ignores an unterminated string after the array.
    parser.send(b"\n")
    parser.close()


def _read_content(file: InputFile, item_number: int, cause: str) -> str:
    """Return the whole file. `item_number` and `cause` describe where streaming stopped."""
    chunks = []
    character_count = 0
    with file.open_text() as reader:
        while chunk := reader.read(_CHUNK_CHARACTERS):
            chunks.append(chunk)
            character_count += len(chunk)
            if character_count > _MAX_IN_MEMORY_CHARACTERS:
                raise PgaError(
                    f"{file} is not strict JSON at or after item {item_number} ({cause}), which "
                    f"an array of over {_MAX_IN_MEMORY_CHARACTERS:,} characters must be. "
                    "Fix the file, or convert it to JSON Lines.",
                    ErrorCode.INVALID_JSON,
                )
    return "".join(chunks)


def _parse_in_memory(file: InputFile, content: str, item_number: int) -> list[Any]:
    try:
        # Scripts that write one item at a time often leave a comma after the last.
        return json.loads(_TRAILING_COMMA.sub(" ", content), strict=False)
    except json.JSONDecodeError as error:
        raise PgaError(
            f"{file} line {error.lineno} cannot be read as JSON "
            f"({error.msg}: column {error.colno}). Fix the file.",
            ErrorCode.INVALID_JSON,
        ) from error
    except (ValueError, RecursionError) as error:  # Python's limits on digits and on nesting.
        raise PgaError(
            f"{file} cannot be read as JSON at or after item {item_number} ({error}). "
            "Fix the file.",
            ErrorCode.INVALID_JSON,
        ) from error
