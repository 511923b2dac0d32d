"""The stage that divides a document's candidates among its most probable plans."""

from dataclasses import dataclass

import numpy as np

from pga.core.document import Document, Plan
from pga.core.json_types import JsonObject
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage


@dataclass
class PlanNucleus(Stage):
    """Keeps the fewest plans that have `probability_mass` of all the plans' total probability.

    Each gets one candidate. The other candidates are divided in proportion to probability, by the
    largest remainder method.
    """

    name = "PlanNucleus"

    probability_mass: float
    candidate_count: int

    def get_config(self) -> JsonObject:
        return {"candidates": self.candidate_count, "plan_nucleus": self.probability_mass}

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            has_input_plans = any(plan.score is None for plan in document.plans)
            if not has_input_plans:
                document.plans = self._allocate_candidates(document.plans)

    def _allocate_candidates(self, plans: list[Plan]) -> list[Plan]:
        # A plan's score is its mean log-probability over its EDUs and the stop choice.
        log_probs = np.array([(plan.score or 0) * (len(plan.edus) + 1) for plan in plans])
        weights = np.exp(log_probs - log_probs.max())
        nucleus = self._select_nucleus(weights)

        remaining_count = self.candidate_count - len(nucleus)
        quotas = remaining_count * weights[nucleus] / weights[nucleus].sum()
        extra_counts = quotas.astype(int)
        largest_remainder_first = np.argsort(extra_counts - quotas, kind="stable")
        extra_counts[largest_remainder_first[: remaining_count - extra_counts.sum()]] += 1
        return [
            plans[index]._replace(candidate_count=1 + int(extra_count))
            for index, extra_count in zip(nucleus, extra_counts, strict=True)
        ]

    def _select_nucleus(self, weights: np.ndarray) -> np.ndarray:
        """Return the indices of the plans to keep, most probable first."""
        order = np.argsort(-weights, kind="stable")
        if self.probability_mass == 1:  # Rounding must not drop an improbable plan.
            return order
        preceding_weights = np.cumsum(weights[order]) - weights[order]
        return order[preceding_weights < self.probability_mass * weights.sum()]
