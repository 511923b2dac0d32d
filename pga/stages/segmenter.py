"""The stage that splits a document into EDUs, and truncates it to the models' input limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from pga.core.document import Document, Edu
from pga.core.errors import ErrorCode
from pga.kernels.device import copy_to_device, get_default_device
from pga.models.head import Example, TrainedHead
from pga.models.segmenter_head import SegmenterHead
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage, StageResources
from pga.stages.cached_features import EncodedDocument, encode_documents
from pga.stages.truncation import TokenBudget, truncate_document
from pga.text.edus import get_boundary_mask, get_line_break_mask, labels_to_edus, merge_short_edus


def build_segmenter_example(
    text: str, encoding: EncodedDocument, encoder_layers: Sequence[int]
) -> Example:
    """Return the inputs of `SegmenterHead` for the text's tokens, without the special tokens."""
    states_by_layer = encoding.encoder_output.hidden_states
    states = torch.stack(
        [states_by_layer[layer][encoding.text_offset : -1] for layer in encoder_layers], 1
    )
    follows_line_break = torch.from_numpy(get_line_break_mask(text, encoding.tokens))
    may_start_edu = torch.from_numpy(get_boundary_mask(text, encoding.tokens))
    return {
        "states": states,
        "line_break": copy_to_device(follows_line_break, states.device),
        "may_start": copy_to_device(may_start_edu, states.device),
    }


@dataclass
class Segmenter(Stage):
    """Segments the documents that have no EDUs, and truncates every document to all `budgets`."""

    name = "Segmenter"

    head: TrainedHead[SegmenterHead]
    budgets: Sequence[TokenBudget] = ()

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.11, models=(self.head.backbone,))

    def split_batch(self, documents: list[Document]) -> list[list[Document]]:
        if get_default_device().type == "cpu":  # One article saturates a CPU.
            return [[document] for document in documents]
        return [documents]

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        unsegmented_documents = [document for document in documents if not document.edus]
        if unsegmented_documents:
            self._segment_documents(unsegmented_documents, cache)
        for document in documents:
            if document.edus:
                truncate_document(document, self.budgets, cache)
            else:
                document.mark_failed(
                    "the text contains nothing that the tokenizer can read", ErrorCode.INVALID_INPUT
                )

    @torch.inference_mode()
    def predict_edus(self, documents: list[Document], cache: BatchCache) -> list[list[Edu]]:
        """Return the complete EDUs within the encoder's limit, before short ones are merged."""
        network = self.head.network
        encodings = encode_documents(self.head.backbone, documents, cache, network.encoder_layers)
        examples = [
            build_segmenter_example(document.text, encoding, network.encoder_layers)
            for document, encoding in zip(documents, encodings, strict=True)
            if encoding.tokens.ids
        ]
        remaining_labels = np.asarray(network.predict_labels(examples).cpu() if examples else [])

        edus_by_document = []
        for encoding in encodings:
            labels, remaining_labels = np.split(remaining_labels, [len(encoding.tokens.ids)])
            edus = labels_to_edus(labels, encoding.tokens) if len(labels) else []
            if not encoding.tokens.is_complete and len(edus) > 1:
                edus = edus[:-1]  # It may continue past the encoder's limit.
            edus_by_document.append(edus)

        # These are freed last, because a retry after an out-of-memory error needs them.
        for encoding in encodings:
            encoding.encoder_output.hidden_states.clear()
        return edus_by_document

    def count_truncated(self, documents: list[Document]) -> int:
        """Count the documents that will be truncated, without running a model.

        The result is a lower bound if a budget is `marked`, since the EDU count is not yet known.
        """
        is_truncated = np.array(
            [document.truncated_text != document.text for document in documents], bool
        )
        segmenter_budget = TokenBudget.from_model(self.head.backbone)
        for budget in dict.fromkeys([*self.budgets, segmenter_budget]):
            # The segmenter's encoder reads only the documents that have no EDUs.
            indices = [
                index
                for index, document in enumerate(documents)
                if budget in self.budgets or not document.edus
            ]
            texts = [documents[index].truncated_text for index in indices]
            exceeds_budget = budget.model.tokenizer.needs_truncation(texts, budget.max_tokens)
            is_truncated[indices] |= np.array(exceeds_budget, bool)
        return int(is_truncated.sum())

    def _segment_documents(self, documents: list[Document], cache: BatchCache) -> None:
        edus_by_document = self.predict_edus(documents, cache)
        encodings = encode_documents(self.head.backbone, documents, cache)  # All are cached.
        for document, edus, encoding in zip(documents, edus_by_document, encodings, strict=True):
            document.edus = merge_short_edus(edus, encoding.tokens)
