"""The reader for the New York Times Annotated Corpus, as archives or as extracted XML files."""

import gzip
import io
import os
import re
import tarfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from functools import partial
from typing import IO, Any, NamedTuple

from pga.core.errors import ErrorCode, PgaError
from pga.core.parallel import map_in_processes
from pga.readers.datasets.nitf import ExclusionReason, get_split_for_year, parse_nitf
from pga.readers.file_selection import FileLister
from pga.readers.files import READ_EXCEPTIONS, InputFile
from pga.readers.record import MAX_TEXT_CHARACTERS, Record
from pga.storage.factory import open_store

DOWNLOAD_ADVICE = (
    "Get LDC2008T19 from https://catalog.ldc.upenn.edu/LDC2008T19, and put the archive or its "
    "extracted directory in $PGA_DATA/nyt, or pass it as `input`."
)

_ARCHIVE_EXTENSIONS = ("tgz", "tar")
_CORPUS_ARCHIVE_PATH = re.compile(r"nyt[^/]*$|ldc[^/]*$", re.IGNORECASE)
_MONTH_ARCHIVE_PATH = re.compile(r"(?:^|/)\d\d\.(?:tgz|tar|tar\.gz)$", re.IGNORECASE)
_ARTICLE_PATH = re.compile(r"(?:^|/)\d+\.xml$", re.IGNORECASE)
# Captures the year and the month of YYYY/MM.tgz or of YYYY/MM/DD/ARTICLE.xml.
_DATED_PATH = re.compile(r"(?:^|/)((?:19|20)\d\d)/(\d\d)(?:\.[\w.]+|/\d\d/[^/]+)$")
_MAX_MONTH_ARCHIVE_BYTES = 2**30
_ARTICLE_FILES_PER_TASK = 1000
_TAR_BUFFER_BYTES = 2**16
_GZIP_MAGIC = b"\x1f\x8b"


class _Packaging(Enum):
    """How much of the corpus a file contains, in order of preference.

    After extraction in place, a directory has the same month in several packagings.
    """

    CORPUS_ARCHIVE = auto()
    MONTH_ARCHIVE = auto()
    ARTICLE = auto()


class _Entry(NamedTuple):
    """A month archive or an article, from a file or from a member of an archive."""

    location: str  # for messages
    path: str  # contains the year and the month
    content: bytes


def get_default_location() -> str:
    data_directory = os.environ.get("PGA_DATA")
    if not data_directory:
        raise PgaError(
            f"The NYT corpus is licensed, and PGA_DATA is not set. {DOWNLOAD_ADVICE}",
            ErrorCode.NOT_FOUND,
        )
    store = open_store(f"{data_directory.rstrip('/')}/nyt")
    if not any(store.walk()):
        raise PgaError(
            f"The NYT corpus is licensed, and is not in {store.url}. {DOWNLOAD_ADVICE}",
            ErrorCode.NOT_FOUND,
        )
    return store.url


def is_distribution(iter_files: FileLister) -> bool:
    """Return whether the files are the LDC's, and not a conversion to another format."""
    return any(_get_packaging(file) for file in iter_files())


def read_nyt(iter_files: FileLister, split: str | None, notes: list[str]) -> Iterator[Record]:
    """Yield the articles that pass the filters. Months outside `split` are not parsed."""
    exclusion_counts = Counter[ExclusionReason]()
    tasks = _group_into_tasks(_iter_entries(iter_files, split))
    try:
        for records, task_exclusion_counts in map_in_processes(_parse_entries, tasks):
            exclusion_counts += task_exclusion_counts
            yield from records
    finally:  # This also runs when the consumer stops at its limit.
        if exclusion_counts:
            counts = (f"{count:,} {reason}" for reason, count in exclusion_counts.most_common())
            notes.append(f"NYT articles excluded: {', '.join(counts)}.")


