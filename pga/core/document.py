"""The document record, which each stage adds to."""

from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from pga.core.errors import ErrorCode

# (split, id), which is unique within a corpus.
DocumentKey = tuple[str | None, str]

# The two speakers of a support dialog.
PERSPECTIVES = ("customer", "agent")


class Edu(NamedTuple):
    """An elementary discourse unit (about one clause): `text[start:end]` of its document."""

    start: int
    end: int
    sentence: int  # the index of its sentence, or of its turn in a dialog


class Plan(NamedTuple):
    """The EDUs that one summary should cover."""

    edus: tuple[int, ...]  # ascending indices into `Document.edus`
    score: float | None  # None if the plan came from the input
    candidate_count: int = 1  # how many candidates to generate from this plan


class Turn(NamedTuple):
    """One message of a dialog."""

    speaker: str  # one of `PERSPECTIVES`
    text: str


class Label(NamedTuple):
    """A reference summary of a dialog. Either perspective may be missing."""

    customer: str | None
    agent: str | None

    def get_text(self, perspective: str | None) -> str | None:
        """Return one perspective's summary, or both joined if `perspective` is None."""
        if perspective:
            return getattr(self, perspective)
        return " ".join(text for text in self if text)


class Origin(NamedTuple):
    """The data set that a stored row came from, and the names of its passthrough columns."""

    dataset: str | None = None
    passthrough_columns: tuple[str, ...] = ()


class SentenceSupport(NamedTuple):
    """How well the source supports one sentence of a candidate: `Candidate.text[start:end]`."""

    start: int
    end: int
    faithfulness: float  # from 0 to 1
    source_spans: tuple[tuple[int, int], ...]  # ascending (start, end) offsets into `Document.text`


@dataclass
class Candidate:
    """One generated summary."""

    text: str
    plan: tuple[int, ...] = ()
    plan_score: float | None = None
    score: float | None = None
    beam: int = 0  # its index in generation order, before re-ranking
    perspective: str | None = None  # for a dialog, one of `PERSPECTIVES`
    prefixed: bool = False  # whether an indirect-speech prefix was added to `text`
    faithfulness: float | None = None  # from 0 to 1; None for dialogs and in runs of 0.1.0
    support: tuple[SentenceSupport, ...] = ()  # one for each sentence of `text`
    readability_penalty: float = 0.0  # set by grounded generation for the re-ranker; not stored


@dataclass
class Document:
    """An article or a dialog. Once `error` is set, later stages skip it."""

    id: str
    text: str
    _: KW_ONLY
    reference: str | None = None
    split: str | None = None
    error: str | None = None
    error_code: ErrorCode | None = None
    # Input columns that are copied to the output unchanged.
    passthrough_columns: dict[str, Any] = field(default_factory=dict)

    # Set by the generation stages.
    edus: list[Edu] = field(default_factory=list)
    truncated: bool = False
    samples: list[str] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)
    exemplars: list["Document"] = field(default_factory=list, repr=False)
    candidates: list[Candidate] = field(default_factory=list)

    # Dialogs only.
    turns: list[Turn] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)

    # Training data only.
    oracle: tuple[int, ...] = ()
    soft_labels: list[float] = field(default_factory=list)
    features: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> DocumentKey:
        return self.split, self.id

    @property
    def summary(self) -> str | None:
        """The top-ranked candidate's text. For a dialog, both perspectives' texts joined."""
        if self.candidates and self.candidates[0].perspective:
            return " ".join(text for text in (self.customer, self.agent) if text)
        return self.get_top_summary(None)

    @property
    def customer(self) -> str | None:
        return self.get_top_summary("customer")

    @property
    def agent(self) -> str | None:
        return self.get_top_summary("agent")

    @property
    def truncated_text(self) -> str:
        """The text that the models read, which ends with the last EDU."""
        if not self.edus:
            return self.text
        return self.text[: self.edus[-1].end]

    def get_top_summary(self, perspective: str | None) -> str | None:
        for candidate in self.candidates:
            if candidate.perspective == perspective:
                return candidate.text
        return None

    def get_references(self, perspective: str | None = None) -> list[str]:
        """Return the references of the whole document, or of one perspective of a dialog."""
        if self.labels:
            texts = [label.get_text(perspective) for label in self.labels]
        else:
            texts = [] if perspective else [self.reference]
        return [text for text in texts if text]

    def get_sentence_indices(self) -> list[int]:
        """Return the index of each EDU's sentence."""
        return [edu.sentence for edu in self.edus]

    def edu_texts(self) -> list[str]:
        return [self.text[edu.start : edu.end] for edu in self.edus]

    def mark_failed(self, message: str, code: ErrorCode) -> None:
        self.error = message
        self.error_code = code

    def update_from(self, other: "Document") -> None:
        """Overwrite every field in place, so that references to this document stay valid."""
        for document_field in fields(self):
            setattr(self, document_field.name, getattr(other, document_field.name))


def get_text_error(text: object) -> str | None:
    """Return the reason why `text` cannot be summarized, or None if it is valid."""
    if text is None:
        return "the text is missing"
    if not isinstance(text, str):
        return f"the text is of type {type(text).__name__}, not a string"
    if not text.strip():
        return "the text is empty"
    return get_unicode_error(text)


def get_unicode_error(text: str) -> str | None:
    """Return the reason why `text` cannot be encoded as UTF-8, or None if it can."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return f"character {error.start} is half of a surrogate pair, which is not valid Unicode"
    return None
