"""The stage that drops surplus candidates, since different plans often yield one summary."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from pga.core.document import Document
from pga.core.json_types import JsonObject
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage, StageResources
from pga.stages.rerankers.consensus import compute_consensus_scores
from pga.text.oracle import compute_adherence, derive_plans
from pga.text.overlap import get_stems


@dataclass
class CandidateFilter(Stage):
    """Keeps `candidate_count` candidates, including the one with the best consensus score.

    It first drops repeated texts, then repeated derived plans, then those of lowest adherence.
    `pga.text.oracle` defines both terms.
    """

    name = "Selector"  # stored in receipts, so it differs from the class name

    candidate_count: int

    def get_config(self) -> JsonObject:
        return {"candidates": self.candidate_count}

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.005)

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            has_input_plans = any(plan.score is None for plan in document.plans)
            if has_input_plans:
                continue
            selected_indices = sorted(_rank_candidates(document)[: self.candidate_count])
            document.candidates = [
                replace(document.candidates[index], beam=beam)
                for beam, index in enumerate(selected_indices)
            ]


def _rank_candidates(document: Document) -> list[int]:
    """Return the candidates' indices, with the first to be dropped at the end."""
    candidates = document.candidates
    derived_plans = derive_plans(document.edu_texts(), [candidate.text for candidate in candidates])
    adherences = []
    for index, candidate in enumerate(candidates):
        # ROUGE sees only words in Latin script. Without any, assume that the plan was followed.
        if not get_stems(candidate.text):
            derived_plans[index] = candidate.plan
        adherences.append(compute_adherence(candidate.plan, derived_plans[index]).f1)
    if document.samples:
        adherences[compute_consensus_scores(document).argmax()] = math.inf
    indices_by_adherence = sorted(range(len(candidates)), key=lambda index: -adherences[index])

    # For each candidate, how many of higher adherence have its text, and its derived plan.
    repeat_counts = {}
    text_counts = Counter[str]()
    plan_counts = Counter[tuple[int, ...]]()
    for index in indices_by_adherence:
        text = candidates[index].text
        derived_plan = derived_plans[index]
        repeat_counts[index] = (text_counts[text], plan_counts[derived_plan])
        text_counts[text] += 1
        plan_counts[derived_plan] += 1
    # The sort is stable, so adherence breaks ties.
    return sorted(indices_by_adherence, key=lambda index: repeat_counts[index])
