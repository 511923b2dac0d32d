"""Resolves an input location (a file, a directory or a glob) to files."""

import glob
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pga.core.errors import ErrorCode, PgaError
from pga.readers.files import InputFile
from pga.storage.base import Store
from pga.storage.disk_map import open_disk_map
from pga.storage.factory import is_s3_url, open_store

_GLOB_CHARACTER = re.compile(r"[*?[]")
_HIDDEN_PATH = re.compile(r"(^|/)(\.|__MACOSX/)")
_RUN_METADATA_NAME = "settings.json"
_RELEASE_METADATA_NAME = "release.json"
# Replaces "/" in sort keys. It sorts before every printable character, so that paths are ordered
# component by component.
_SORT_SEPARATOR = "\x01"

# Each call iterates over the same files in the same order.
FileLister = Callable[[], Iterator[InputFile]]


@dataclass(frozen=True)
class FileSelection:
    """One file in `store`, the matches of a glob `pattern` in it, or else the whole store."""

    store: Store
    file_name: str | None = None
    pattern: str | None = None

    @classmethod
    def from_location(cls, location: str) -> "FileSelection":
        """An existing file or directory takes precedence, since names may contain `*?[`."""
        directory, _, name = location.rpartition("/")
        is_bucket = directory == "s3:/"
        if name and "://" not in name and not is_bucket:
            default_directory = "/" if location.startswith("/") else "."
            parent_store = open_store(directory or default_directory)
            if parent_store.exists(name):
                return cls(parent_store, file_name=name)

        glob_match = _GLOB_CHARACTER.search(location)
        local_path = Path(location).expanduser()
        if glob_match and not local_path.is_dir():
            pattern_start = location.rfind("/", 0, glob_match.start()) + 1
            store = open_store(location[:pattern_start] or ".")
            return cls(store, pattern=location[pattern_start:])

        if "://" not in location and not local_path.exists():
            raise PgaError(
                f"There is no file or directory {local_path.absolute()}. Check the path.",
                ErrorCode.NOT_FOUND,
            )
        return cls(open_store(location))

    @property
    def is_directory(self) -> bool:
        return not self.file_name and not self.pattern

    def is_run(self) -> bool:
        return self.is_directory and _is_pga_metadata(self.store, _RUN_METADATA_NAME)

    @contextmanager
    def open_listing(self) -> Iterator[FileLister]:
        """List the files once, sorted by path, without hidden files and nested runs."""
        if self.file_name:
            file = InputFile(self.store, self.file_name, is_whole_input=True)
            yield lambda: iter([file])
            return

        # The names are sorted on disk, since a corpus may have millions of files.
        with open_disk_map() as sorted_names:
            run_prefixes = []
            for name in self._iter_names():
                directory, _, base_name = name.rpartition("/")
                has_metadata_name = base_name in (_RUN_METADATA_NAME, _RELEASE_METADATA_NAME)
                if has_metadata_name and _is_pga_metadata(self.store, name):
                    # A nested run may be this job's output. A run at the root is not excluded,
                    # because a glob may select its shards.
                    if base_name == _RUN_METADATA_NAME and directory:
                        run_prefixes.append(f"{directory}/")
                elif not _HIDDEN_PATH.search(name):
                    sorted_names.put_if_absent(name.replace("/", _SORT_SEPARATOR), name)
            excluded_prefixes = tuple(run_prefixes)

            def iter_files() -> Iterator[InputFile]:
                for name in sorted_names.values():
                    if not name.startswith(excluded_prefixes):
                        yield InputFile(self.store, name)

            yield iter_files

    def _iter_names(self) -> Iterator[str]:
        """A directory that matches the glob contributes all the files below it."""
        if not self.pattern:
            yield from self.store.walk()
        elif is_s3_url(self.store.url):
            from fsspec.utils import glob_translate

            patterns = (self.pattern, f"{self.pattern}/**")
            name_regex = re.compile("|".join(map(glob_translate, patterns)))
            yield from filter(name_regex.match, self.store.walk())
        else:
            for name in glob.iglob(self.pattern, root_dir=self.store.url, recursive=True):  # noqa: PTH207
                if self.store.exists(name):
                    yield name
                else:
                    yield from self.store.walk(name.rstrip("/"))


def _is_pga_metadata(store: Store, name: str) -> bool:
    return b'"format_version"' in (store.read(name) or b"")
