"""The stages that generate candidates from plans: the base class and `MarkedAbstractor`."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from pga.core.document import Candidate, Document, Plan
from pga.core.errors import ErrorCode
from pga.core.json_types import JsonObject
from pga.engine.request import BatchLimits
from pga.engine.search.base import Hypothesis
from pga.models.generation_params import GenerationParams
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage, StageResources
from pga.stages.truncation import TokenBudget
from pga.text.edus import insert_markers


class PlanGroup(NamedTuple):
    """The plans of one document that are decoded with the same number of beams."""

    document: Document
    plans: list[Plan]


def mark_non_finite(document: Document) -> None:
    """Fail a document for which a search returned no hypothesis."""
    document.mark_failed(
        "the abstractor's scores are not finite; try `precision=fp32`", ErrorCode.NON_FINITE
    )


@dataclass
class Abstractor(Stage):
    """Appends candidates to each document, in the order of its plans."""

    guidance: ClassVar[str]  # how a plan is given to the model, as the settings store it

    model: Seq2SeqModel
    params: GenerationParams
    deduplicate: bool = False  # whether a document's candidates must have distinct texts

    def get_config(self) -> JsonObject:
        # "plan_beams" is the stored key for the abstractor's number of beams for each plan.
        return {"guidance": self.guidance, "plan_beams": self.params.num_beams}

    @abstractmethod
    def _decode_plans(
        self, groups: list[PlanGroup], num_beams: int, cache: BatchCache
    ) -> list[list[Hypothesis]]:
        """Return the finished beams of each plan of each group, as one list in that order."""

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        beam_counts = {
            self._get_num_beams(plan) for document in documents for plan in document.plans
        }
        # One search has one beam count. Its results are consumed in the order of its plans.
        results_by_num_beams = {}
        for num_beams in sorted(beam_counts):
            groups = self._group_plans(documents, num_beams)
            results_by_num_beams[num_beams] = iter(self._decode_plans(groups, num_beams, cache))

        for document in documents:
            beams_by_plan = [
                next(results_by_num_beams[self._get_num_beams(plan)]) for plan in document.plans
            ]
            self._append_candidates(document, beams_by_plan)

    def _get_num_beams(self, plan: Plan) -> int:
        # 50% more beams than candidates allows for duplicates. Rounding up to a power of two
        # keeps the number of separate searches small.
        required_beams = 3 * plan.candidate_count // 2
        next_power_of_two = 1 << (required_beams - 1).bit_length()
        return max(self.params.num_beams, next_power_of_two)

    def _group_plans(self, documents: list[Document], num_beams: int) -> list[PlanGroup]:
        groups = []
        for document in documents:
            plans = [plan for plan in document.plans if self._get_num_beams(plan) == num_beams]
            if plans:
                groups.append(PlanGroup(document, plans))
        return groups

    def _append_candidates(self, document: Document, beams_by_plan: list[list[Hypothesis]]) -> None:
        if not all(beams_by_plan):
            mark_non_finite(document)
            return

        tokenizer = self.model.tokenizer
        # A plan from the input has no score, and always yields exactly one candidate.
        if self.deduplicate and document.plans[0].score is not None:
            texts_by_plan = [
                [tokenizer.decode(beam.tokens) for beam in beams] for beams in beams_by_plan
            ]
            selected = select_distinct_texts(document.plans, texts_by_plan)
        else:
            best_texts = [tokenizer.decode(beams[0].tokens) for beams in beams_by_plan]
            selected = list(zip(best_texts, document.plans, strict=True))

        for text, plan in selected:
            candidate = Candidate(text, plan.edus, plan.score, beam=len(document.candidates))
            document.candidates.append(candidate)


def select_distinct_texts(
    plans: list[Plan], texts_by_plan: list[list[str]]
) -> list[tuple[str, Plan]]:
    """Give each plan its best `candidate_count` unused texts. Other texts fill any shortfall."""
    plan_by_text: dict[str, Plan] = {}
    for plan, texts in zip(plans, texts_by_plan, strict=True):
        unused_texts = [text for text in dict.fromkeys(texts) if text not in plan_by_text]
        for text in unused_texts[: plan.candidate_count]:
            plan_by_text[text] = plan

    for plan, texts in zip(plans, texts_by_plan, strict=True):
        for text in texts:
            plan_by_text.setdefault(text, plan)

    total_count = sum(plan.candidate_count for plan in plans)
    return list(plan_by_text.items())[:total_count]


class MarkedAbstractor(Abstractor):
    """The abstractor of Adams et al. (2023), trained to read markers around the plan's EDUs."""

    name = "MarkedAbstractor"
    guidance = "marked"

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=3.0, models=(self.model,))

    def _decode_plans(
        self, groups: list[PlanGroup], num_beams: int, cache: BatchCache
    ) -> list[list[Hypothesis]]:
        tokenizer = self.model.tokenizer
        assert tokenizer.marker_ids
        budget = TokenBudget.from_model(self.model)
        sequences = []
        for document, plans in groups:
            token_ids, boundaries = budget.tokenize(document)
            for plan in plans:
                marked_ids = insert_markers(token_ids, boundaries, plan.edus, tokenizer.marker_ids)
                sequences.append(tokenizer.add_special_tokens(marked_ids))

        engine = self.model.engine
        limits = BatchLimits(
            request_count=len(sequences),
            max_source_length=max(map(len, sequences)),
            max_length=self.params.max_length,
        )
        return engine.beam_search(
            map(self.params.build_request, engine.model.encode(sequences)),
            limits,
            num_beams=num_beams,
            length_penalty=self.params.length_penalty,
            no_repeat_ngram_size=self.params.no_repeat_ngram_size,
        )
