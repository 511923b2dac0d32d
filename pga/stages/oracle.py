"""The stage that derives a planner's training targets from the reference summary."""

from pga.core.document import Document
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage, StageResources
from pga.text.oracle import compute_oracle


class Oracle(Stage):
    """Sets each document's oracle plan and soft labels."""

    name = "Oracle"

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.003)

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            assert document.reference is not None
            labels = compute_oracle(document.edu_texts(), document.reference)
            document.oracle = labels.plan
            document.soft_labels = labels.soft_labels
