"""The exception that pga raises, and its error codes."""

import logging
from enum import StrEnum
from typing import Any

logger = logging.getLogger(__name__)

_MAX_DESCRIPTION_CHARACTERS = 500


class ErrorCode(StrEnum):
    """The category of an error. Code branches on this, never on the message."""

    INVALID_SETTING = "invalid_setting"
    INVALID_INPUT = "invalid_input"
    PARSE_ERROR = "parse_error"
    INVALID_JSON = "invalid_json"
    INPUT_TOO_LARGE = "input_too_large"
    INVALID_MODEL = "invalid_model"
    NOT_FOUND = "not_found"
    OUTPUT_CONFLICT = "output_conflict"
    RECIPE_VERSION_MISMATCH = "recipe_version_mismatch"
    UNSUPPORTED_FORMAT_VERSION = "unsupported_format_version"
    UNFINISHED = "unfinished"
    CORRUPT_DATA = "corrupt_data"
    LICENCE_RESTRICTION = "licence_restriction"
    STORAGE_ERROR = "storage_error"
    HUB_ERROR = "hub_error"
    ENDPOINT_ERROR = "endpoint_error"
    CLUSTER_ERROR = "cluster_error"
    MISSING_DEPENDENCY = "missing_dependency"
    UNSUPPORTED_HARDWARE = "unsupported_hardware"
    OUT_OF_MEMORY = "out_of_memory"
    NON_FINITE = "non_finite"
    UNSUPPORTED_SUMMARY = "unsupported_summary"
    WORKER_DIED = "worker_died"
    TOO_MANY_FAILURES = "too_many_failures"
    UNEXPECTED = "unexpected"


class PgaError(Exception):
    """An error in the input, the settings or the environment, with a one-line message.

    A message names a setting in backticks, as `max_length` or `method=pga`. The command line
    prints those as flags.
    """

    def __init__(self, message: str, code: ErrorCode) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call the constructor without `code`.
        return type(self), (str(self), self.code), self.__dict__


def log_and_describe_exception(error: BaseException) -> str:
    """Log the traceback of an unexpected exception, and return its type and message as one line."""
    logger.error("Unexpected %s", type(error).__name__, exc_info=error)
    first_line = f"{type(error).__name__}: {error}".splitlines()[0]
    return first_line[:_MAX_DESCRIPTION_CHARACTERS]
