"""Builds a part's `TrainingConfig` from its defaults, the paper's preset and the user's values."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from pga.config.presets import DATASET_PRESETS
from pga.config.training import (
    DIALOG,
    FROZEN_PLANNER,
    WEAK_DIALOG,
    AbstractorConfig,
    DialogConfig,
    HeadConfig,
    PlannerConfig,
    RerankerConfig,
    SummarizerConfig,
    TrainingConfig,
    TrainingOverrides,
)
from pga.core.errors import ErrorCode, PgaError

DEFAULT_DIALOG_MODEL = "facebook/bart-base"

_PAPER_STEPS = 150_000

_DEFAULT_CONFIGS: dict[str, TrainingConfig] = {
    "segmenter": HeadConfig(
        epochs=12, batch_size=2, micro_batch_size=1, learning_rate=1.5e-3, weight_decay=0.05
    ),
    FROZEN_PLANNER: HeadConfig(
        epochs=6, batch_size=32, micro_batch_size=16, learning_rate=1e-3, weight_decay=0.1
    ),
    "planner": PlannerConfig(),
    "summarizer": SummarizerConfig(),
    "abstractor": AbstractorConfig(),
    "reranker": RerankerConfig(),
    DIALOG: DialogConfig(
        model=DEFAULT_DIALOG_MODEL, epochs=2, min_steps=80, batch_size=4, micro_batch_size=4
    ),
    WEAK_DIALOG: DialogConfig(
        model=DEFAULT_DIALOG_MODEL, epochs=1, batch_size=8, micro_batch_size=8
    ),
}


@dataclass(frozen=True)
class TrainingPreset:
    """The values of Adams et al. (2023) for one data set."""

    shared: TrainingOverrides  # each applies to the parts that have the field
    by_part: Mapping[str, TrainingOverrides] = field(default_factory=dict)
    # False if no summarizer of the data set is published, so that the user must train one first.
    has_public_summarizer: bool = True


def _build_paper_overrides(dataset: str) -> TrainingOverrides:
    dataset_preset = DATASET_PRESETS[dataset]
    return TrainingOverrides(
        steps=_PAPER_STEPS,
        source_limit=1024,
        beams=dataset_preset.num_beams,
        min_length=dataset_preset.min_length,
        max_length=dataset_preset.max_length,
        rank_by=dataset_preset.rank_by,
    )


_XSUM_MODEL = TrainingOverrides(
    model=DATASET_PRESETS["xsum"].model, length_penalty=DATASET_PRESETS["xsum"].length_penalty
)
_XSUM_SUMMARIZER = replace(_XSUM_MODEL, learning_rate=1e-4, batch_size=64)

TRAINING_PRESETS = {
    "cnndm": TrainingPreset(shared=_build_paper_overrides("cnndm")),
    "nyt": TrainingPreset(
        shared=replace(_build_paper_overrides("nyt"), plain_weight=0.0),
        by_part={"summarizer": TrainingOverrides(model="facebook/bart-large")},
        has_public_summarizer=False,
    ),
    "xsum": TrainingPreset(
        shared=replace(_build_paper_overrides("xsum"), source_limit=512, null_plan=True),
        by_part={
            "planner": TrainingOverrides(model="facebook/bart-large-xsum", length_penalty=2.0),
            "abstractor": _XSUM_SUMMARIZER,
            "summarizer": _XSUM_SUMMARIZER,
            "reranker": replace(_XSUM_MODEL, score_scale=0.01),
        },
    ),
}

_NO_OVERRIDES = TrainingOverrides()


def is_head(part: str) -> bool:
    """Return whether the part is a small head on a frozen encoder."""
    return isinstance(_DEFAULT_CONFIGS[part], HeadConfig)


def build_training_config(
    part: str, preset: str | None = None, overrides: TrainingOverrides = _NO_OVERRIDES
) -> TrainingConfig:
    """Apply `preset` and then `overrides` to the defaults of `part`."""
    _check_overrides(part, preset, overrides)
    config = _DEFAULT_CONFIGS[part]
    if preset:
        training_preset = TRAINING_PRESETS[preset]
        part_overrides = training_preset.by_part.get(part, _NO_OVERRIDES)
        if not (training_preset.has_public_summarizer or part_overrides.model or overrides.model):
            raise PgaError(
                f"The {preset} {part} starts from the output of `pga train summarizer --preset "
                f"{preset}`. Pass that as `model`.",
                ErrorCode.INVALID_SETTING,
            )
        config = _apply_overrides(config, training_preset.shared)
        config = _apply_overrides(config, part_overrides)

    # An explicit value lifts the defaults that would otherwise override or limit it.
    if overrides.epochs is not None:
        config = replace(config, steps=None, min_steps=None)
    if overrides.warmup_steps is not None:
        config = replace(config, warmup_ratio=1.0)
    return _apply_overrides(config, overrides)


def _check_overrides(part: str, preset: str | None, overrides: TrainingOverrides) -> None:
    config = _DEFAULT_CONFIGS[part]
    inapplicable_names = [
        name for name in sorted(_get_assigned_values(overrides)) if not hasattr(config, name)
    ]
    if preset and is_head(part):
        inapplicable_names.append("preset")
    if inapplicable_names:
        raise PgaError(
            f"`{inapplicable_names[0]}` does not apply to the {part}.", ErrorCode.INVALID_SETTING
        )
    if overrides.steps is not None and overrides.epochs is not None:
        raise PgaError("Set `steps` or `epochs`, but not both.", ErrorCode.INVALID_SETTING)


def _get_assigned_values(overrides: TrainingOverrides) -> dict[str, Any]:
    names = [override_field.name for override_field in fields(overrides)]
    values = {name: getattr(overrides, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def _apply_overrides(config: TrainingConfig, overrides: TrainingOverrides) -> TrainingConfig:
    values = _get_assigned_values(overrides)
    return replace(config, **{name: values[name] for name in values if hasattr(config, name)})
