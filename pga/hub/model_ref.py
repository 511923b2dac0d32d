"""A reference to one exact version of a model."""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.hub.download import download_with_retries
from pga.hub.local_cache import find_cached_model, get_or_fetch_model
from pga.storage.s3 import S3Store

SHIPPED_DIRECTORY = Path(__file__).parents[1] / "models" / "shipped"


class ModelSource(StrEnum):
    HUB = "hub"
    S3 = "s3"
    LOCAL = "local"  # a directory or file on the driver's machine
    SHIPPED = "shipped"  # a head in `SHIPPED_DIRECTORY`


@dataclass(frozen=True)
class ModelRef:
    """Two references are equal if their revisions are, wherever the files are stored."""

    name: str = field(compare=False)  # a hub name, an S3 URL, a path or a shipped head's name
    revision: str  # a hub commit, or a digest of the files
    source: ModelSource = field(compare=False)

    @property
    def pinned_name(self) -> str:
        """A name that resolves to this revision, even on a machine with another hub cache."""
        if self.source == ModelSource.HUB:
            return f"{self.name}@{self.revision}"
        return self.name

    def get_local_path(self) -> Path:
        """Return the model's path on this machine, after downloading it if necessary."""
        if self.source == ModelSource.HUB:
            return download_with_retries(self.name, self.revision)
        if self.source == ModelSource.S3:
            store = S3Store(self.name, endpoint_verified=True)
            return get_or_fetch_model(self.revision, store.download)

        if self.source == ModelSource.SHIPPED:
            path = SHIPPED_DIRECTORY / self.name
        else:
            # On other nodes than the driver's, a job has copied the model into the cache.
            path = find_cached_model(self.revision) or Path(self.name)
        if not path.exists():
            raise PgaError(
                f"The model {path} is not on every node. Put it on S3 or a shared disk.",
                ErrorCode.NOT_FOUND,
            )
        return path

    def read_json(self, file_name: str) -> JsonObject:
        """Return one of the model's JSON files, or an empty object if it does not exist."""
        path = self.get_local_path() / file_name
        if not path.is_file():
            return {}
        try:
            return json.loads(path.read_bytes())
        except ValueError as error:
            raise PgaError(
                f"{path} is not valid JSON ({error}). Save the model again.",
                ErrorCode.INVALID_MODEL,
            ) from error

    def to_json(self) -> dict[str, str]:
        return {"name": self.name, "revision": self.revision}
