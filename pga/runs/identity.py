"""The identity of a run: the values in its config that determine its rows."""

import hashlib
import json
import os
import re

from pga.config.recipe_versions import INITIAL_RECIPE_VERSION
from pga.core.json_types import JsonObject

_DEFAULT_OUTPUT_ROOT = "runs"
_DIGEST_CHARACTERS = 8


def get_default_output(name: str, config: JsonObject, subdirectory: str = "") -> str:
    """Return an output URL that is the same for every config with the same identity.

    `subdirectory` is empty or ends in a slash.
    """
    identity_json = json.dumps(_flatten_identity(config), sort_keys=True)
    digest = hashlib.sha256(identity_json.encode()).hexdigest()[:_DIGEST_CHARACTERS]
    root = (os.environ.get("PGA_OUTPUT") or _DEFAULT_OUTPUT_ROOT).rstrip("/")
    safe_name = re.sub(r"[^A-Za-z0-9_-]+", "-", name)
    return f"{root}/{subdirectory}{safe_name}-{digest}"


def get_recipe_version(config: JsonObject) -> int:
    return config.get("recipe_version", INITIAL_RECIPE_VERSION)


def describe_differences(stored_config: JsonObject, requested_config: JsonObject) -> list[str]:
    """Return one phrase for each value by which the two identities differ."""
    stored = _flatten_identity(stored_config)
    requested = _flatten_identity(requested_config)
    return [
        f"{key} was {stored.get(key)}, now {requested.get(key)}"
        for key in stored | requested
        if stored.get(key) != requested.get(key)
    ]


def _flatten_identity(config: JsonObject, prefix: str = "") -> JsonObject:
    """Return the identity's values by dotted key."""
    identity: JsonObject = {}
    for key, value in config.items():
        # Inputs and models are identified by their content, so they may be moved or renamed.
        if key == "name" and not isinstance(value, dict):
            continue
        # A config without a version has the initial one, so both must have the same identity.
        if key == "recipe_version" and value == INITIAL_RECIPE_VERSION:
            continue
        if isinstance(value, dict):
            identity |= _flatten_identity(value, f"{prefix}{key}.")
        else:
            identity[prefix + key] = value
    return identity
