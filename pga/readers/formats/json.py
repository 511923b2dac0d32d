"""The reader for JSON Lines and for a JSON array of objects."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pga.core.errors import ErrorCode
from pga.readers.files import BYTE_ORDER_MARK, InputFile
from pga.readers.formats.json_array import iter_array_items
from pga.readers.record import TOO_LARGE_ERROR, Record, RecordError

# Matches an array that is empty or starts with an object. Any other file is read as JSON Lines.
_ARRAY_START = re.compile(r"\s*\[\s*(\{|\]\s*$)")
_DETECTION_CHARACTERS = 4096
# `strict=False` accepts unescaped control characters in strings.
_DECODER = json.JSONDecoder(strict=False)


def read_json(file: InputFile) -> Iterator[Record]:
    with file.open_text() as reader:
        is_array = _ARRAY_START.match(reader.read(_DETECTION_CHARACTERS))
    yield from _read_array(file) if is_array else _read_lines(file)


def _read_array(file: InputFile) -> Iterator[Record]:
    file_name = str(file)
    split = file.get_split()
    for item_number, item in enumerate(iter_array_items(file), 1):
        yield _make_record(f"{file_name} item {item_number}", item, split)


def _read_lines(file: InputFile) -> Iterator[Record]:
    file_name = str(file)
    split = file.get_split()
    with file.open_text() as reader:
        for line_number, line in reader.iter_lines():
            location = f"{file_name} line {line_number}"
            if line is None:
                yield Record(location, {}, split, TOO_LARGE_ERROR)
                continue
            # Concatenated files have a byte order mark at the start of each part.
            line = line.strip().lstrip(BYTE_ORDER_MARK)
            if not line:
                continue
            try:
                value = _DECODER.decode(line)
            except (ValueError, RecursionError) as error:
                cause = error.msg if isinstance(error, json.JSONDecodeError) else error
                message = f"the line is not valid JSON ({cause})"
                yield Record(location, {}, split, RecordError(message, ErrorCode.INVALID_JSON))
            else:
                yield _make_record(location, value, split)


def _make_record(location: str, value: Any, split: str | None) -> Record:
    if isinstance(value, dict):
        return Record(location, value, split)
    return Record(location, {}, split, RecordError("the row is not a JSON object"))
