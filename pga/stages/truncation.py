"""Truncates a document at an EDU boundary, so that every model of a run reads the same text."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pga.core.document import Document, Edu
from pga.core.errors import ErrorCode
from pga.models.planner_inputs import EduTokens
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.stages.cached_features import get_cached_encoding
from pga.text.edus import get_token_boundaries, truncate_edus
from pga.text.tokenizer import MARKERS


class TokenBudget(NamedTuple):
    """How many tokens of input a model accepts, including special tokens and markers."""

    model: Seq2SeqModel
    max_tokens: int
    marked: bool = False  # whether to reserve tokens for markers around every EDU

    @classmethod
    def from_model(cls, model: Seq2SeqModel) -> Self:
        return cls(model, model.source_limit, model.is_marked)

    @property
    def markers_per_edu(self) -> int:
        return len(MARKERS) if self.marked else 0

    def select_edus(self, document: Document, cache: BatchCache) -> list[Edu]:
        """Return the longest prefix of the document's EDUs that is within the budget."""
        tokenizer = self.model.tokenizer
        # At least one EDU remains, so its markers are always needed.
        max_text_tokens = self.max_tokens - self.markers_per_edu
        encoding = get_cached_encoding(self.model, document, cache)
        if encoding and max_text_tokens == self.model.source_limit:
            tokens = encoding.tokens
        else:
            tokens = tokenizer.encode(document.truncated_text, max_text_tokens)

        edus = truncate_edus(document.edus, tokens.end_offset)
        # The length of the input that ends with each EDU.
        input_lengths = (
            get_token_boundaries(edus, tokens)[1:]
            + self.markers_per_edu * np.arange(1, len(edus) + 1)
            + len(tokenizer.add_special_tokens([]))
        )
        return edus[: np.count_nonzero(input_lengths <= self.max_tokens)]

    def tokenize(self, document: Document) -> EduTokens:
        """Tokenize a truncated document, without markers or special tokens."""
        max_text_tokens = self.max_tokens - self.markers_per_edu * len(document.edus)
        tokens = self.model.tokenizer.encode(document.truncated_text, max_text_tokens)
        return EduTokens(tokens.ids, get_token_boundaries(document.edus, tokens))


def truncate_document(
    document: Document, budgets: Sequence[TokenBudget], cache: BatchCache
) -> None:
    """Drop the EDUs that exceed any budget. The document fails if one of its plans uses them."""
    for budget in budgets:
        document.edus = budget.select_edus(document, cache)
    edu_count = len(document.edus)
    max_edu_index = max((plan.edus[-1] for plan in document.plans), default=-1)
    if max_edu_index >= edu_count:
        document.mark_failed(
            f"a plan has the EDU index {max_edu_index}, but only {edu_count} EDUs remain after "
            "truncation to the models' input limit",
            ErrorCode.INPUT_TOO_LARGE,
        )
    document.truncated = document.edus[-1].end < len(document.text)
