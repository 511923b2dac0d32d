"""Classifies a chat request that returned an HTTP error or no valid response."""

import email.utils
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

_CONTEXT_OVERFLOW_PATTERN = re.compile(
    r"context.(length|size|window)|too (long|large)|tokens, but the model", re.IGNORECASE
)
_CONTENT_FILTER_PATTERN = re.compile(r"content.(filter|policy|management)", re.IGNORECASE)
_SECONDS_PER_UNIT_BY_HEADER = {"retry-after-ms": 0.001, "retry-after": 1}


@dataclass(frozen=True)
class RequestFailure:
    """Servers disagree on status codes, so some properties also match the server's message."""

    status: int  # the HTTP status; 500 if there was no valid response
    message: str
    retry_after_seconds: float | None = None

    @property
    def is_context_overflow(self) -> bool:
        if self.status == 413:
            return True
        return self.status in (400, 422, 429, 500) and self._matches(_CONTEXT_OVERFLOW_PATTERN)

    @property
    def is_content_filtered(self) -> bool:
        return self.status in (400, 403) and self._matches(_CONTENT_FILTER_PATTERN)

    @property
    def is_bad_request(self) -> bool:
        return self.status in (400, 422)

    @property
    def is_server_error(self) -> bool:
        return self.status >= 500

    @property
    def is_overload(self) -> bool:
        return self.status in (429, 503)

    @property
    def is_retryable(self) -> bool:
        if "insufficient_quota" in self.message:
            return False
        return self.is_server_error or self.status in (408, 409, 429)

    @property
    def requires_max_completion_tokens(self) -> bool:
        """Whether the server rejected the parameter `max_tokens` in favour of its newer name."""
        return (
            self.status == 400
            and "max_completion_tokens" in self.message
            and not self.is_context_overflow
        )

    def _matches(self, pattern: re.Pattern[str]) -> bool:
        return pattern.search(self.message) is not None


def parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a response asks the client to wait, if it specifies any."""
    for header, seconds_per_unit in _SECONDS_PER_UNIT_BY_HEADER.items():
        with suppress(ValueError):
            return max(0.0, float(headers.get(header, "")) * seconds_per_unit)
    http_date = email.utils.parsedate_tz(headers.get("retry-after"))
    if http_date is None:
        return None
    return max(0.0, email.utils.mktime_tz(http_date) - time.time())
