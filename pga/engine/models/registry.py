"""The model families by `model_type`, discovered in the modules of this package."""

import importlib
import inspect
import pkgutil
from collections.abc import Mapping
from functools import cache

from torch import Tensor

from pga.core.errors import ErrorCode, PgaError
from pga.engine.models.family import ModelFamily

_PACKAGE_NAME = "pga.engine.models"

_registered_families: dict[str, ModelFamily] = {}


def register_model_family(family: ModelFamily) -> None:
    """Add a family that is defined outside this package. It affects only the calling process."""
    _registered_families[family.model_type] = family


def get_model_families() -> dict[str, ModelFamily]:
    return _discover_model_families() | _registered_families


def get_model_family(model_type: str) -> ModelFamily:
    families = get_model_families()
    if model_type not in families:
        raise PgaError(
            f"The model type {model_type!r} is not supported. "
            f"Use a {describe_model_families()} checkpoint.",
            ErrorCode.INVALID_MODEL,
        )
    return families[model_type]


def describe_model_families() -> str:
    """Return the families' display names for a message, as "A or B"."""
    return " or ".join(family.display_name for family in get_model_families().values())


def get_brio_base_model(state_dict: Mapping[str, Tensor]) -> str:
    """Return the hub model that BRIO trained `state_dict` from. The keys are transformers'."""
    for family in get_model_families().values():
        base_model = family.get_brio_base_model(state_dict)
        if base_model is not None:
            return base_model
    raise PgaError(
        f"The state dict is not that of a {describe_model_families()} model trained by BRIO.",
        ErrorCode.INVALID_MODEL,
    )


@cache
def _discover_model_families() -> dict[str, ModelFamily]:
    """Instantiate every `ModelFamily` subclass in this package that declares a `model_type`."""
    package = importlib.import_module(_PACKAGE_NAME)
    families = {}
    for module_info in pkgutil.iter_modules(package.__path__):
        module = importlib.import_module(f"{_PACKAGE_NAME}.{module_info.name}")
        for _, member in inspect.getmembers(module, inspect.isclass):
            if issubclass(member, ModelFamily) and "model_type" in member.__dict__:
                families[member.model_type] = member()
    return families
