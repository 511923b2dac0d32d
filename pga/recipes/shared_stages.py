"""Selects the stages that several recipes for articles have in common."""

from collections.abc import Sequence
from typing import NamedTuple

from pga.config.settings import DEFAULT_SAMPLE_COUNT, GenerationSettings
from pga.core.json_types import JsonObject
from pga.models.generation_params import GenerationParams
from pga.models.registry import ModelRegistry
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.stage import Stage
from pga.stages.faithfulness import FaithfulnessScorer
from pga.stages.plan_nucleus import PlanNucleus
from pga.stages.rerankers.base import Reranker
from pga.stages.rerankers.registry import create_reranker
from pga.stages.sampler import Sampler
from pga.stages.truncation import TokenBudget
from pga.stages.verifier import Verifier

_SINGLE_CANDIDATE_METHODS = ("top-beam", "single")


class RankingStages(NamedTuple):
    """The stages that score candidates, and the sampler that serves both them and the planner."""

    sampler: Sampler | None
    faithfulness_stages: list[Stage]
    reranker: Reranker | None
    options: JsonObject  # stored defaults, which `get_config` of a present stage overrides

    @property
    def scoring_stages(self) -> list[Stage]:
        """The re-ranker comes last, so that it can read each candidate's faithfulness."""
        return omit_absent_stages(*self.faithfulness_stages, self.reranker)


def get_candidate_count(settings: GenerationSettings) -> int:
    return 1 if settings.method in _SINGLE_CANDIDATE_METHODS else settings.candidates


def build_ranking_stages(
    settings: GenerationSettings,
    models: ModelRegistry,
    sampling_model: Seq2SeqModel,
    params: GenerationParams,
    *,
    has_planner: bool,
) -> RankingStages:
    reranker = create_reranker(settings.reranker, models)
    # Scoring a single candidate does not justify the cost of sampling.
    skips_reranker = reranker.uses_samples and settings.method in _SINGLE_CANDIDATE_METHODS
    reranker_uses_samples = reranker.uses_samples and not skips_reranker

    sample_count = _get_sample_count(settings, reranker_uses_samples, has_planner)
    sampler = Sampler(sampling_model, params, sample_count, settings.seed) if sample_count else None
    return RankingStages(
        sampler=sampler,
        faithfulness_stages=build_faithfulness_stages(settings, models),
        reranker=None if skips_reranker else reranker,
        options={"seed": settings.seed, "samples": 0, "reranking": None, "faithfulness": "lexical"},
    )


def build_faithfulness_stages(settings: GenerationSettings, models: ModelRegistry) -> list[Stage]:
    stages: list[Stage] = [FaithfulnessScorer()]
    if settings.verifier:
        stages.append(Verifier(models.get_classifier("verifier", settings.verifier)))
    return stages


def _get_sample_count(
    settings: GenerationSettings, reranker_uses_samples: bool, has_planner: bool
) -> int:
    if not reranker_uses_samples and not has_planner:
        return 0
    if settings.samples is not None:
        return settings.samples
    # The shipped planner relies on steering. A user's planner runs unsteered, as in the paper.
    if reranker_uses_samples or not settings.planner:
        return DEFAULT_SAMPLE_COUNT
    return 0


def build_plan_nucleus(settings: GenerationSettings) -> PlanNucleus | None:
    if settings.plan_nucleus is None:
        return None
    return PlanNucleus(settings.plan_nucleus, settings.candidates)


def omit_absent_stages(*stages: Stage | None) -> list[Stage]:
    return [stage for stage in stages if stage is not None]


def get_token_budgets(stages: Sequence[Stage]) -> list[TokenBudget]:
    """Return the input limit of each distinct model that reads the whole document."""
    models = dict.fromkeys(model for stage in stages for model in stage.get_resources().models)
    return [TokenBudget.from_model(model) for model in models if isinstance(model, Seq2SeqModel)]
