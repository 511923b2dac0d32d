"""The stage that gives each candidate its lexical faithfulness and its supporting spans."""

from dataclasses import replace

from pga.core.document import Document
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage, StageResources
from pga.text.faithfulness import score_faithfulness


class FaithfulnessScorer(Stage):
    """It searches the whole text, including any part that truncation hid from the models."""

    name = "FaithfulnessScorer"

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.002)

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            texts = [candidate.text for candidate in document.candidates]
            results = score_faithfulness(document.text, texts)
            document.candidates = [
                replace(candidate, faithfulness=result.score, support=result.sentences)
                for candidate, result in zip(document.candidates, results, strict=True)
            ]
