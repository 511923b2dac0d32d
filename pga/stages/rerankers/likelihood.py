"""Re-ranking by a model's length-normalized log-likelihood, as in BRIO (Liu et al. 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass

from pga.core.document import Document
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import StageResources
from pga.stages.cached_features import encode_documents
from pga.stages.rerankers.base import Reranker


def tokenize_candidate(model: Seq2SeqModel, text: str) -> list[int]:
    """Return the decoder sequence with which BRIO scores `text`. Its first token is not scored."""
    token_ids = model.tokenizer.encode(text, model.max_positions).ids
    prefix_ids = model.family.get_reranker_prefix(model.config)
    return prefix_ids + model.tokenizer.add_special_tokens(token_ids)


def get_length_penalty(model: Seq2SeqModel) -> float:
    return model.pga_config.get("score_length_penalty", model.family.reranker_length_penalty)


@dataclass
class LikelihoodReranker(Reranker):
    """The score is the log-probability of the text and EOS, over `length ** length_penalty`."""

    name = "LikelihoodReranker"
    kind = "likelihood"

    model: Seq2SeqModel

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.25, models=(self.model,))

    def score_batch(self, documents: list[Document], cache: BatchCache) -> list[Sequence[float]]:
        encode_documents(self.model, documents, cache)  # Fills the cache in batched passes.
        return super().score_batch(documents, cache)

    def score_candidates(self, document: Document, cache: BatchCache) -> list[float]:
        [encoding] = encode_documents(self.model, [document], cache)
        sequences = [
            tokenize_candidate(self.model, candidate.text) for candidate in document.candidates
        ]
        log_probs = self.model.engine.score(encoding.get_truncated_output(document), sequences)
        length_penalty = get_length_penalty(self.model)
        return [
            log_prob / (len(sequence) - 1) ** length_penalty
            for log_prob, sequence in zip(log_probs, sequences, strict=True)
        ]
