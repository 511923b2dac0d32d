"""A stage that takes no time. It is in a separate module so that Ray's workers can import it."""

from typing import Any

from pga.core.document import Candidate, Document, Edu
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage, StageResources

_CANDIDATE_COUNT = 16
_EDU_CHARACTERS = 70
_SUMMARY_CHARACTERS = 350


class TrivialStage(Stage):
    """Splits the text into fixed-length EDUs, and copies candidates from it."""

    name = "TrivialStage"

    def get_resources(self) -> StageResources:
        # With the default recipe's cost, a job runs on Ray. With a model, the stage gets a pool
        # before the writer's, as in the default recipe.
        placeholder_model: Any = "placeholder"
        return StageResources(relative_cost=1.0, models=(placeholder_model,))

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            text = document.text
            document.edus = [
                Edu(start, min(start + _EDU_CHARACTERS, len(text)), index)
                for index, start in enumerate(range(0, len(text), _EDU_CHARACTERS))
            ]
            document.candidates = []
            for index in range(_CANDIDATE_COUNT):
                start = index * _EDU_CHARACTERS
                summary = text[start : start + _SUMMARY_CHARACTERS]
                document.candidates.append(
                    Candidate(summary, plan=(0, 1, 2), plan_score=0, score=0, beam=index)
                )
