"""The interface of a file store."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import IO, Any

# Internal files at the root of a store, which `Store.list_names` omits.
PARTIAL_FILE_PREFIX = ".partial-"
LOCK_FILE_NAME = ".lock"


def encode_json(value: Any) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"


class Store(ABC):
    """A tree of files, each named by its path relative to `url`. Every write is atomic."""

    url: str

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """Return the file's content, or None if the file does not exist."""

    @abstractmethod
    def write(self, name: str, content: bytes) -> None: ...

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, encode_json(value))

    @abstractmethod
    def compare_and_swap(self, name: str, expected: bytes | None, content: bytes) -> bool:
        """Write `content` only if the file holds `expected`, and return whether it was written.

        `expected=None` requires that the file does not exist.
        """

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def open(self, name: str) -> IO[bytes]:
        """Return a buffered, seekable stream for reading."""

    @abstractmethod
    def walk(self, directory: str = "") -> Iterator[str]:
        """Yield the name of every file under `directory`, in any order."""

    def list_names(self, directory: str = "") -> list[str]:
        """Return the sorted names of the files under `directory`, without internal files."""
        internal_prefixes = (PARTIAL_FILE_PREFIX, LOCK_FILE_NAME)
        return sorted(
            name for name in self.walk(directory) if not name.startswith(internal_prefixes)
        )

    @abstractmethod
    def delete(self, name: str) -> None:
        """Delete the file if it exists."""

    def clear(self) -> None:
        """Delete every file."""
        for name in list(self.walk()):
            self.delete(name)

    def delete_partial_files(self) -> None:  # noqa: B027
        """Delete the temporary files of writers that were killed."""

    def check_writable(self) -> None:
        """Raise `PgaError` if a write would fail, so that a job can fail before it starts."""
        probe_name = f"{PARTIAL_FILE_PREFIX}probe"
        self.write(probe_name, b"")
        self.delete(probe_name)
