"""Resolves a path, an S3 URL or a hub name to a `ModelRef`."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.hub.download import download_from_hub
from pga.hub.model_files import hash_model_files
from pga.hub.model_ref import SHIPPED_DIRECTORY, ModelRef, ModelSource
from pga.storage.factory import is_s3_url
from pga.storage.s3 import S3Store

HUB_NAME_PATTERN = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")

_COMMIT_PATTERN = re.compile("[0-9a-f]{40}")
# Inside `pin_model_revisions`, the stored name and revision of each model, by role.
_pinned_models = ContextVar[dict[str, JsonObject]]("pinned_models")


def resolve_model(
    model: str | os.PathLike[str] | ModelRef,
    *,
    role: str | None = None,
    default_revision: str | None = None,
) -> ModelRef:
    """Find a model and download its files, without loading it.

    A hub name may end in @REVISION. Its revision is the first of these that exists: a full commit
    in the name, a commit pinned by `pin_model_revisions` (preferably the one stored for `role`), a
    branch or tag in the name, `default_revision`, and the main branch.
    """
    if isinstance(model, ModelRef):
        return model
    name = os.fspath(model)
    if is_s3_url(name):
        return _resolve_s3_model(name)
    path = Path(name).expanduser()
    if path.exists():
        return ModelRef(str(path.absolute()), hash_model_files(path), ModelSource.LOCAL)

    hub_name, _, revision = name.partition("@")
    is_in_local_directory = len(path.parts) > 1 and path.parent.is_dir()
    if is_in_local_directory or not HUB_NAME_PATTERN.fullmatch(hub_name):
        raise PgaError(
            f"There is no model at {path.absolute()}. Check the path.", ErrorCode.NOT_FOUND
        )
    if not _COMMIT_PATTERN.fullmatch(revision):
        revision = _find_pinned_commit(hub_name, role) or revision
    commit = download_from_hub(hub_name, revision or default_revision).name
    return ModelRef(hub_name, commit, ModelSource.HUB)


def resolve_shipped_model(name: str) -> ModelRef:
    return ModelRef(name, hash_model_files(SHIPPED_DIRECTORY / name), ModelSource.SHIPPED)


@contextmanager
def pin_model_revisions(stored_settings: JsonObject | None) -> Iterator[None]:
    """Within the block, resolve hub names to the commits that a run's settings record.

    A run can then be resumed after one of its models has been updated on the hub.
    """
    token = _pinned_models.set((stored_settings or {}).get("models", {}))
    try:
        yield
    finally:
        _pinned_models.reset(token)


def _find_pinned_commit(hub_name: str, role: str | None) -> str | None:
    # A run may use two commits of one name, because each head records its backbone's commit.
    commits_by_role = {
        stored_role: model["revision"]
        for stored_role, model in _pinned_models.get({}).items()
        if model["name"] == hub_name and _COMMIT_PATTERN.fullmatch(model["revision"])
    }
    if role in commits_by_role:
        return commits_by_role[role]
    return next(iter(commits_by_role.values()), None)


def _resolve_s3_model(url: str) -> ModelRef:
    etags = sorted(S3Store(url).get_etags().values())
    ref = ModelRef(url, hashlib.sha256(json.dumps(etags).encode()).hexdigest(), ModelSource.S3)
    ref.get_local_path()  # Downloads the model, and raises if there is none.
    return ref
