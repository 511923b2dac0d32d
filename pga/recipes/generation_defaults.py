"""Resolves generation parameters from the settings, a preset and the checkpoint."""

from dataclasses import replace
from typing import Any

from pga.config.presets import DATASET_PRESETS
from pga.config.settings import GenerationSettings
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.models.generation_params import (
    NO_REPEAT_NGRAM_SIZE,
    DialogGenerationParams,
    GenerationParams,
)
from pga.models.seq2seq import Seq2SeqModel

_TRANSFORMERS_DEFAULTS = GenerationParams(
    num_beams=1, min_length=0, max_length=20, length_penalty=1.0, no_repeat_ngram_size=0
)
# For a checkpoint that sets no `max_length`. They suit news articles.
_NEWS_DEFAULTS = GenerationParams(
    num_beams=4,
    min_length=56,
    max_length=142,
    length_penalty=2.0,
    no_repeat_ngram_size=NO_REPEAT_NGRAM_SIZE,
)


def resolve_generation_params(
    settings: GenerationSettings, model: Seq2SeqModel
) -> GenerationParams:
    """The settings take precedence over a preset, and a preset over the checkpoint."""
    if settings.preset:
        defaults = _get_preset_params(settings.preset)
    else:
        defaults = _get_checkpoint_params(model.generation_config)

    # If only one length is set, the other is adjusted to leave a range between them.
    max_length = settings.max_length
    if max_length is None:
        max_length = max(defaults.max_length, 2 * (settings.min_length or 0))
        max_length = min(max_length, model.max_positions)
    min_length = settings.min_length
    if min_length is None:
        min_length = defaults.min_length
        if max_length < defaults.max_length:
            min_length = min(min_length, max_length // 2)

    if max_length > model.max_positions:
        raise PgaError(
            f"`max_length` is {max_length}, but the abstractor allows {model.max_positions}.",
            ErrorCode.INVALID_SETTING,
        )
    if min_length > max_length:
        raise PgaError(
            f"`min_length` is {min_length}, above the maximum length of {max_length}. Lower it.",
            ErrorCode.INVALID_SETTING,
        )
    return replace(
        defaults,
        num_beams=settings.beams or defaults.num_beams,
        min_length=min_length,
        max_length=max_length,
    )


def resolve_dialog_params(model: Seq2SeqModel) -> DialogGenerationParams:
    """A checkpoint's values apply only if it was trained on dialogs."""
    is_dialog_model = "perspective" in model.pga_config
    config = model.generation_config if is_dialog_model else {}
    return DialogGenerationParams(
        num_beams=config.get("num_beams", 4),
        min_length=config.get("min_length", 10),
        max_length=min(config.get("max_length", 64), model.max_positions),
        length_penalty=config.get("length_penalty", 2.0),
        no_repeat_ngram_size=NO_REPEAT_NGRAM_SIZE,
    )


def _get_preset_params(preset_name: str) -> GenerationParams:
    preset = DATASET_PRESETS[preset_name]
    return GenerationParams(
        num_beams=preset.num_beams,
        min_length=preset.min_length,
        max_length=preset.max_length,
        length_penalty=preset.length_penalty,
        no_repeat_ngram_size=NO_REPEAT_NGRAM_SIZE,
    )


def _get_checkpoint_params(generation_config: JsonObject) -> GenerationParams:
    defaults = _TRANSFORMERS_DEFAULTS if generation_config.get("max_length") else _NEWS_DEFAULTS

    def get_value(key: str, default: float) -> Any:
        value = generation_config.get(key)  # A config may store null for an unset value.
        return default if value is None else value

    return GenerationParams(
        num_beams=get_value("num_beams", defaults.num_beams),
        min_length=get_value("min_length", defaults.min_length),
        max_length=get_value("max_length", defaults.max_length),
        length_penalty=get_value("length_penalty", defaults.length_penalty),
        no_repeat_ngram_size=get_value("no_repeat_ngram_size", defaults.no_repeat_ngram_size),
    )
