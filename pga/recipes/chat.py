"""The recipe of `pga generate` when the abstractor is a chat model."""

from dataclasses import replace

from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.config.settings import GenerationSettings
from pga.core.json_types import JsonObject
from pga.llm.endpoint import check_endpoint_url
from pga.llm.prompt import PromptTemplate
from pga.models.planner_head import PlannerHead
from pga.models.registry import ModelRegistry
from pga.models.segmenter_head import SegmenterHead
from pga.pipeline.pipeline import Pipeline
from pga.recipes.generation_defaults import resolve_generation_params
from pga.recipes.shared_stages import (
    build_plan_nucleus,
    build_ranking_stages,
    get_candidate_count,
    get_token_budgets,
    omit_absent_stages,
)
from pga.stages.chat_abstractor import ChatAbstractor, ChatServiceSpec
from pga.stages.exemplars import Exemplars, hash_exemplar_pool, read_exemplar_pool
from pga.stages.overlap_check import OverlapCheck
from pga.stages.planner import Planner
from pga.stages.segmenter import Segmenter

_DEFAULT_MAX_TOKENS = 256
_DEFAULT_CONCURRENCY = 8


def build_chat_pipeline(settings: GenerationSettings) -> Pipeline:
    """The segmenter's backbone generates the samples, so they cost no requests to the endpoint."""
    service = _build_service_spec(settings)
    is_guided = settings.method == "pga"
    candidate_count = get_candidate_count(settings)

    models = ModelRegistry(settings.precision)
    segmenter_head = models.get_head(SegmenterHead, settings.segmenter)
    sampling_model = segmenter_head.backbone
    # `max_length` limits only the chat model.
    sampling_params = resolve_generation_params(replace(settings, max_length=None), sampling_model)
    ranking = build_ranking_stages(
        settings, models, sampling_model, sampling_params, has_planner=is_guided
    )

    prompt = PromptTemplate.from_file(
        settings.llm_prompt, guided=is_guided, plan_last=settings.llm_layout == "plan-last"
    )
    exemplar_pool = read_exemplar_pool(settings.llm_exemplars)
    exemplars = Exemplars(exemplar_pool, Segmenter(segmenter_head), settings.seed)
    nucleus = build_plan_nucleus(settings)
    abstractor = ChatAbstractor(
        service=service,
        prompt=prompt,
        exemplars_digest=hash_exemplar_pool(exemplar_pool),
        method=settings.method,
        candidate_count=candidate_count,
        max_tokens=settings.max_length or _DEFAULT_MAX_TOKENS,
        seed=settings.seed,
        deduplicate=nucleus is not None,
    )
    planner = None
    if is_guided:
        planner_head = models.get_head(PlannerHead, settings.planner)
        # There are no extra plans, so the settings have no separate plan count.
        planner = Planner(planner_head, candidate_count, settings.seed, plan_count_key="candidates")
    stages = omit_absent_stages(
        ranking.sampler,
        planner,
        exemplars,
        nucleus,
        abstractor,
        *ranking.scoring_stages,
        OverlapCheck(settings.min_overlap),
    )

    # The abstractor sets the values that are None. They fix the order of keys in settings.json.
    options: JsonObject = {
        "method": settings.method,
        "candidates": candidate_count,
        **ranking.options,
        "max_length": None,
    }
    if ranking.sampler:
        options["sampling"] = sampling_params.to_json()
    if is_guided:
        options["guidance"] = None
    return Pipeline(
        kind="generate",
        recipe_version=RECIPE_VERSIONS["chat_model"],
        stages=[Segmenter(segmenter_head, get_token_budgets(stages)), *stages],
        models=models,
        options=options,
        sequences_per_document=candidate_count,
    )


def _build_service_spec(settings: GenerationSettings) -> ChatServiceSpec:
    url = str(settings.llm_url)
    check_endpoint_url(url)
    return ChatServiceSpec(
        url=url,
        model_name=str(settings.chat_model_name),
        concurrency=settings.llm_concurrency or _DEFAULT_CONCURRENCY,
        requests_per_minute=settings.llm_rate,
    )
