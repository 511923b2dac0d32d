"""The picklable values that a chat client receives and returns."""

from enum import StrEnum
from typing import NamedTuple

from pga.core.document import Edu, Plan


class ChatRequest(NamedTuple):
    prompt: str
    temperature: float
    top_p: float
    max_tokens: int
    seed: int


class AnswerError(StrEnum):
    """Why a request gave no summary. The values are stored in answer files and usage counters."""

    REFUSED = "a refusal"
    EMPTY = "an empty answer"
    CUT_OFF = "a cut-off answer"
    TOO_LONG = "too long a prompt"
    REJECTED = "a rejected request"
    SERVER_ERROR = "a server error"


class ChatAnswer(NamedTuple):
    """The outcome of one request. Exactly one of `text` and `error` is set."""

    text: str | None
    error: AnswerError | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0


class DocumentPlans(NamedTuple):
    """The EDUs and plans from which a document's prompts were rendered."""

    edus: list[Edu]
    plans: list[Plan]


class DocumentRequests(NamedTuple):
    """A document's requests, and the EDUs and plans from which they were rendered."""

    key: str  # identifies the document within its run
    edus: list[Edu]
    plans: list[Plan]
    requests: list[ChatRequest]
