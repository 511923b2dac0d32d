"""The stage that keeps a model's training data out of its evaluation."""

from dataclasses import dataclass

from pga.core.document import Document
from pga.core.hashing import hash_values
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage


@dataclass
class TrainingLabelFilter(Stage):
    """Removes the labels of the dialogs that the models were trained on, so none is scored."""

    name = "Unlabeller"

    training_digests: frozenset[int]  # `hash_values(dialog.turns)` of each

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for dialog in documents:
            if dialog.labels and hash_values(dialog.turns) in self.training_digests:
                dialog.labels = []
                dialog.reference = None
