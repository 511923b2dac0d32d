"""The abstractor of grounded generation, which writes each plan as compressed sentences."""

from dataclasses import dataclass

from pga.core.document import Candidate, Document, Plan
from pga.core.json_types import JsonObject
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage, StageResources
from pga.stages.grounded.compressor import SentenceCompressor, get_sentences
from pga.text.grounding.compressions import Compression
from pga.text.grounding.readability import ReadabilityModel


@dataclass
class GroundedAbstractor(Stage):
    """Appends one candidate for each plan: a compression of each sentence that the plan uses."""

    name = "GroundedAbstractor"

    compressor: SentenceCompressor

    def get_config(self) -> JsonObject:
        return {"grounding": "strict"}

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.005, models=(self.compressor.model,))

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            self._append_candidates(document, cache)

    def _append_candidates(self, document: Document, cache: BatchCache) -> None:
        sentences = get_sentences(document, cache)
        sentence_by_edu = {
            edu_index: index
            for index, sentence in enumerate(sentences)
            for edu_index in sentence.edus
        }
        planned_indices = {sentence_by_edu[index] for plan in document.plans for index in plan.edus}
        compressions_by_sentence = self.compressor.compress(
            document, sorted(planned_indices), cache
        )
        compressions_by_sentence = {
            index: compressions or self.compressor.truncate(document, index, cache)
            for index, compressions in compressions_by_sentence.items()
        }
        compressions = [item for items in compressions_by_sentence.values() for item in items]
        texts = [compression.text for compression in compressions]
        token_counts = dict(zip(compressions, self.compressor.count_tokens(texts), strict=True))

        summaries = []
        for plan in document.plans:
            sentence_indices = dict.fromkeys(sentence_by_edu[index] for index in plan.edus)
            choices = [compressions_by_sentence[index] for index in sentence_indices]
            summaries.append(self._follow_plan(plan, choices, token_counts))
        if not all(summaries):
            self.compressor.mark_too_long(document)
            return

        readability = ReadabilityModel(document.text, sentences, compressions)
        for plan, summary in zip(document.plans, summaries, strict=True):
            penalty = readability.compute_penalty([compressions.index(item) for item in summary])
            document.candidates.append(
                Candidate(
                    " ".join(compression.text for compression in summary),
                    plan.edus,
                    plan.score,
                    beam=len(document.candidates),
                    readability_penalty=penalty,
                )
            )

    def _follow_plan(
        self, plan: Plan, choices: list[list[Compression]], token_counts: dict[Compression, int]
    ) -> list[Compression]:
        """Choose a compression from each of `choices`, for as long as one fits `max_length`."""
        planned_edus = set(plan.edus)

        def get_coverage_key(compression: Compression) -> tuple[int, int]:
            """First cover the plan, then omit the rest. Ties go to the likelier compression."""
            return len(planned_edus.intersection(compression.edus)), -len(compression.edus)

        summary = []
        remaining_tokens = self.compressor.max_text_tokens
        for compressions in choices:
            fitting = [item for item in compressions if token_counts[item] <= remaining_tokens]
            if fitting:
                summary.append(max(fitting, key=get_coverage_key))
                remaining_tokens -= token_counts[summary[-1]]
            else:
                break  # A later sentence could refer to the omitted one.
        return summary
