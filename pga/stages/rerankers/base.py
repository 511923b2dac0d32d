"""The base class of re-rankers."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from pga.core.document import Document
from pga.core.json_types import JsonObject
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage


class Reranker(Stage):
    """A subclass sets `name` and `kind`, and implements `score_candidates`."""

    # The value of "reranking" in the stored settings.
    kind: ClassVar[str]
    # Whether the scores depend on `Document.samples`, which the recipe then generates.
    uses_samples: ClassVar[bool] = False

    def get_config(self) -> JsonObject:
        return {"reranking": self.kind}

    @abstractmethod
    def score_candidates(self, document: Document, cache: BatchCache) -> Sequence[float]:
        """Return a score for each of `document.candidates`, in order. Higher is better."""

    def score_batch(self, documents: list[Document], cache: BatchCache) -> list[Sequence[float]]:
        """Override this to share work between the documents of a batch."""
        return [self.score_candidates(document, cache) for document in documents]

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document, scores in zip(documents, self.score_batch(documents, cache), strict=True):
            _sort_candidates(document, scores)


def _sort_candidates(document: Document, scores: Sequence[float]) -> None:
    """Store the scores, and sort by them. Generation order breaks ties."""
    scored_candidates = sorted(
        zip(scores, document.candidates, strict=True), key=lambda pair: (-pair[0], pair[1].beam)
    )
    document.candidates = [
        replace(candidate, score=score) for score, candidate in scored_candidates
    ]
