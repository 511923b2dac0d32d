"""The store on S3."""

import io
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from pga.core.errors import ErrorCode, PgaError
from pga.storage.base import Store
from pga.storage.s3_client import S3RetryPolicy, create_s3_client, get_s3_error_code

# Streams are read by byte range, so that no connection has to stay open for a slow reader.
_RANGE_BYTES = 8 * 2**20

_NOT_FOUND_CODES = ("404", "NoSuchKey")
_CONDITION_FAILED_CODES = ("PreconditionFailed", "NoSuchKey")
_NOT_IMPLEMENTED_CODE = "NotImplemented"


class S3Store(Store):
    def __init__(self, url: str, *, endpoint_verified: bool = False) -> None:
        """With `endpoint_verified`, even the first request waits out an outage."""
        self.url = url.rstrip("/")
        self.bucket, _, self.key = self.url.removeprefix("s3://").partition("/")
        self.prefix = f"{self.key}/" if self.key else ""
        self._retry_policy = S3RetryPolicy(self.url, endpoint_verified)

    def __getstate__(self) -> dict[str, Any]:
        # A boto3 client cannot be pickled, so each process creates one.
        return {name: value for name, value in self.__dict__.items() if name != "_client"}

    @cached_property
    def _client(self) -> Any:
        return create_s3_client(self._retry_policy)

    def read(self, name: str) -> bytes | None:
        response = self._try_request(self._client.get_object, name, _NOT_FOUND_CODES)
        return None if response is None else response["Body"].getvalue()

    def write(self, name: str, content: bytes) -> None:
        self._client.put_object(Bucket=self.bucket, Key=self.prefix + name, Body=content)

    def compare_and_swap(self, name: str, expected: bytes | None, content: bytes) -> bool:
        if expected is None:
            condition = {"IfNoneMatch": "*"}
        else:
            stored = self._try_request(self._client.get_object, name, _NOT_FOUND_CODES)
            if stored is None or stored["Body"].getvalue() != expected:
                return False
            condition = {"IfMatch": stored["ETag"]}

        try:
            response = self._try_request(
                self._client.put_object, name, _CONDITION_FAILED_CODES, Body=content, **condition
            )
            return response is not None
        except PgaError as error:
            if get_s3_error_code(error.__cause__) != _NOT_IMPLEMENTED_CODE:
                raise

        # The server has no conditional writes, so the comparison and the write are not atomic.
        if self.read(name) != expected:
            return False
        self.write(name, content)
        return True

    def exists(self, name: str) -> bool:
        return self._try_request(self._client.head_object, name, _NOT_FOUND_CODES) is not None

    def open(self, name: str) -> IO[bytes]:
        import smart_open.s3

        key = self.prefix + name
        etag = self._client.head_object(Bucket=self.bucket, Key=key)["ETag"]
        reader: Any = smart_open.s3.open(
            self.bucket,
            key,
            "rb",
            client=self._client,
            # A read fails if the object has been replaced since it was opened.
            client_kwargs={"S3.Client.get_object": {"IfMatch": etag}},
            range_chunk_size=_RANGE_BYTES,
            buffer_size=_RANGE_BYTES,
            defer_seek=True,
        )
        # smart_open sends a request for every backward seek, which this buffer avoids.
        return io.BufferedReader(reader, _RANGE_BYTES)

    def walk(self, directory: str = "") -> Iterator[str]:
        prefix = f"{self.prefix}{directory}/" if directory else self.prefix
        return (entry["Key"].removeprefix(self.prefix) for entry in self._list_objects(prefix))

    def delete(self, name: str) -> None:
        self._client.delete_object(Bucket=self.bucket, Key=self.prefix + name)

    def get_etags(self) -> dict[str, str]:
        """Return, by key, the ETag of the object at `url`, or else of every object under it."""
        etags = {entry["Key"]: entry["ETag"] for entry in self._list_objects(self.key)}
        if self.key in etags:
            return {self.key: etags[self.key]}
        return {key: etag for key, etag in etags.items() if key.startswith(self.prefix)}

    def download(self, directory: Path) -> Path:
        """Copy the object or prefix at `url` into `directory`, and return the copy's path."""
        from boto3.s3.transfer import TransferConfig

        keys = list(self.get_etags())
        if not keys:
            raise PgaError(f"There is nothing at {self.url}. Check the URL.", ErrorCode.NOT_FOUND)

        # The CRT transfer client would bypass `_client`, and with it the retry policy.
        config = TransferConfig(preferred_transfer_client="classic")
        target = directory / (Path(self.key).name or self.bucket)
        for key in keys:
            path = target if key == self.key else target / key.removeprefix(self.prefix)
            if not path.resolve().is_relative_to(directory.resolve()):
                raise PgaError(
                    f"The key {key} in {self.url} resolves to a path outside the download "
                    "directory. Rename it.",
                    ErrorCode.INVALID_INPUT,
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            self._client.download_file(self.bucket, key, str(path), Config=config)
        return target

    def _list_objects(self, prefix: str) -> Iterator[dict[str, Any]]:
        paginator = self._client.get_paginator("list_objects_v2")
        for page in paginator.paginate(Bucket=self.bucket, Prefix=prefix):
            for entry in page.get("Contents", []):
                is_directory_marker = entry["Key"].endswith("/")
                if not is_directory_marker:
                    yield entry

    def _try_request(
        self,
        operation: Callable[..., Any],
        name: str,
        expected_error_codes: tuple[str, ...],
        **parameters: Any,
    ) -> Any:
        """Return the response, or None if S3 replies with one of `expected_error_codes`."""
        try:
            return operation(Bucket=self.bucket, Key=self.prefix + name, **parameters)
        except PgaError as error:
            if get_s3_error_code(error.__cause__) in expected_error_codes:
                return None
            raise
