"""The recipe of `pga prepare`."""

from collections.abc import Sequence

from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.core.errors import ErrorCode, PgaError
from pga.models.registry import ModelRegistry
from pga.models.segmenter_head import SegmenterHead
from pga.pipeline.pipeline import Pipeline
from pga.stages.oracle import Oracle
from pga.stages.segmenter import Segmenter
from pga.stages.truncation import TokenBudget


def build_prepare_pipeline(
    segmenter: str | None, model_names: Sequence[str], source_limit: int | None, precision: str
) -> Pipeline:
    """Find EDUs and oracle plans, after truncating to fit each named model with markers."""
    models = ModelRegistry(precision)
    head = models.get_head(SegmenterHead, segmenter)
    if source_limit and not model_names:
        raise PgaError(
            "`source_limit` counts the tokens of a model. Set `model`.", ErrorCode.INVALID_SETTING
        )

    budgets = []
    for number, name in enumerate(model_names, start=1):
        model = models.get_model(f"model_{number}", name)
        max_tokens = min(source_limit or model.max_positions, model.source_limit)
        budgets.append(TokenBudget(model, max_tokens, marked=True))
    return Pipeline(
        kind="prepare",
        recipe_version=RECIPE_VERSIONS["prepare"],
        stages=[Segmenter(head, budgets), Oracle()],
        models=models,
        options={"source_limit": source_limit},
    )
