"""Sends single requests to a chat endpoint, with rate limiting and retries."""

import logging
import random
import threading
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import tenacity

from pga.core.errors import ErrorCode, PgaError
from pga.llm.completion import parse_completion
from pga.llm.messages import AnswerError, ChatAnswer, ChatRequest
from pga.llm.rate_limiter import RateLimiter
from pga.llm.request_failure import RequestFailure, parse_retry_after

logger = logging.getLogger(__name__)

API_KEY_VARIABLE = "OPENAI_API_KEY"

_REQUEST_TIMEOUT_SECONDS = 600
_CONNECTION_CHECK_TIMEOUT_SECONDS = 30
# Retries end once the endpoint has answered no request of any thread for this long.
_RETRY_TIMEOUT_SECONDS = 600
_MAX_BACKOFF_SECONDS = 30
_MIN_RETRY_AFTER_SECONDS = 0.05
_MAX_RETRY_AFTER_SECONDS = 3600
# After this many failed attempts, a probe request tests whether the prompt causes a server error.
_PROBE_AFTER_ATTEMPTS = 6
_PROBE_PROMPT = "Say OK."
_MAX_CONSECUTIVE_ERRORS = 256
_MAX_CAUSE_CHARACTERS = 400


def check_endpoint_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        _ = parts.port  # Raises if the port is invalid.
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise PgaError(
            "`llm_url` must be a URL such as http://127.0.0.1:8000/v1.", ErrorCode.INVALID_SETTING
        )
    if parts.username or parts.password or parts.query:
        raise PgaError(
            f"`llm_url` must hold no secret or query. Put the key in {API_KEY_VARIABLE}.",
            ErrorCode.INVALID_SETTING,
        )


@dataclass
class _AttemptHistory:
    """What one request carries from each attempt to the next."""

    failure_count: int = 0
    should_probe: bool = False
    probe_succeeded: bool = False


