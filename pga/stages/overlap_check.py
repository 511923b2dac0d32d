"""The stage that fails a document whose top summary has almost nothing from its source."""

from dataclasses import dataclass

from pga.core.document import Document
from pga.core.errors import ErrorCode
from pga.core.json_types import JsonObject
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage
from pga.text.source_overlap import compute_source_overlap


@dataclass
class OverlapCheck(Stage):
    """Runs after ranking. A document whose plans came from the input is never failed."""

    name = "OverlapCheck"

    min_overlap: float

    def get_config(self) -> JsonObject:
        return {"min_overlap": float(self.min_overlap)}

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            has_input_plans = any(plan.score is None for plan in document.plans)
            if has_input_plans:
                continue
            overlap = compute_source_overlap(document.text, document.summary or "")
            if overlap < self.min_overlap:
                document.candidates = []
                document.mark_failed(
                    f"the top summary has almost nothing from its source: {overlap:.0%} of its "
                    f"content words occur there, and `min_overlap` is {self.min_overlap:g}",
                    ErrorCode.UNSUPPORTED_SUMMARY,
                )
