"""Segments or summarizes an input that holds exactly one document."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING

from pga.config.settings import GenerationSettings
from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.readers.corpus import Corpus

if TYPE_CHECKING:
    from pga.api.summarizer import Summarizer


def segment_input(input: str, settings: GenerationSettings) -> Document:
    text = _read_only_text(input)
    return _create_summarizer(settings).segment(text)


def follow_plan(input: str, edu_indices: Iterable[int], settings: GenerationSettings) -> str:
    text = _read_only_text(input)
    return _create_summarizer(settings).follow(text, edu_indices)


def _read_only_text(input: str) -> str:
    document, *other_documents = Corpus(input, limit=2).iter_documents()
    if other_documents:
        raise PgaError(
            f"{input} has several documents. Give one, or use `pga generate`.",
            ErrorCode.INVALID_INPUT,
        )
    return document.text


def _create_summarizer(settings: GenerationSettings) -> "Summarizer":
    from pga.api.summarizer import Summarizer  # Imports torch, so it follows the input checks.

    return Summarizer(**asdict(settings))
