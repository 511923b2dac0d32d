"""Summarizes articles in the calling process."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from pga.config.settings import GenerationSettings
from pga.core.document import Document, Plan, get_text_error
from pga.core.errors import ErrorCode, PgaError
from pga.pipeline.in_process_runner import InProcessRunner
from pga.pipeline.stage import Stage
from pga.recipes.generate import build_generate_pipeline
from pga.stages.abstractor import Abstractor
from pga.stages.chat_abstractor import ChatAbstractor
from pga.stages.exemplars import Exemplars
from pga.stages.grounded.abstractor import GroundedAbstractor
from pga.stages.segmenter import Segmenter


class Summarizer:
    """Takes the fields of `GenerationSettings` as keywords. Models load once, at the first call."""

    def __init__(self, **settings: Any) -> None:
        self._settings = GenerationSettings(**settings)
        self.pipeline = build_generate_pipeline(self._settings)
        self._runner = InProcessRunner(self.pipeline)

    def summarize(self, texts: str | Iterable[str] | Mapping[str, str]) -> list[Document]:
        """Return one document per text, in order. A failed one has an `error` and no candidates.

        Pass a mapping to choose the ids, which seed the random draws.
        """
        if isinstance(texts, str):
            texts = [texts]
        if not isinstance(texts, Mapping):
            texts = {f"row-{number}": text for number, text in enumerate(texts, 1)}
        documents = [_make_document(str(text_id), text) for text_id, text in texts.items()]
        self._runner.run(documents)
        return documents

    def segment(self, text: str) -> Document:
        """Return a document whose `edu_texts()` are the units that a plan selects from."""
        document = _make_document("text", text)
        self._run_or_raise(document, (Segmenter,))
        return document

    def follow(self, text: str, plan: Iterable[int]) -> str:
        """Summarize the EDUs whose indices are in `plan`. No samples steer the summary."""
        if self._settings.method != "pga":
            raise PgaError(
                f"`method={self._settings.method}` follows no plan. Use `method=pga`.",
                ErrorCode.INVALID_SETTING,
            )
        document = self.segment(text)
        edu_indices = tuple(sorted(set(map(operator.index, plan))))
        if not edu_indices or edu_indices[0] < 0 or edu_indices[-1] >= len(document.edus):
            raise PgaError(
                f"Choose one or more of the EDUs 0 to {len(document.edus) - 1}.",
                ErrorCode.INVALID_SETTING,
            )
        document.plans = [Plan(edu_indices, score=None)]
        self._run_or_raise(document, (Exemplars, Abstractor, ChatAbstractor, GroundedAbstractor))
        return str(document.summary)

    def _run_or_raise(self, document: Document, stage_types: tuple[type[Stage], ...]) -> None:
        self._runner.run([document], stage_types)
        if document.error:
            raise PgaError(
                f"The text failed: {document.error}.", document.error_code or ErrorCode.UNEXPECTED
            )


def _make_document(document_id: str, text: str) -> Document:
    document = Document(document_id, text)
    if error := get_text_error(text):
        document.mark_failed(error, ErrorCode.INVALID_INPUT)
    return document
