"""Uploads a release to the Hugging Face hub."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import HTTPError

from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.release.output import RECORD_NAME
from pga.storage.base import Store
from pga.storage.s3 import S3Store


class HubRepository:
    """The constructor checks the repository, so that an error comes before the release is built."""

    def __init__(self, name: str, public: bool) -> None:
        self.name = name
        self.public = public
        self._api = huggingface_hub.HfApi()
        with self._translate_errors():
            user_name = self._api.whoami()["name"]
            if "/" not in name:
                self.name = f"{user_name}/{name}"
            if self._api.repo_exists(self.name, repo_type="dataset"):
                self._check_existing_repository()

    def upload(self, store: Store, record: JsonObject) -> str:
        """Replace any earlier release in one commit, and return the repository's URL."""
        data_files = [name for config in record["configs"].values() for name in config["files"]]
        with tempfile.TemporaryDirectory(prefix="pga-") as temp_directory, self._translate_errors():
            directory = Path(store.url)
            if isinstance(store, S3Store):
                directory = store.download(Path(temp_directory))
            url = self._api.create_repo(
                repo_id=self.name, repo_type="dataset", private=not self.public, exist_ok=True
            )
            self._api.upload_folder(
                repo_id=self.name,
                repo_type="dataset",
                folder_path=directory,
                allow_patterns=["README.md", RECORD_NAME, *data_files],
                delete_patterns="*/part-*.parquet",
            )
            if self.public:
                self._api.update_repo_settings(self.name, repo_type="dataset", private=False)
        return str(url)

    def _check_existing_repository(self) -> None:
        if not self.public and not self._api.dataset_info(self.name).private:
            raise PgaError(
                f"{self.name} is public already. Add `public`, or name another repository.",
                ErrorCode.OUTPUT_CONFLICT,
            )
        file_names = set(self._api.list_repo_files(self.name, repo_type="dataset"))
        if RECORD_NAME not in file_names and file_names - {".gitattributes"}:
            raise PgaError(
                f"{self.name} holds another data set. Name another repository.",
                ErrorCode.OUTPUT_CONFLICT,
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, HTTPError) as error:
            cause = " ".join(str(error).split())
            raise PgaError(
                f"Cannot push to {self.name}: {cause} Check HF_TOKEN.", ErrorCode.HUB_ERROR
            ) from error
