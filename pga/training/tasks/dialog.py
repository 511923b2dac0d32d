"""Fine-tuning a summarizer of dialogs, for one perspective or for both."""

from pga.config.training import DIALOG, TrainingConfig
from pga.core.document import Document
from pga.core.json_types import JsonObject
from pga.hub.model_ref import ModelRef
from pga.models.generation_params import DialogGenerationParams
from pga.pipeline.batch_cache import BatchCache
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.stages.dialog.excerpt import build_excerpt, select_edus
from pga.stages.dialog.transcript import has_utterance, transcribe_dialog
from pga.training.tasks.base import Features
from pga.training.tasks.fine_tuning import FineTuningNetwork
from pga.training.tasks.summarizer import SummarizerTask


class DialogTask(SummarizerTask):
    part = DIALOG

    def __init__(
        self,
        config: TrainingConfig,
        precision: str,
        corpus: MaterializedCorpus | None = None,
        base_model: str | ModelRef | None = None,
        perspective: str | None = None,
    ) -> None:
        super().__init__(config, precision, corpus, base_model)
        self.perspective = perspective
        self.generation_params = DialogGenerationParams.from_params(self.generation_params)

    def build_features(self, document: Document, cache: BatchCache) -> Features:
        transcribe_dialog(document)
        # A masked heuristic may have removed the perspective's only utterance.
        perspective = self.perspective if has_utterance(document.turns, self.perspective) else None
        edu_indices = select_edus(
            document, perspective, self.model.tokenizer, self.token_budget.max_tokens
        )
        excerpt = build_excerpt(document, edu_indices)
        document.text = excerpt.text
        document.edus = excerpt.edus
        return super().build_features(document, cache)

    def build_network(self) -> FineTuningNetwork:
        network = super().build_network()
        # A few labels barely improve the token embeddings, and freezing them speeds up each step.
        network.packed_model.hf_model.get_input_embeddings().requires_grad_(False)
        return network

    def get_pga_config(self) -> JsonObject:
        return super().get_pga_config() | {"perspective": self.perspective}
