"""Opens one input file as bytes or as validated UTF-8 text."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from pga.core.errors import ErrorCode, PgaError
from pga.readers.record import MAX_RECORD_CHARACTERS
from pga.readers.splits import infer_split
from pga.storage.base import Store

BYTE_ORDER_MARK = "\ufeff"
# What reading an inaccessible file, or a truncated or corrupt archive, can raise.
READ_EXCEPTIONS = (OSError, EOFError, zlib.error, tarfile.TarError)

_GZIP_SUFFIX = ".gz"

# (line number, line). The line is None if it has `MAX_RECORD_CHARACTERS` or more.
NumberedLine = tuple[int, str | None]


@dataclass
class InputFile:
    """A file of the input. For `a/b.CSV.gz`, `stem` is `a/b` and `extension` is `csv`."""

    store: Store
    name: str  # the path relative to `store`
    is_whole_input: bool = False  # whether the input names this file, not a directory or a glob

    def __post_init__(self) -> None:
        self._is_gzipped = self.name[-len(_GZIP_SUFFIX) :].lower() == _GZIP_SUFFIX
        uncompressed_name = self.name[: -len(_GZIP_SUFFIX)] if self._is_gzipped else self.name
        stem, dot, extension = uncompressed_name.rpartition(".")
        if dot and "/" not in extension:
            self.stem = stem
            self.extension = extension.lower()
        else:
            self.stem = uncompressed_name
            self.extension = ""

    def __str__(self) -> str:
        # A file name may contain bytes that are not UTF-8.
        return self.name.encode(errors="backslashreplace").decode()

    @property
    def url(self) -> str:
        return f"{self.store.url}/{self.name}"

    def get_split(
        self, *, directories_only: bool = False, after_underscore: bool = False
    ) -> str | None:
        """Return the split that the path implies. A file that is the whole input implies none."""
        if self.is_whole_input:
            return None
        path = self.name.rpartition("/")[0] if directories_only else self.name
        return infer_split(path, after_underscore=after_underscore)

    @contextmanager
    def open_binary(self, *, decompress: bool = True) -> Iterator[IO[bytes]]:
        try:
            with self.store.open(self.name) as raw_stream:
                stream: Any = raw_stream
                if decompress and self._is_gzipped:
                    stream = gzip.GzipFile(fileobj=raw_stream)
                yield stream
        except READ_EXCEPTIONS as error:
            raise self.make_read_error(error) from error

    @contextmanager
    def open_text(self, newline: str | None = None) -> Iterator["TextReader"]:
        with self.open_binary() as stream:
            # surrogateescape defers decoding errors to `TextReader`, which knows their line.
            text_stream = io.TextIOWrapper(
                stream, encoding="utf-8", errors="surrogateescape", newline=newline
            )
            yield TextReader(str(self), text_stream)

    def make_read_error(self, error: Exception) -> PgaError:
        return PgaError(
            f"Cannot read {self.store.url}/{self}: {error}. Check that the file is complete.",
            ErrorCode.CORRUPT_DATA,
        )


class TextReader:
    """Removes a leading byte order mark, and reports invalid UTF-8 with its line number."""

    def __init__(self, file_name: str, stream: IO[str]) -> None:
        self._file_name = file_name
        self._stream = stream
        self._line_number = 1
        self._is_at_start = True

    def read(self, character_count: int) -> str:
        """Return at least `character_count` characters, unless the file ends first."""
        if self._is_at_start:
            character_count += len(BYTE_ORDER_MARK)
        text = self._validate_text(self._stream.read(character_count))
        self._line_number += text.count("\n")
        return text

    def iter_lines(self) -> Iterator[NumberedLine]:
        read_line = partial(self._stream.readline, MAX_RECORD_CHARACTERS)
        for line_number, line in enumerate(iter(read_line, ""), 1):
            self._line_number = line_number
            is_too_long = len(line) >= MAX_RECORD_CHARACTERS
            if line_number == 1 or not line.isascii():
                line = self._validate_text(line)
            if is_too_long:
                while line and not line.endswith("\n"):  # Discard the remainder of the line.
                    line = read_line()
                yield line_number, None
            else:
                yield line_number, line

    def _validate_text(self, text: str) -> str:
        if self._is_at_start:
            self._is_at_start = False
            text = text.removeprefix(BYTE_ORDER_MARK)
            # UTF-16 without a byte order mark decodes as UTF-8, with a NUL beside each letter.
            if "\0" in text[:2]:
                raise self._make_encoding_error(self._line_number)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            line_offset = text.count("\n", 0, error.start)
            raise self._make_encoding_error(self._line_number + line_offset) from None
        return text

    def _make_encoding_error(self, line_number: int) -> PgaError:
        return PgaError(
            f"{self._file_name} line {line_number} is not UTF-8. Save the file as UTF-8.",
            ErrorCode.PARSE_ERROR,
        )
