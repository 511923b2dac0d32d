"""The methods that the few-shot dialog experiment compares, and the grid of points to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pga.config.settings import DialogMethod
from pga.core.errors import ErrorCode, PgaError

# Appended to a method's name for the run whose summaries have the indirect-speech prefix.
PREFIX_SUFFIX = "+prefix"

# The label counts and the seed count of Sznajder et al. (2022).
DEFAULT_SIZES = "0,16,32,64,128,256,512,all"
DEFAULT_SEED_COUNT = 5


@dataclass(frozen=True)
class ExperimentMethod:
    # Each model's heuristic, if it has one, by perspective. The key None is one model for both.
    heuristics: Mapping[str | None, str | None]
    is_trained: bool = True  # if False, the heuristics extract the summaries
    decoding: DialogMethod = "top-beam"
    shares_models_with: str | None = None  # the name of the method that trains its models


_LEAD_LONG: Mapping[str | None, str | None] = {"customer": "lead", "agent": "long"}
_LONG_LEAD: Mapping[str | None, str | None] = {"customer": "long", "agent": "lead"}

# Together, these try each heuristic for each perspective.
EXPERIMENT_METHODS = {
    "lead-long": ExperimentMethod(_LEAD_LONG),
    "lead-long-planned": ExperimentMethod(
        _LEAD_LONG, decoding="pga", shares_models_with="lead-long"
    ),
    "plain": ExperimentMethod({None: None}),
    "plain-by-side": ExperimentMethod({"customer": None, "agent": None}),
    "lead-long-alone": ExperimentMethod(_LEAD_LONG, is_trained=False),
    "long-lead": ExperimentMethod(_LONG_LEAD),
    "lead-long-masked": ExperimentMethod({"customer": "lead-masked", "agent": "long-masked"}),
    "long-lead-masked": ExperimentMethod({"customer": "long-masked", "agent": "lead-masked"}),
    "long-lead-alone": ExperimentMethod(_LONG_LEAD, is_trained=False),
}


@dataclass(frozen=True)
class ExperimentGrid:
    """The points to run. It is not stored in `settings.json`, so a later command can add more."""

    methods: Sequence[str]
    label_counts: Sequence[int | None]  # None means all the labelled dialogs
    seed_count: int

    @classmethod
    def from_strings(cls, methods: str, sizes: str, seed_count: int) -> Self:
        """`methods` and `sizes` are lists separated by commas or spaces, and accept "all"."""
        return cls(_parse_methods(methods), _parse_sizes(sizes), seed_count)


def _split_list(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parse_methods(methods: str) -> list[str]:
    names = list(EXPERIMENT_METHODS) if methods == "all" else _split_list(methods)
    if not names or not all(name in EXPERIMENT_METHODS for name in names):
        raise PgaError(
            f"`methods` is {methods!r}; use all, or a list of {', '.join(EXPERIMENT_METHODS)}.",
            ErrorCode.INVALID_SETTING,
        )
    return names


def _parse_sizes(sizes: str) -> list[int | None]:
    items = _split_list(sizes)
    if not items or not all(item.isdecimal() or item == "all" for item in items):
        raise PgaError(
            f"`sizes` is {sizes!r}; use a list of numbers or all, as in 0,64,all.",
            ErrorCode.INVALID_SETTING,
        )
    return [None if item == "all" else int(item) for item in items]
