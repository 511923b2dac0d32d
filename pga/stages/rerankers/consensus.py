"""Re-ranking by agreement with the samples, a form of minimum Bayes risk decoding."""

import numpy as np

from pga.config.settings import CONSENSUS_RERANKER
from pga.core.document import Document
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import StageResources
from pga.stages.rerankers.base import Reranker
from pga.text.overlap import compute_novel_trigram_rates, compute_rouge_n

_NOVEL_TRIGRAM_PENALTY = 0.12


def compute_consensus_scores(document: Document) -> np.ndarray:
    """Return each candidate's mean ROUGE-1 and ROUGE-2 F1 against the samples, less a penalty.

    Without samples, the candidates are the pseudo-references. ROUGE cannot detect phrases spliced
    into a false statement, so trigrams in neither a pseudo-reference nor the source are penalized.
    """
    texts = [candidate.text for candidate in document.candidates]
    pseudo_references = document.samples or texts
    known_texts = [document.truncated_text, *pseudo_references]
    novel_trigram_rates = compute_novel_trigram_rates(texts, known_texts)
    mean_rouge = compute_rouge_n(texts, pseudo_references).mean((1, 2))
    return mean_rouge - _NOVEL_TRIGRAM_PENALTY * novel_trigram_rates


class ConsensusReranker(Reranker):
    name = "ConsensusReranker"
    kind = CONSENSUS_RERANKER
    uses_samples = True

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.005)

    def score_candidates(self, document: Document, cache: BatchCache) -> list[float]:
        penalties = [candidate.readability_penalty for candidate in document.candidates]
        return (compute_consensus_scores(document) - penalties).tolist()
