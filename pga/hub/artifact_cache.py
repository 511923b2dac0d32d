"""Caches objects that take seconds to build from a hub model, such as its int8 weights."""

import hashlib
import json
import logging
import os
import pickle
from collections.abc import Callable
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import TypeVar

import torch

from pga.core.errors import ErrorCode, PgaError
from pga.hub.local_cache import get_cache_directory
from pga.hub.model_ref import ModelRef, ModelSource

logger = logging.getLogger(__name__)

Artifact = TypeVar("Artifact")

_ARTIFACT_SUBDIRECTORY = "ready"
_LIBRARIES = ("torch", "transformers", "tokenizers")
_FINGERPRINT_CHARACTERS = 16
_GROUP_OR_OTHER_WRITE_BITS = 0o022
# A corrupt file, a full or read-only disk, or weights in a layout that torch cannot save.
_CACHE_ERRORS = (OSError, RuntimeError, EOFError, pickle.PickleError, AttributeError, TypeError)


def load_or_build_cached(
    ref: ModelRef, artifact_name: str, build: Callable[[], Artifact]
) -> Artifact:
    """Return the cached result of `build`, or call it and cache the result.

    Only hub models are cached, because training produces many local models.
    """
    directory = get_cache_directory() / _ARTIFACT_SUBDIRECTORY
    if ref.source != ModelSource.HUB or not _ensure_private_directory(directory):
        return build()

    name_prefix = f"{ref.revision}-{artifact_name}-"
    path = directory / f"{name_prefix}{_compute_build_fingerprint()}"
    try:
        artifact = torch.load(path, weights_only=False)
    except _CACHE_ERRORS as error:
        logger.info("Building %s for %s (%s)", artifact_name, ref.name, type(error).__name__)
    else:
        logger.info("Loaded %s for %s from %s", artifact_name, ref.name, path)
        return artifact

    artifact = build()
    try:
        for stale_path in directory.glob(f"{name_prefix}*"):
            stale_path.unlink(missing_ok=True)
        _save_atomically(artifact, path)
    except _CACHE_ERRORS as error:
        logger.info("Cannot cache %s for %s: %s", artifact_name, ref.name, error)
    return artifact


def _save_atomically(artifact: object, path: Path) -> None:
    partial_path = path.with_suffix(f".{os.getpid()}")
    try:
        torch.save(artifact, partial_path)
        partial_path.rename(path)
    finally:
        partial_path.unlink(missing_ok=True)


def _ensure_private_directory(directory: Path) -> bool:
    """Create `directory` if necessary, and return whether only this user can write to it.

    Artifacts are pickles, so anyone who can write them can run code as this user.
    """
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        stat = directory.stat()
    except OSError:
        return False
    return stat.st_uid == os.getuid() and not stat.st_mode & _GROUP_OR_OTHER_WRITE_BITS


@cache
def _compute_build_fingerprint() -> str:
    """Hash what determines an artifact besides its model: pga's source, libraries and the CPU."""
    build_inputs = {
        "source": _hash_package_source(),
        "libraries": [metadata.version(name) for name in _LIBRARIES],
        "cpu": sorted(torch.cpu.get_capabilities().items()),
    }
    digest = hashlib.sha256(json.dumps(build_inputs).encode())
    return digest.hexdigest()[:_FINGERPRINT_CHARACTERS]


def _hash_package_source() -> str:
    """Hash every module of pga, so that no list of relevant modules can become outdated."""
    package_directory = Path(str(resources.files("pga")))
    paths = sorted(package_directory.rglob("*.py"))
    if Path(__file__) not in paths:
        raise PgaError(
            f"Cannot find pga's source files in {package_directory}, so cached models cannot be "
            "validated. Reinstall pga with pip.",
            ErrorCode.MISSING_DEPENDENCY,
        )
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.relative_to(package_directory).as_posix().encode())
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