def _get_packaging(file: InputFile) -> _Packaging | None:
    if file.extension in _ARCHIVE_EXTENSIONS:
        if _MONTH_ARCHIVE_PATH.search(file.name):
            return _Packaging.MONTH_ARCHIVE
        is_top_level = file.is_whole_input or "/" not in file.name
        if is_top_level or _CORPUS_ARCHIVE_PATH.search(file.name):
            return _Packaging.CORPUS_ARCHIVE
    elif _ARTICLE_PATH.search(file.name) or (file.is_whole_input and file.extension == "xml"):
        return _Packaging.ARTICLE
    return None


def _get_split_for_path(path: str) -> str | None:
    date_match = _DATED_PATH.search(path)
    return get_split_for_year(date_match[1]) if date_match else None


def _iter_entries(iter_files: FileLister, split: str | None) -> Iterator[_Entry]:
    """Yield each month of `split` once, from the most preferred packaging that contains it."""
    packaging_by_month: dict[tuple[str, ...], _Packaging] = {}

    def should_read(packaging: _Packaging, path: str) -> bool:
        date_match = _DATED_PATH.search(path)
        if not date_match:
            return True
        if packaging_by_month.setdefault(date_match.groups(), packaging) is not packaging:
            return False
        return not split or get_split_for_year(date_match[1]) == split

    for packaging in _Packaging:
        for file in iter_files():
            if _get_packaging(file) is not packaging:
                continue
            if packaging is _Packaging.CORPUS_ARCHIVE:
                with file.open_binary(decompress=False) as stream:
                    yield from _iter_members(str(file), stream, partial(should_read, packaging))
            elif should_read(packaging, file.url):
                with file.open_binary(decompress=False) as stream:
                    yield _Entry(str(file), file.url, stream.read(_MAX_MONTH_ARCHIVE_BYTES))


def _iter_members(
    location: str, stream: IO[bytes], should_read: Callable[[str], bool] = lambda path: True
) -> Iterator[_Entry]:
    """Yield the month archives and the articles in a tar stream, which may be gzipped."""
    tar_stream: Any = io.BufferedReader(stream)
    if tar_stream.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC):
        # Unlike tarfile's decompressor, `GzipFile` verifies the checksum at the end of the stream.
        tar_stream = gzip.GzipFile(fileobj=tar_stream)
    with tarfile.open(fileobj=tar_stream, mode="r|", bufsize=_TAR_BUFFER_BYTES) as archive:
        while member := archive.next():
            # tarfile caches every member's header, even in streaming mode.
            archive.members.clear()  # type: ignore[attr-defined]
            path = member.name.removeprefix("./")
            if _MONTH_ARCHIVE_PATH.search(path):
                max_bytes = _MAX_MONTH_ARCHIVE_BYTES
            elif _ARTICLE_PATH.search(path):
                max_bytes = MAX_TEXT_CHARACTERS + 1  # enough to detect an oversized article
            else:
                continue
            if member.isfile() and should_read(path):
                member_stream: Any = archive.extractfile(member)
                yield _Entry(f"{location}/{path}", path, member_stream.read(max_bytes))
    while tar_stream.read(_TAR_BUFFER_BYTES):  # Read through to the checksum.
        pass


def _group_into_tasks(entries: Iterator[_Entry]) -> Iterator[list[_Entry]]:
    task = []
    for entry in entries:
        task.append(entry)
        if _MONTH_ARCHIVE_PATH.search(entry.path) or len(task) == _ARTICLE_FILES_PER_TASK:
            yield task
            task = []
    yield task


def _parse_entries(entries: list[_Entry]) -> tuple[list[Record], Counter[ExclusionReason]]:
    records = []
    exclusion_counts = Counter[ExclusionReason]()
    for entry in entries:
        split = _get_split_for_path(entry.path)
        articles: Iterable[_Entry] = [entry]
        if _MONTH_ARCHIVE_PATH.search(entry.path):
            articles = _iter_members(entry.location, io.BytesIO(entry.content))
        try:
            for article in articles:
                result = parse_nitf(article.content, article.location, split)
                if isinstance(result, Record):
                    records.append(result)
                else:
                    exclusion_counts[result] += 1
        except READ_EXCEPTIONS as error:
            raise PgaError(
                f"Cannot read {entry.location}: {error}. Copy it again.", ErrorCode.CORRUPT_DATA
            ) from error
    return records, exclusion_counts
