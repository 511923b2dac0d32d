"""A boto3 S3 client that waits out outages, and reports failures as `PgaError`.

botocore's retries cover neither a long outage nor a truncated response body, so they are disabled
and each operation is wrapped instead. Paginators, managed downloads and smart_open call the
wrapped operations, so they resume at the page or byte range that failed.

boto3 is imported on first use, because most jobs never use S3.
"""

import io
import logging
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import tenacity

from pga.core.errors import ErrorCode, PgaError

logger = logging.getLogger(__name__)

_RETRY_TIMEOUT_SECONDS = 600
# An endpoint that has never responded is most likely misconfigured, so it fails fast.
_UNVERIFIED_RETRY_TIMEOUT_SECONDS = 3
_INITIAL_BACKOFF_SECONDS = 0.25
_MAX_BACKOFF_SECONDS = 10
_CONNECT_TIMEOUT_SECONDS = 10
_MAX_CONNECTIONS = 16

_OPERATIONS = ("head_object", "get_object", "put_object", "delete_object", "list_objects_v2")
_TRANSIENT_HTTP_STATUSES = (408, 429, 500, 502, 503, 504)
_TRANSIENT_S3_CODES = ("RequestTimeout", "SlowDown", "Throttling", "ConditionalRequestConflict")
# smart_open and boto3's downloads catch this error to detect an empty object.
_INVALID_RANGE_CODE = "InvalidRange"


class S3RetryPolicy:
    """Sends the requests of one store, and retries those that fail with a transient error."""

    def __init__(self, url: str, endpoint_verified: bool) -> None:
        self._url = url
        self._endpoint_verified = endpoint_verified

    def send_request(self, operation: Callable[..., Any], **parameters: Any) -> Any:
        """Return the response of a boto3 operation, with any body already read into memory."""
        from botocore.exceptions import BotoCoreError, ClientError

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=self._has_timed_out,
            wait=_compute_backoff,
            before_sleep=self._log_retry,
            reraise=True,
        )
        try:
            response = retrying(_send_once, operation, parameters)
        except (BotoCoreError, ClientError) as error:
            if isinstance(error, ClientError) and not _is_transient(error):
                self._endpoint_verified = True  # For example, it reported a missing key.
            if get_s3_error_code(error) == _INVALID_RANGE_CODE:
                raise
            raise PgaError(
                f"Cannot use {self._url}: {' '.join(str(error).split())}. "
                "Check the bucket, your AWS credentials and AWS_ENDPOINT_URL.",
                ErrorCode.STORAGE_ERROR,
            ) from error
        self._endpoint_verified = True
        return response

    def _has_timed_out(self, retry_state: tenacity.RetryCallState) -> bool:
        elapsed_seconds = retry_state.seconds_since_start or 0.0
        if self._endpoint_verified:
            return elapsed_seconds > _RETRY_TIMEOUT_SECONDS
        return elapsed_seconds > _UNVERIFIED_RETRY_TIMEOUT_SECONDS

    def _log_retry(self, retry_state: tenacity.RetryCallState) -> None:
        logger.warning(
            "A request to %s failed; retrying in %.1f seconds: %s",
            self._url,
            retry_state.upcoming_sleep,
            retry_state.outcome and retry_state.outcome.exception(),
        )


def create_s3_client(retry_policy: S3RetryPolicy) -> Any:
    """Credentials and the endpoint come from boto3's standard configuration."""
    import boto3
    from botocore.config import Config

    config = Config(
        retries={"mode": "standard", "total_max_attempts": 1},
        connect_timeout=_CONNECT_TIMEOUT_SECONDS,
        max_pool_connections=_MAX_CONNECTIONS,
    )
    client = boto3.Session().client("s3", config=config)
    for name in _OPERATIONS:
        setattr(client, name, partial(retry_policy.send_request, getattr(client, name)))
    return client


def get_s3_error_code(error: BaseException | None) -> str | None:
    """Return the code, such as NoSuchKey, of a botocore `ClientError`, and otherwise None."""
    response = getattr(error, "response", None) or {}
    return response.get("Error", {}).get("Code")


def _send_once(operation: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    response = operation(**parameters)
    if "Body" in response:
        # Read within the attempt, so that a connection that drops during the body is retried.
        response["Body"] = io.BytesIO(response["Body"].read())
    return response


def _is_transient(error: BaseException) -> bool:
    from botocore import exceptions

    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status in _TRANSIENT_HTTP_STATUSES or get_s3_error_code(error) in _TRANSIENT_S3_CODES
    return isinstance(
        error,
        exceptions.ConnectionError | exceptions.HTTPClientError | exceptions.IncompleteReadError,
    )


def _compute_backoff(retry_state: tenacity.RetryCallState) -> float:
    """Return an exponential backoff in seconds, of which up to half is random jitter."""
    exponential = tenacity.wait_exponential(_INITIAL_BACKOFF_SECONDS, max=_MAX_BACKOFF_SECONDS)
    return random.uniform(0.5, 1) * exponential(retry_state)
