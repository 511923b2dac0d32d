"""The store in a local directory."""

import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from pga.core.errors import ErrorCode, PgaError
from pga.storage.base import LOCK_FILE_NAME, PARTIAL_FILE_PREFIX, Store

logger = logging.getLogger(__name__)

_LOCK_POLL_SECONDS = 0.005
# Ray unpacks a submitted job's working directory under a directory of this name.
_RAY_RUNTIME_DIRECTORY = "runtime_resources"


class LocalStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.url = str(root)

    def read(self, name: str) -> bytes | None:
        path = self.root / name
        return path.read_bytes() if path.is_file() else None

    def write(self, name: str, content: bytes) -> None:
        # At the root, so that readers of a subdirectory never see it.
        partial_path = self.root / f"{PARTIAL_FILE_PREFIX}{uuid.uuid4().hex}"
        with self._prepare_write(name):
            try:
                with partial_path.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                partial_path.replace(self.root / name)
            finally:
                partial_path.unlink(missing_ok=True)

    def compare_and_swap(self, name: str, expected: bytes | None, content: bytes) -> bool:
        with self._prepare_write(name), self._hold_lock():
            if self.read(name) != expected:
                return False
            self.write(name, content)
            return True

    # These two avoid pathlib, which interns every name and so grows with the number of files.
    def exists(self, name: str) -> bool:
        return os.path.isfile(f"{self.url}/{name}")  # noqa: PTH113

    def open(self, name: str) -> IO[bytes]:
        return open(f"{self.url}/{name}", "rb")  # noqa: PTH123

    def walk(self, directory: str = "") -> Iterator[str]:
        if not (self.root / directory).is_dir():
            return
        try:
            with os.scandir(self.root / directory) as entries:
                for entry in entries:
                    name = f"{directory}/{entry.name}" if directory else entry.name
                    if entry.is_dir():
                        yield from self.walk(name)
                    elif entry.is_file():
                        yield name
        except OSError as error:
            raise PgaError(
                f"Cannot list {error.filename}: {error.strerror}.", ErrorCode.STORAGE_ERROR
            ) from error

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)

    def delete_partial_files(self) -> None:
        for partial_path in self.root.glob(f"{PARTIAL_FILE_PREFIX}*"):
            partial_path.unlink()

    def check_writable(self) -> None:
        """Test the nearest existing ancestor of `root`, so that no directory is created."""
        if _RAY_RUNTIME_DIRECTORY in self.root.parts:
            raise PgaError(
                f"{self.url} is in Ray's copy of the working directory, which Ray deletes. "
                "Set `output` and PGA_OUTPUT to an absolute path or an s3:// URL.",
                ErrorCode.INVALID_SETTING,
            )
        ancestor = next(path for path in (self.root, *self.root.parents) if path.exists())
        if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
            raise PgaError(
                f"Cannot write in {ancestor}: it is not a writable directory. "
                "Fix that, or choose another `output`.",
                ErrorCode.STORAGE_ERROR,
            )
        Store.check_writable(LocalStore(ancestor))

    @contextmanager
    def _prepare_write(self, name: str) -> Iterator[None]:
        """Create the parent directory of `name`, and convert `OSError` to `PgaError`."""
        try:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise PgaError(
                f"Cannot write {name} in {self.url}: {error.strerror}. "
                "Fix that, or choose another `output`.",
                ErrorCode.STORAGE_ERROR,
            ) from error

    @contextmanager
    def _hold_lock(self) -> Iterator[None]:
        """Hold the store's exclusive lock, or continue unlocked if the file system has no locks."""
        from filelock import FileLock

        # The kernel releases a native lock when its process dies. A soft lock is only a marker
        # file, which would block for ever after its holder was killed on another node.
        lock = FileLock(
            self.root / LOCK_FILE_NAME, fallback_to_soft=False, poll_interval=_LOCK_POLL_SECONDS
        )
        with ExitStack() as stack:
            try:
                stack.enter_context(lock)
            except OSError as error:
                logger.debug("Cannot lock %s; continuing without a lock: %s", self.url, error)
            yield
