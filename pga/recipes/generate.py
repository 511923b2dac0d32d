"""The recipes of `pga generate`: plan-guided generation and the baselines."""

from dataclasses import replace

from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.config.settings import CONSENSUS_RERANKER, MASKED_NUM_BEAMS, GenerationSettings
from pga.core.json_types import JsonObject
from pga.models.planner_head import PlannerHead
from pga.models.registry import ModelRegistry
from pga.models.segmenter_head import SegmenterHead
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.stage import Stage
from pga.recipes.chat import build_chat_pipeline
from pga.recipes.generation_defaults import resolve_generation_params
from pga.recipes.shared_stages import (
    RankingStages,
    build_plan_nucleus,
    build_ranking_stages,
    get_candidate_count,
    get_token_budgets,
    omit_absent_stages,
)
from pga.stages.abstractor import Abstractor, MarkedAbstractor
from pga.stages.baseline import Baseline
from pga.stages.candidate_filter import CandidateFilter
from pga.stages.grounded.abstractor import GroundedAbstractor
from pga.stages.grounded.compressor import SentenceCompressor
from pga.stages.grounded.planner import GroundedPlanner
from pga.stages.masked_abstractor import MaskedAbstractor
from pga.stages.overlap_check import OverlapCheck
from pga.stages.planner import Planner
from pga.stages.rerankers.likelihood import LikelihoodReranker
from pga.stages.segmenter import Segmenter

# Masked abstraction maps some plans to the same summary, so it decodes extra plans to filter.
_EXTRA_PLAN_FRACTION = 0.25


def build_generate_pipeline(settings: GenerationSettings) -> Pipeline:
    """Resolve and check the models, without loading their weights."""
    if settings.chat_model_name:
        return build_chat_pipeline(settings)
    if settings.method == "pga":
        return _build_plan_guided_pipeline(settings)
    return _build_baseline_pipeline(settings)


def _build_plan_guided_pipeline(settings: GenerationSettings) -> Pipeline:
    models = ModelRegistry(settings.precision)
    model = models.get_model("abstractor", settings.abstractor)
    if settings.is_grounded(model.is_marked):
        return _build_grounded_pipeline(settings, models, model)
    return _build_free_decoding_pipeline(settings, models, model)


def _build_grounded_pipeline(
    settings: GenerationSettings, models: ModelRegistry, model: Seq2SeqModel
) -> Pipeline:
    params = resolve_generation_params(settings, model)
    ranking = build_ranking_stages(settings, models, model, params, has_planner=True)
    compressor = SentenceCompressor(model, params)
    planner = GroundedPlanner(
        models.get_head(PlannerHead, settings.planner),
        settings.candidates,
        settings.seed,
        compressor=compressor,
    )
    abstractor = GroundedAbstractor(compressor)
    stages = omit_absent_stages(ranking.sampler, planner, abstractor, *ranking.scoring_stages)

    uses_shipped_heads = not settings.segmenter and not settings.planner
    uses_shipped_models = uses_shipped_heads and model is planner.head.backbone
    is_default = uses_shipped_models and settings.reranker == CONSENSUS_RERANKER
    return Pipeline(
        kind="generate",
        recipe_version=RECIPE_VERSIONS["grounded"],
        stages=[_build_segmenter(settings, models, stages), *stages],
        models=models,
        options={
            "method": settings.method,
            "candidates": settings.candidates,
            **ranking.options,
            "recipe": "default" if is_default else "custom",
            **params.to_json(),
        },
        sequences_per_document=max(ranking.sampler.num_sequences if ranking.sampler else 0, 1),
    )


def _build_free_decoding_pipeline(
    settings: GenerationSettings, models: ModelRegistry, model: Seq2SeqModel
) -> Pipeline:
    params = resolve_generation_params(settings, model)
    ranking = build_ranking_stages(settings, models, model, params, has_planner=True)
    planner_head = models.get_head(PlannerHead, settings.planner)
    nucleus = build_plan_nucleus(settings)

    plan_count = settings.candidates
    null_plan = False
    candidate_filter = None
    abstractor: Abstractor
    if model.is_marked:
        null_plan = model.pga_config.get("null_plan", False)
        abstractor = MarkedAbstractor(model, params, deduplicate=nucleus is not None)
    else:
        num_beams = settings.beams or min(params.num_beams, MASKED_NUM_BEAMS)
        masked_params = replace(params, num_beams=num_beams)
        abstractor = MaskedAbstractor(model, masked_params, deduplicate=nucleus is not None)
        if nucleus is None:
            plan_count += int(_EXTRA_PLAN_FRACTION * plan_count)
            candidate_filter = CandidateFilter(settings.candidates)
    planner = Planner(planner_head, plan_count, settings.seed, null_plan)
    stages = omit_absent_stages(
        ranking.sampler,
        planner,
        nucleus,
        abstractor,
        candidate_filter,
        *ranking.scoring_stages,
        OverlapCheck(settings.min_overlap),
    )

    options: JsonObject = {
        "method": settings.method,
        "candidates": settings.candidates,
        **ranking.options,
        "recipe": _get_recipe_label(ranking, abstractor),
        # The stages set these. Listing them here fixes the order of the keys in settings.json.
        **dict.fromkeys(("guidance", "plans", "plan_beams")),
        **(nucleus.get_config() if nucleus else {}),
        **params.to_json(),  # Its "beams" is the value before the `MASKED_NUM_BEAMS` limit.
    }
    return Pipeline(
        kind="generate",
        recipe_version=RECIPE_VERSIONS["plan_guided"],
        stages=[_build_segmenter(settings, models, stages), *stages],
        models=models,
        options=options,
        sequences_per_document=abstractor.params.num_beams * plan_count,
    )


def _get_recipe_label(ranking: RankingStages, abstractor: Abstractor) -> str:
    """Return "paper" for the components of Adams et al. (2023), and otherwise "custom"."""
    is_paper_recipe = (
        isinstance(abstractor, MarkedAbstractor)
        and isinstance(ranking.reranker, LikelihoodReranker)
        and ranking.sampler is None
    )
    return "paper" if is_paper_recipe else "custom"


def _build_baseline_pipeline(settings: GenerationSettings) -> Pipeline:
    models = ModelRegistry(settings.precision)
    model = models.get_model("abstractor", settings.abstractor)
    params = resolve_generation_params(settings, model)
    ranking = build_ranking_stages(settings, models, model, params, has_planner=False)
    num_sequences = params.num_beams if settings.method == "top-beam" else settings.candidates
    baseline = Baseline(model, params, num_sequences, settings.seed, settings.method)
    stages = omit_absent_stages(
        ranking.sampler, baseline, *ranking.scoring_stages, OverlapCheck(settings.min_overlap)
    )
    return Pipeline(
        kind="generate",
        recipe_version=RECIPE_VERSIONS["baseline"],
        stages=[_build_segmenter(settings, models, stages), *stages],
        models=models,
        options={
            "method": settings.method,
            "candidates": get_candidate_count(settings),
            **ranking.options,
            **params.to_json(),
        },
        sequences_per_document=num_sequences,
    )


def _build_segmenter(
    settings: GenerationSettings, models: ModelRegistry, later_stages: list[Stage]
) -> Segmenter:
    head = models.get_head(SegmenterHead, settings.segmenter)
    return Segmenter(head, get_token_budgets(later_stages))
