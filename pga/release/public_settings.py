"""Selects the settings of a run that a release may publish."""

import re

from pga.config.recipe_versions import INITIAL_RECIPE_VERSION
from pga.core.json_types import JsonObject
from pga.hub.resolver import HUB_NAME_PATTERN

# An allowlist, so that a setting added later cannot leak an address or a key.
_PUBLIC_KEYS = (
    "method",
    "recipe",
    "guidance",
    "candidates",
    "plans",
    "plan_beams",
    "samples",
    "reranking",
    "beams",
    "min_length",
    "max_length",
    "length_penalty",
    "no_repeat_ngram",
    "precision",
    "seed",
    "plan_nucleus",
    "grounding",
    "faithfulness",
    "min_overlap",
)
# Excludes file paths, and fine-tuned models (ft:...), whose names identify their owner.
_PUBLIC_CHAT_MODEL_PATTERN = re.compile(r"(?!ft:)(?!.*\.gguf$)\w[\w.:-]*(/\w[\w.:-]*)?")


def get_public_settings(settings: JsonObject) -> JsonObject:
    """Private models keep their revision, but their name becomes None."""
    public_settings = {key: settings[key] for key in _PUBLIC_KEYS if key in settings}
    # The initial version is implicit, since these settings are part of a release's digest.
    if settings.get("recipe_version", INITIAL_RECIPE_VERSION) != INITIAL_RECIPE_VERSION:
        public_settings["recipe_version"] = settings["recipe_version"]

    models = {
        role: model | {"name": _keep_if_matches(model["name"], HUB_NAME_PATTERN)}
        for role, model in settings.get("models", {}).items()
    }
    if chat_settings := settings.get("llm"):
        models["abstractor"] = {
            "name": _keep_if_matches(chat_settings["model"], _PUBLIC_CHAT_MODEL_PATTERN),
            "revision": f"a chat model, prompt {chat_settings['prompt']}",
        }
    return public_settings | {"models": models}


def _keep_if_matches(name: str, pattern: re.Pattern[str]) -> str | None:
    return name if pattern.fullmatch(name) else None
