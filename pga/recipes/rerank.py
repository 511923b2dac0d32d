"""The recipe of `pga rerank`."""

from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.config.settings import GenerationSettings
from pga.core.json_types import JsonObject
from pga.models.registry import ModelRegistry
from pga.models.segmenter_head import SegmenterHead
from pga.pipeline.pipeline import Pipeline
from pga.recipes.generation_defaults import resolve_generation_params
from pga.recipes.shared_stages import build_ranking_stages, omit_absent_stages
from pga.stages.segmenter import Segmenter


def build_rerank_pipeline(settings: GenerationSettings) -> Pipeline:
    """Rank existing candidates. The abstractor only generates samples."""
    models = ModelRegistry(settings.precision)
    model = models.get_model("abstractor", settings.abstractor)
    params = resolve_generation_params(settings, model)
    ranking = build_ranking_stages(settings, models, model, params, has_planner=False)
    # It has no token budgets, because the candidates' plans refer to the existing EDUs.
    segmenter = Segmenter(models.get_head(SegmenterHead, settings.segmenter))

    options: JsonObject = {"method": "rerank", **ranking.options}
    if ranking.sampler:
        options |= params.to_json()
    return Pipeline(
        kind="generate",
        recipe_version=RECIPE_VERSIONS["rerank"],
        stages=omit_absent_stages(segmenter, ranking.sampler, *ranking.scoring_stages),
        models=models,
        options=options,
    )
