"""The planner of grounded generation, whose plans the abstractor can always follow."""

from dataclasses import dataclass, field

import numpy as np

from pga.core.document import Document
from pga.models.plan_search import EduFeatures, PlanSearch
from pga.models.planner_head import EduIndices
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import StageResources
from pga.stages.cached_features import get_edu_frequencies
from pga.stages.grounded.compressor import SentenceCompressor, get_sentences
from pga.stages.planner import Planner
from pga.text.grounding.compressions import Compression
from pga.text.grounding.readability import ReadabilityModel
from pga.text.grounding.search import SummarySearch, TokenLimits

# The search reads the best sentences that have this many tokens in all, or this many times
# `max_length` if that is more.
_SEARCHED_TOKENS = 450
_SEARCHED_TOKENS_PER_SUMMARY_TOKEN = 3
# A sentence's utility is its best EDU's sample frequency plus its weighted salience, plus
# `_POSITION_WEIGHT` divided by its rank.
_SALIENCE_WEIGHT = 0.3
_POSITION_WEIGHT = 0.3
# `min_length` is capped at this fraction of the source's tokens.
_MAX_FRACTION_OF_SOURCE = 0.4


@dataclass
class GroundedPlanner(Planner):
    """Plans only sets of EDUs that are the union of some sentences' compressions."""

    name = "GroundedPlanner"

    compressor: SentenceCompressor = field(kw_only=True)

    def get_resources(self) -> StageResources:
        return StageResources(
            relative_cost=0.12, models=(self.head.backbone, self.compressor.model)
        )

    def _find_plans(
        self, documents: list[Document], search: PlanSearch, cache: BatchCache
    ) -> list[list[EduIndices]]:
        return [
            self._search_document(document, edu_features, cache)
            for document, edu_features in zip(documents, search.compute_edu_features(), strict=True)
        ]

    def _search_document(
        self, document: Document, edu_features: EduFeatures, cache: BatchCache
    ) -> list[EduIndices]:
        edu_saliences = edu_features.salience_logits.float().nan_to_num().sigmoid().numpy()
        edu_token_counts = edu_features.token_counts.numpy()
        compressions = self._find_compressions(document, edu_saliences, edu_token_counts, cache)
        if not compressions:
            self.compressor.mark_too_long(document)
            return []

        source_limit = int(_MAX_FRACTION_OF_SOURCE * edu_token_counts.sum())
        search = SummarySearch(
            compressions=compressions,
            token_counts=np.array(
                self.compressor.count_tokens([item.text for item in compressions])
            ),
            edu_saliences=edu_saliences,
            samples=document.samples,
            readability=ReadabilityModel(
                document.text, get_sentences(document, cache), compressions
            ),
            limits=TokenLimits(
                minimum=min(self.compressor.params.min_length, source_limit),
                maximum=self.compressor.max_text_tokens,
            ),
        )
        plans_by_text: dict[str, EduIndices] = {}
        for summary in search.find_summaries(self.plan_count):
            text = " ".join(compressions[index].text for index in summary)
            plan = tuple(edu_index for index in summary for edu_index in compressions[index].edus)
            plans_by_text.setdefault(text, plan)
        return list(plans_by_text.values())

    def _find_compressions(
        self,
        document: Document,
        edu_saliences: np.ndarray,
        edu_token_counts: np.ndarray,
        cache: BatchCache,
    ) -> list[Compression]:
        """Return the compressions of the best sentences, in order. None has another's text."""
        sentences = get_sentences(document, cache)
        all_indices = list(range(len(sentences)))
        eligible_indices = [index for index in all_indices if sentences[index].is_eligible]
        best_indices = self._select_sentences(
            document, eligible_indices, edu_saliences, edu_token_counts, cache
        )

        # A text of only headings, or a very low `max_length`, needs the other sentences.
        for indices in (best_indices, eligible_indices, all_indices):
            compressions_by_sentence = self.compressor.compress(document, indices, cache)
            if not any(compressions_by_sentence.values()) and indices is not best_indices:
                compressions_by_sentence = {
                    index: self.compressor.truncate(document, index, cache) for index in indices
                }
            compressions_by_text: dict[str, Compression] = {}
            for compressions in compressions_by_sentence.values():
                for compression in compressions:
                    compressions_by_text.setdefault(compression.text, compression)
            if compressions_by_text:
                return list(compressions_by_text.values())
        return []

    def _select_sentences(
        self,
        document: Document,
        sentence_indices: list[int],
        edu_saliences: np.ndarray,
        edu_token_counts: np.ndarray,
        cache: BatchCache,
    ) -> list[int]:
        """Return the ascending indices of the highest-utility sentences, up to a token budget."""
        sentences = get_sentences(document, cache)
        edu_utilities = _SALIENCE_WEIGHT * edu_saliences
        if document.samples:
            edu_utilities = edu_utilities + get_edu_frequencies(document, cache)
        utilities = {
            index: edu_utilities[sentences[index].edus].max() + _POSITION_WEIGHT / rank
            for rank, index in enumerate(sentence_indices, 1)
        }

        max_length = self.compressor.params.max_length
        remaining_tokens = max(_SEARCHED_TOKENS, _SEARCHED_TOKENS_PER_SUMMARY_TOKEN * max_length)
        selected_indices = []
        for index in sorted(utilities, key=lambda index: -utilities[index]):
            if remaining_tokens <= 0:
                break
            selected_indices.append(index)
            remaining_tokens -= edu_token_counts[sentences[index].edus].sum()
        return sorted(selected_indices)
