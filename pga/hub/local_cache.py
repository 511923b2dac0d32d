"""The per-machine cache of models that came from S3 or from another node."""

import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

logger = logging.getLogger(__name__)


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pga"


def find_cached_model(revision: str) -> Path | None:
    entry_directory = get_cache_directory() / revision
    return next(entry_directory.iterdir()) if entry_directory.exists() else None


def get_or_fetch_model(revision: str, fetch: Callable[[Path], object]) -> Path:
    """Return the cached model's path. On a miss, only one process per machine calls `fetch`.

    `fetch` receives an empty directory, and must create exactly one file or directory in it.
    """
    cache_directory = get_cache_directory()
    entry_directory = cache_directory / revision
    if not entry_directory.exists():
        with FileLock(cache_directory / f"{revision}.lock"):
            if not entry_directory.exists():
                logger.info("Fetching a model into %s", entry_directory)
                partial_directory = cache_directory / f"{revision}.partial"
                shutil.rmtree(partial_directory, ignore_errors=True)
                partial_directory.mkdir()
                fetch(partial_directory)
                partial_directory.rename(entry_directory)
    return next(entry_directory.iterdir())
