"""Numba compilation with a disk cache that is keyed on the source of a whole package.

Numba's `cache=True` checks only the file that defines a function, although the machine code also
contains every function, intrinsic and constant that it uses from other files. Numba's only public
hook, NUMBA_CACHE_LOCATOR_CLASSES, would affect every library in the process, so each function gets
a cache subclass instead. pyproject.toml pins Numba's minor version for this reason.
"""

import hashlib
import logging
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache

logger = logging.getLogger(__name__)

_DIGEST_CHARACTERS = 16


def cached_jit(package: str, **numba_options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like `numba.njit(cache=True, **numba_options)`.

    Editing any Python file under `package` invalidates the cache, so compiled functions must use
    code and constants only from that package and from Numba.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**numba_options)(function)
        try:
            # `Dispatcher.enable_caching` makes the same assignment with a `FunctionCache`.
            dispatcher._cache = _PackageCache(function, package)
        except RuntimeError as error:
            # Numba found no writable directory: not NUMBA_CACHE_DIR, the package or ~/.cache.
            logger.info("Compiling without a disk cache: %s", error)
        return dispatcher

    return decorate


@cache
def _hash_package(package: str) -> str:
    """Hash Numba's version and the source of `package`, once a process."""
    package_directory = Path(import_module(package).__path__[0])
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(package_directory.rglob("*.py")):
        # An editor's lock file can be a dangling symbolic link.
        if path.is_file():
            digest.update(path.relative_to(package_directory).as_posix().encode())
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:_DIGEST_CHARACTERS]


class _PrefixedCacheImpl(CompileResultCacheImpl):
    """Adds a prefix to the names of a function's cache files."""

    def __init__(self, function: Callable[..., Any], prefix: str) -> None:
        self._prefix = prefix
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return self._prefix + super().get_filename_base(fullname, abiflags)


class _PackageCache(FunctionCache):
    """Names cache files "PACKAGE-DIGEST-...", and deletes the files of other digests on a save.

    The digest is in the file name, not in Numba's source stamp, because Numba unpickles an index
    before it compares stamps, and a stale index can refer to classes that no longer exist.
    """

    def __init__(self, function: Callable[..., Any], package: str) -> None:
        self._package = package
        self._prefix = f"{package}-{_hash_package(package)}-"
        self._impl_class = partial(_PrefixedCacheImpl, prefix=self._prefix)
        super().__init__(function)

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        try:
            super().save_overload(signature, compile_result)
            self._delete_stale_files()
        except OSError as error:
            logger.warning("Cannot update the Numba cache in %s: %s", self.cache_path, error)

    def _delete_stale_files(self) -> None:
        # Numba writes an index (.nbi) for each function and a data file (.nbc) for each signature.
        for path in Path(self.cache_path).glob(f"{self._package}-*.nb[ic]"):
            if not path.name.startswith(self._prefix):
                path.unlink(missing_ok=True)
