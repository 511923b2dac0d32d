"""Readers for plain text: a document per .txt or .story file, or per line of a .source file."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any

from pga.core.errors import ErrorCode, PgaError
from pga.core.parallel import map_with_prefetch
from pga.readers.files import InputFile
from pga.readers.record import MAX_TEXT_CHARACTERS, TOO_LARGE_ERROR, Record

_THREAD_COUNT = 8
_FILES_PER_TASK = 32
# Most files fit in this first read, which avoids allocating a buffer of the maximum size.
_FIRST_READ_CHARACTERS = 2**16
_NEWLINE_DETECTION_CHARACTERS = 2**20
# Matches "@highlight" on a separate line. A literal prefix with a lookbehind is much faster to
# search for than a pattern that starts with "^".
_HIGHLIGHT_MARKER = re.compile(r"@highlight(?<![^\n]@highlight)[ \t]*$", re.MULTILINE)
_END_OF_FILE = object()


def read_text_files(files: Iterator[InputFile]) -> Iterator[Record]:
    """Yield one record per file. Threads hide the disk or S3 latency of many small files."""

    def read_batch(batch: list[InputFile]) -> list[Record]:
        return [_read_text_file(file) for file in batch]

    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        batches = iter(lambda: list(islice(files, _FILES_PER_TASK)), [])
        record_batches = map_with_prefetch(pool, read_batch, batches, prefetch_count=_THREAD_COUNT)
        yield from chain.from_iterable(record_batches)


def _read_text_file(file: InputFile) -> Record:
    with file.open_text() as reader:
        content = reader.read(_FIRST_READ_CHARACTERS)
        if len(content) >= _FIRST_READ_CHARACTERS:
            content += reader.read(MAX_TEXT_CHARACTERS)
    values = {"id": file.stem}
    # The file name may be a headline such as "train crash", so it does not imply a split.
    split = file.get_split(directories_only=True)
    if len(content) > MAX_TEXT_CHARACTERS:
        return Record(str(file), values, split, TOO_LARGE_ERROR)

    if file.extension == "story":
        content, *highlights = _HIGHLIGHT_MARKER.split(content)
        values["reference"] = "\n".join(filter(None, map(str.strip, highlights)))
    values["document"] = content.strip()
    return Record(str(file), values, split)


def read_source_target_pair(file: InputFile) -> Iterator[Record]:
    """Read a .source file with its optional .target file, which has one reference per line."""
    if file.extension == "source":
        yield from _read_aligned_lines(file)
        return
    source = _find_sibling(file, "source")
    if not source:
        raise PgaError(
            f"{file} has no .source file of the same name. Add that, or remove the .target file.",
            ErrorCode.NOT_FOUND,
        )
    # In a directory or a glob, the pair is read when the .source file is reached.
    if file.is_whole_input:
        yield from _read_aligned_lines(source)


def _find_sibling(file: InputFile, extension: str) -> InputFile | None:
    for spelling in (extension, extension.upper()):
        for name in (f"{file.stem}.{spelling}", f"{file.stem}.{spelling}.gz"):
            if file.store.exists(name):
                return replace(file, name=name)
    return None


def _read_aligned_lines(source: InputFile) -> Iterator[Record]:
    source_name = str(source)
    split = source.get_split()
    target = _find_sibling(source, "target")
    files = [source, target] if target else [source]
    aligned_lines: Iterator[tuple[Any, ...]] = zip_longest(
        *map(iter_text_lines, files), fillvalue=_END_OF_FILE
    )
    for line_number, lines in enumerate(aligned_lines, 1):
        if all(line in ("", _END_OF_FILE) for line in lines):
            continue
        if _END_OF_FILE in lines:
            shorter_file = files[lines.index(_END_OF_FILE)]
            raise PgaError(
                f"{source} and {target} are not aligned: {shorter_file} has no line {line_number}. "
                "Both files need one text per line, in the same order.",
                ErrorCode.INVALID_INPUT,
            )
        values = dict(zip(("document", "reference"), lines, strict=False))
        error = TOO_LARGE_ERROR if None in lines else None
        yield Record(f"{source_name} line {line_number}", values, split, error)


def iter_text_lines(file: InputFile) -> Iterator[str | None]:
    """Yield each line, stripped, or None for a line that is over the size limit."""
    # News text contains lone carriage returns, so they end a line only if there is no line feed.
    with file.open_text(newline="") as reader:
        prefix = reader.read(_NEWLINE_DETECTION_CHARACTERS)
    uses_carriage_returns = "\r" in prefix and "\n" not in prefix
    with file.open_text(newline=None if uses_carriage_returns else "\n") as reader:
        for _, line in reader.iter_lines():
            yield None if line is None else line.strip()
