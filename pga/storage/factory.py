"""Selects the store for a path or URL."""

import os
from pathlib import Path, PurePosixPath

from pga.core.errors import ErrorCode, PgaError
from pga.storage.base import Store
from pga.storage.local import LocalStore
from pga.storage.s3 import S3Store


def is_s3_url(url: str) -> bool:
    return url.startswith("s3://")


def open_store(url: str | os.PathLike[str]) -> Store:
    url = os.fspath(url)
    if is_s3_url(url):
        return S3Store(url)
    if "://" in url:
        raise PgaError(
            f"Cannot use {url}: its scheme is not supported. Use a local path or an s3:// URL.",
            ErrorCode.INVALID_SETTING,
        )
    return LocalStore(Path(url).expanduser().absolute())


def open_output_file(url: str, *suffixes: str) -> tuple[Store, str]:
    """Return the parent store and the name of a single output file with one of `suffixes`."""
    name = PurePosixPath(url).name
    if not name.lower().endswith(suffixes):
        raise PgaError(
            f"`output` is {url}. Use a file name that ends in {suffixes[0]}.",
            ErrorCode.INVALID_SETTING,
        )
    return open_store(url.removesuffix(name) or "."), name
