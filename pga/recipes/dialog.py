"""The recipes of `pga dialog generate`, with heuristics or with trained models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.config.settings import DEFAULT_SAMPLE_COUNT, MASKED_NUM_BEAMS, DialogSettings
from pga.core.document import PERSPECTIVES
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.hub.model_ref import ModelRef
from pga.models.generation_params import GenerationParams
from pga.models.registry import ModelRegistry
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.stage import Stage
from pga.recipes.generation_defaults import resolve_dialog_params
from pga.runs.training_output import TrainingOutput
from pga.stages.baseline import Baseline
from pga.stages.dialog.heuristics import Heuristic, get_heuristic_names
from pga.stages.dialog.indirect_speech import IndirectSpeech
from pga.stages.dialog.label_filter import TrainingLabelFilter
from pga.stages.dialog.perspective import (
    HeuristicExtractor,
    PerspectivePlanner,
    PerspectiveSummarizer,
    get_model_role,
)
from pga.stages.dialog.transcript import Transcriber
from pga.stages.masked_abstractor import MaskedAbstractor
from pga.stages.rerankers.consensus import ConsensusReranker
from pga.stages.sampler import Sampler

# The "kind" in the settings of the output of `pga dialog train`.
DIALOG_MODEL_KIND = "dialog model"


def build_dialog_pipeline(settings: DialogSettings) -> Pipeline:
    """Use the trained models in `settings.model` if it is set, and otherwise heuristics."""
    if not settings.model:
        heuristic_names = get_heuristic_names(settings.customer_heuristic, settings.agent_heuristic)
        return build_heuristic_pipeline(heuristic_names, settings)

    training_output = TrainingOutput(settings.model)
    _check_training_output(training_output)
    model_names = {
        perspective: f"{training_output.url}/{perspective}" for perspective in PERSPECTIVES
    }
    pipeline = build_model_pipeline(model_names, settings)
    training_record = training_output.read_record() or {}
    pipeline.stages.insert(0, TrainingLabelFilter(frozenset(training_record["learned"])))
    return pipeline


def build_heuristic_pipeline(
    heuristic_names: Mapping[Any, str], settings: DialogSettings
) -> Pipeline:
    """`heuristic_names` has a heuristic for each perspective."""
    extractors = [
        HeuristicExtractor(perspective, Heuristic.from_name(name))
        for perspective, name in heuristic_names.items()
    ]
    if any(extractor.heuristic.masked for extractor in extractors):
        raise PgaError(
            "A masked heuristic is only for training. Remove the suffix -masked.",
            ErrorCode.INVALID_SETTING,
        )
    return Pipeline(
        kind="dialog",
        recipe_version=RECIPE_VERSIONS["dialog_heuristics"],
        stages=_add_text_stages(extractors, settings),
        models=ModelRegistry("fp32"),
        options={
            "method": "heuristics",
            # The stages set these. Listing them here fixes the order of keys in settings.json.
            **dict.fromkeys(heuristic_names),
            "prefix": settings.prefix,
        },
        sequences_per_document=1,
    )


def build_model_pipeline(
    model_names: Mapping[Any, str | ModelRef], settings: DialogSettings
) -> Pipeline:
    """`model_names` has a model for each perspective, or under None one for the whole dialog."""
    is_guided = settings.method == "pga"
    models = ModelRegistry(settings.precision)
    summarizers = []
    for perspective, name in model_names.items():
        model = models.get_model(get_model_role(perspective), name)
        params = resolve_dialog_params(model)
        if is_guided:
            nested_stages = _build_guided_stages(perspective, model, params, settings)
        else:
            nested_stages = [Baseline(model, params, params.num_beams, seed=0, method="top-beam")]
        summarizers.append(
            PerspectiveSummarizer(
                perspective=perspective, model=model, params=params, stages=nested_stages
            )
        )

    options: JsonObject = {"method": settings.method}
    if is_guided:
        options["candidates"] = settings.candidates
        options["samples"] = DEFAULT_SAMPLE_COUNT
        options["seed"] = settings.seed
    # The stages set these. Listing them here fixes the order of keys in settings.json.
    options |= dict.fromkeys(map(get_model_role, model_names))
    options["prefix"] = settings.prefix
    sequences_per_document = DEFAULT_SAMPLE_COUNT if is_guided else summarizers[-1].params.num_beams
    return Pipeline(
        kind="dialog",
        recipe_version=RECIPE_VERSIONS["dialog_models"],
        stages=_add_text_stages(summarizers, settings),
        models=models,
        options=options,
        sequences_per_document=sequences_per_document,
    )


def _build_guided_stages(
    perspective: str, model: Seq2SeqModel, params: GenerationParams, settings: DialogSettings
) -> list[Stage]:
    return [
        Sampler(model, params, DEFAULT_SAMPLE_COUNT, settings.seed),
        PerspectivePlanner(perspective, settings.candidates),
        MaskedAbstractor(model, replace(params, num_beams=MASKED_NUM_BEAMS), deduplicate=True),
        ConsensusReranker(),
    ]


def _add_text_stages(perspective_stages: Sequence[Stage], settings: DialogSettings) -> list[Stage]:
    """Add transcription before `perspective_stages`, and the optional prefix after them."""
    stages = [Transcriber(), *perspective_stages]
    if settings.prefix:
        stages.append(IndirectSpeech())
    return stages


def _check_training_output(output: TrainingOutput) -> None:
    stored_settings = output.read_settings() or {}
    if stored_settings.get("kind") != DIALOG_MODEL_KIND:
        raise PgaError(
            f"{output.url} is not the output of `pga dialog train`. Check `model`.",
            ErrorCode.INVALID_MODEL,
        )
    if not output.is_finished():
        raise PgaError(
            f"{output.url} is not finished. Run `pga dialog train` again to finish it.",
            ErrorCode.UNFINISHED,
        )
