"""The stages that summarize a dialog from one perspective."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from pga.core.document import Candidate, Document, Plan, Turn
from pga.core.json_types import JsonObject
from pga.models.generation_params import GenerationParams
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.run_stages import run_stages
from pga.pipeline.stage import Stage, StageContext, StageResources
from pga.stages.dialog.excerpt import build_excerpt, group_edus_by_turn, select_edus
from pga.stages.dialog.heuristics import Heuristic, select_long_utterance
from pga.stages.dialog.transcript import has_utterance
from pga.text.oracle import derive_plans


def get_model_role(perspective: str | None) -> str:
    """Return the role of a perspective's model. None stands for the whole dialog."""
    return perspective or "abstractor"


@dataclass
class HeuristicExtractor(Stage):
    """Appends the heuristic's utterance verbatim, or the longest one if it selects none."""

    name = "Extractor"

    perspective: str
    heuristic: Heuristic

    def get_config(self) -> JsonObject:
        return {self.perspective: self.heuristic.name}

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for dialog in documents:
            fallback_text = select_long_utterance(dialog.turns, self.perspective)
            if not fallback_text:
                continue
            text = self.heuristic.select_utterance(dialog.turns, self.perspective) or fallback_text
            selected_turn = Turn(self.perspective, text)
            plan = tuple(
                index
                for index, edu in enumerate(dialog.edus)
                if dialog.turns[edu.sentence] == selected_turn
            )
            dialog.candidates.append(Candidate(text, plan, perspective=self.perspective))


@dataclass(kw_only=True)
class PerspectiveSummarizer(Stage):
    """Runs nested `stages` on the excerpt of each dialog that fits `model`."""

    name = "SideWriter"

    perspective: str | None  # None summarizes the whole dialog
    model: Seq2SeqModel
    params: GenerationParams  # what `stages` were built from
    stages: list[Stage]

    def get_config(self) -> JsonObject:
        return {get_model_role(self.perspective): self.params.to_json()}

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.5, models=(self.model,))

    def setup(self, context: StageContext) -> None:
        for stage in self.stages:
            stage.setup(context)

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        dialogs = [dialog for dialog in documents if has_utterance(dialog.turns, self.perspective)]
        if not dialogs:
            return
        selections = [
            select_edus(dialog, self.perspective, self.model.tokenizer, self.model.source_limit)
            for dialog in dialogs
        ]
        excerpts = list(map(build_excerpt, dialogs, selections))
        run_stages(self.stages, excerpts, batch_size=len(excerpts))
        for dialog, excerpt, edu_indices in zip(dialogs, excerpts, selections, strict=True):
            self._copy_results(dialog, excerpt, edu_indices)

    def _copy_results(self, dialog: Document, excerpt: Document, edu_indices: list[int]) -> None:
        """`edu_indices` maps the excerpt's EDU indices to the dialog's."""
        if excerpt.error:
            assert excerpt.error_code
            dialog.mark_failed(excerpt.error, excerpt.error_code)
        if len(edu_indices) < len(dialog.edus):
            dialog.truncated = True
        for candidate in excerpt.candidates:
            plan = tuple(edu_indices[index] for index in candidate.plan)
            dialog.candidates.append(replace(candidate, plan=plan, perspective=self.perspective))


@dataclass
class PerspectivePlanner(Stage):
    """Plans within one speaker's turns: the samples' most frequent derived plans, then whole turns.

    A plan's score is the log of its add-one smoothed frequency among the derived plans.
    """

    name = "SidePlanner"

    perspective: str
    plan_count: int

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for dialog in documents:
            dialog.plans = self._find_plans(dialog)

    def _find_plans(self, dialog: Document) -> list[Plan]:
        edu_texts = dialog.edu_texts()
        turn_plans = [
            tuple(edu_indices)
            for turn_index, edu_indices in group_edus_by_turn(dialog).items()
            if dialog.turns[turn_index].speaker == self.perspective
        ]
        speaker_edus = [edu_index for plan in turn_plans for edu_index in plan]
        derived_plans = derive_plans([edu_texts[index] for index in speaker_edus], dialog.samples)
        sample_counts = Counter(
            tuple(speaker_edus[index] for index in plan) for plan in derived_plans if plan
        )

        # Whole turns follow, longest first: `most_common` keeps the insertion order of ties.
        turn_plans.sort(key=lambda plan: -sum(len(edu_texts[index]) for index in plan))
        for plan in turn_plans:
            sample_counts.setdefault(plan, 0)
        return [
            Plan(edus, math.log((sample_count + 1) / (len(derived_plans) + 1)))
            for edus, sample_count in sample_counts.most_common(self.plan_count)
        ]
