"""A temporary string-to-string map on disk, so that memory does not grow with the corpus."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager


class DiskMap:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID")

    def put_if_absent(self, key: str, value: str) -> str | None:
        """Insert `value` and return None, or return the value that `key` already has."""
        cursor = self._connection.execute(
            "INSERT OR IGNORE INTO entries VALUES (?, ?)", (_encode_text(key), _encode_text(value))
        )
        return None if cursor.rowcount else self.get(key)

    def get(self, key: str) -> str | None:
        cursor = self._connection.execute(
            "SELECT value FROM entries WHERE key = ?", (_encode_text(key),)
        )
        row = cursor.fetchone()
        return _decode_text(row[0]) if row else None

    def values(self) -> Iterator[str]:
        """Return the values, ordered by key."""
        cursor = self._connection.execute("SELECT value FROM entries ORDER BY key")
        return (_decode_text(value) for (value,) in cursor)


@contextmanager
def open_disk_map() -> Iterator[DiskMap]:
    # With an empty path, SQLite creates a temporary file and deletes it on close.
    connection = sqlite3.connect("", check_same_thread=False)
    try:
        yield DiskMap(connection)
    finally:
        connection.close()


def _encode_text(text: str) -> bytes:
    # A file name that is not valid UTF-8 contains lone surrogates.
    return text.encode(errors="surrogatepass")


def _decode_text(content: bytes) -> str:
    return content.decode(errors="surrogatepass")
