"""Selects the format reader for each file of an input."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from pga.core.errors import ErrorCode, PgaError
from pga.readers.columns import Columns
from pga.readers.datasets import nyt
from pga.readers.file_selection import FileLister, FileSelection
from pga.readers.files import InputFile
from pga.readers.formats.arrow import is_saved_dataset, read_parquet, read_run, read_saved_dataset
from pga.readers.formats.csv import read_csv
from pga.readers.formats.json import read_json
from pga.readers.formats.text import read_source_target_pair, read_text_files
from pga.readers.record import Record
from pga.runs.run import Run

# Yields a file's records. `Columns` is for formats that must detect their header.
TableReader = Callable[[InputFile, Columns], Iterator[Record]]

# The formats that have named columns, by file extension. Register a new format here.
TABLE_READERS: dict[str, TableReader] = {
    "jsonl": lambda file, _: read_json(file),
    "ndjson": lambda file, _: read_json(file),
    "json": lambda file, _: read_json(file),
    "parquet": lambda file, _: read_parquet(file),
    "csv": read_csv,
    "tsv": read_csv,
}
_PAIR_EXTENSIONS = ("source", "target")
_SINGLE_DOCUMENT_EXTENSIONS = ("story", "txt")
# Only the first group that a directory contains is read, because a .txt file next to other data
# files is usually a README.
_EXTENSION_GROUPS = ({*TABLE_READERS, *_PAIR_EXTENSIONS}, {"story"}, {"txt"})
_MAX_LISTED_EXTENSIONS = 5


def format_extensions(extensions: Sequence[str]) -> str:
    """Return, for example, ".json, .csv or .tsv"."""
    *leading_extensions, last_extension = (f".{extension}" for extension in extensions)
    return f"{', '.join(leading_extensions)} or {last_extension}"


def read_location(
    location: str,
    columns: Columns,
    notes: list[str],
    *,
    is_nyt: bool = False,
    nyt_split: str | None = None,
) -> Iterator[Record]:
    """Yield the records of a file, a directory or a glob, either local or on S3.

    With `is_nyt`, the files may be the NYT distribution, of which only `nyt_split` is parsed.
    """
    selection = FileSelection.from_location(location)
    if selection.is_directory and is_saved_dataset(selection.store):
        yield from read_saved_dataset(selection.store)
        return
    if selection.is_run():
        yield from read_run(Run(location))
        return

    with selection.open_listing() as iter_files:
        if is_nyt and nyt.is_distribution(iter_files):
            yield from nyt.read_nyt(iter_files, nyt_split, notes)
            return
        extensions = _select_extensions(
            location, iter_files, notes, is_directory=selection.is_directory, is_nyt=is_nyt
        )
        files = (file for file in iter_files() if file.extension in extensions)
        for is_single_document, consecutive_files in groupby(files, _is_single_document):
            if is_single_document:
                yield from read_text_files(consecutive_files)
            else:
                for file in consecutive_files:
                    yield from read_table(file, columns)


def read_table(file: InputFile, columns: Columns) -> Iterator[Record]:
    """Yield the records of a file that has a row or a line for each record."""
    if file.extension in _PAIR_EXTENSIONS:
        return read_source_target_pair(file)
    return TABLE_READERS[file.extension](file, columns)


def _is_single_document(file: InputFile) -> bool:
    return file.extension in _SINGLE_DOCUMENT_EXTENSIONS


def _select_extensions(
    location: str, iter_files: FileLister, notes: list[str], *, is_directory: bool, is_nyt: bool
) -> set[str]:
    """Return the extensions to read, and report the other files in `notes`."""
    file_counts = Counter(file.extension for file in iter_files())
    groups = [group for group in _EXTENSION_GROUPS if group & file_counts.keys()]
    if not groups:
        if is_nyt:
            advice = nyt.DOWNLOAD_ADVICE
        elif "tgz" in file_counts:
            advice = "For the LDC's archives, add `dataset=nyt`."
        else:
            advice = "Check the path."
        supported = format_extensions([*TABLE_READERS, "source", *_SINGLE_DOCUMENT_EXTENSIONS])
        raise PgaError(f"{location} has no {supported} file. {advice}", ErrorCode.NOT_FOUND)

    extensions = groups[0] if is_directory else set[str]().union(*groups)
    skipped_counts = [
        f"{count:,} .{extension}"
        for extension, count in file_counts.most_common()
        if extension not in extensions
    ]
    if skipped_counts:
        listed_counts = ", ".join(skipped_counts[:_MAX_LISTED_EXTENSIONS])
        notes.append(f"Files skipped in {location}: {listed_counts}.")
    return extensions