class ChatEndpoint:
    """Thread-safe. All threads share the rate limit, any overload backoff and any fatal error."""

    def __init__(
        self, url: str, model: str, api_key: str | None, requests_per_minute: float | None
    ) -> None:
        import openai

        self.url = url
        self.model = model
        self._api_key = (api_key or "").strip()
        if not self._api_key.isascii() or not self._api_key.isprintable():
            raise PgaError(
                f"{API_KEY_VARIABLE} holds a character that is not printable ASCII. Set it again.",
                ErrorCode.INVALID_SETTING,
            )
        # A redirect, or a proxy for plain HTTP, would expose documents to another host than `url`.
        http_client = openai.DefaultHttpxClient(follow_redirects=False, mounts={"http://": None})
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._api_key or "none",
            max_retries=0,
            timeout=_REQUEST_TIMEOUT_SECONDS,
            http_client=http_client,
        )
        self._stop_event = threading.Event()
        self._stop_message = ""
        self._rate_limiter = RateLimiter(requests_per_minute, self._stop_event)
        self._last_answer_time = 0.0
        self._consecutive_errors = 0
        self._token_limit_parameter = "max_tokens"

    def check_connection(self) -> None:
        """Test the URL and the API key with a request that costs no tokens."""
        import openai

        client = self._client.with_options(timeout=_CONNECTION_CHECK_TIMEOUT_SECONDS)
        try:
            client.models.with_raw_response.list()
        except (openai.AuthenticationError, openai.APIConnectionError) as error:
            raise self.stop(error) from None
        except openai.OpenAIError:
            pass  # Not every server can list its models.

    def stop(self, cause: object) -> PgaError:
        """Make all further requests fail, and return an error that reports the first `cause`."""
        description = " ".join(str(cause).split())
        if self._api_key:
            description = description.replace(self._api_key, "[key]")
        if not self._stop_message:
            self._stop_message = (
                f"The endpoint {self.url} failed: {description[:_MAX_CAUSE_CHARACTERS]} "
                f"Check `llm_url`, the model's name and {API_KEY_VARIABLE}."
            )
        self._stop_event.set()
        return PgaError(self._stop_message, ErrorCode.ENDPOINT_ERROR)

    def request_answer(
        self, request: ChatRequest, *, abort_on_repeated_errors: bool = True
    ) -> ChatAnswer:
        """A failure caused by this prompt is returned as `ChatAnswer.error`; others are raised."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda outcome: isinstance(outcome, RequestFailure)),
            stop=self._has_timed_out,
            wait=_compute_backoff,
            before_sleep=self._begin_backoff,
            sleep=tenacity.sleep_using_event(self._stop_event),
            retry_error_callback=_get_failure,
        )
        answer = retrying(self._run_attempt, request, _AttemptHistory())
        if isinstance(answer, RequestFailure):
            raise self.stop(answer.message)

        self._consecutive_errors = self._consecutive_errors + 1 if answer.error else 0
        if abort_on_repeated_errors and self._consecutive_errors >= _MAX_CONSECUTIVE_ERRORS:
            self.stop(
                f"{_MAX_CONSECUTIVE_ERRORS} consecutive requests gave no summary. "
                f"The last gave {answer.error}."
            )
        return answer

    def _run_attempt(
        self, request: ChatRequest, history: _AttemptHistory
    ) -> ChatAnswer | RequestFailure:
        """Return the request's final answer, or a failure to retry. Raise on a fatal failure."""
        if history.should_probe:
            history.probe_succeeded = self._send_probe(request)
        outcome = self._send_request(request)
        if isinstance(outcome, ChatAnswer):
            return outcome

        if outcome.is_context_overflow:
            return ChatAnswer(None, AnswerError.TOO_LONG)
        if outcome.is_content_filtered:
            return ChatAnswer(None, AnswerError.REFUSED)
        if outcome.is_bad_request and self._send_probe(request):
            return ChatAnswer(None, AnswerError.REJECTED)
        if not outcome.is_retryable:
            raise self.stop(outcome.message)
        if outcome.is_server_error and history.probe_succeeded:
            return ChatAnswer(None, AnswerError.SERVER_ERROR)

        history.failure_count += 1
        history.should_probe = (
            outcome.is_server_error and history.failure_count >= _PROBE_AFTER_ATTEMPTS
        )
        return outcome

    def _send_probe(self, request: ChatRequest) -> bool:
        """Return whether a trivial prompt succeeds with the sampling parameters of `request`.

        Only then is a failure attributed to the prompt, and not to the server or the settings.
        """
        return isinstance(self._send_request(request._replace(prompt=_PROBE_PROMPT)), ChatAnswer)

    def _send_request(self, request: ChatRequest) -> ChatAnswer | RequestFailure:
        import openai

        if not self._rate_limiter.acquire():
            raise PgaError(self._stop_message, ErrorCode.ENDPOINT_ERROR)
        token_limit_parameter = self._token_limit_parameter
        try:
            return self._create_completion(request, token_limit_parameter)
        except openai.APIStatusError as error:
            retry_after_seconds = parse_retry_after(error.response.headers)
            failure = RequestFailure(error.status_code, str(error), retry_after_seconds)
        except (openai.APIError, ValueError) as error:  # No response, or one that is not JSON.
            return RequestFailure(500, str(error))

        if failure.requires_max_completion_tokens and token_limit_parameter == "max_tokens":
            self._token_limit_parameter = "max_completion_tokens"
            return self._send_request(request)
        return failure

    def _create_completion(self, request: ChatRequest, token_limit_parameter: str) -> ChatAnswer:
        parameters: dict[str, Any] = {token_limit_parameter: request.max_tokens}
        if request.top_p < 1:
            parameters["top_p"] = request.top_p
        completion = self._client.chat.completions.create(
            model=self.model,
            messages=[{"role": "user", "content": request.prompt}],
            temperature=request.temperature,
            seed=request.seed,
            **parameters,
        )
        if not getattr(completion, "choices", None):
            raise ValueError(f"it sent no completion ({completion})")
        if request.prompt != _PROBE_PROMPT:
            self._last_answer_time = time.monotonic()
        return parse_completion(completion, request.prompt)

    def _has_timed_out(self, retry_state: tenacity.RetryCallState) -> bool:
        last_progress_time = max(retry_state.start_time, self._last_answer_time)
        return time.monotonic() - last_progress_time > _RETRY_TIMEOUT_SECONDS

    def _begin_backoff(self, retry_state: tenacity.RetryCallState) -> None:
        failure = _get_failure(retry_state)
        backoff_seconds = retry_state.upcoming_sleep
        if backoff_seconds > _MAX_RETRY_AFTER_SECONDS:
            raise self.stop(f"it asks for a wait of {backoff_seconds:,.0f} seconds.")
        if failure.is_overload:
            self._rate_limiter.delay_requests(backoff_seconds)
        # The server's message is not logged, because it may quote the API key or the document.
        logger.warning(
            "A request to %s failed with status %d; retrying in %.1f seconds",
            self.url,
            failure.status,
            backoff_seconds,
        )


def _get_failure(retry_state: tenacity.RetryCallState) -> RequestFailure:
    assert retry_state.outcome is not None
    return retry_state.outcome.result()


def _compute_backoff(retry_state: tenacity.RetryCallState) -> float:
    """Return the seconds that the server asks for, or else an exponential backoff with jitter."""
    retry_after_seconds = _get_failure(retry_state).retry_after_seconds
    if retry_after_seconds is not None:
        return max(retry_after_seconds, _MIN_RETRY_AFTER_SECONDS)
    exponential = tenacity.wait_exponential(max=_MAX_BACKOFF_SECONDS)
    return random.uniform(0.5, 1) * exponential(retry_state)
