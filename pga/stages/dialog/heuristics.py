"""Heuristics that select one utterance as a perspective's summary, or as its weak label."""

import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pga.core.document import Turn
from pga.core.errors import ErrorCode, PgaError
from pga.core.hashing import hash_values
from pga.stages.dialog.transcript import clean_utterance

# Called with a dialog's turns and a perspective. It returns an utterance, or None.
HeuristicFunction = Callable[[Sequence[Turn], str], str | None]

_MIN_LEAD_WORDS = 5
_MASKED_SUFFIX = "-masked"


def get_heuristic_names(customer: str | None, agent: str | None) -> dict[str, str]:
    """Return each perspective's heuristic. The defaults did best in Sznajder et al. (2022)."""
    return {"customer": customer or "lead", "agent": agent or "long"}


def _get_utterances(turns: Sequence[Turn], perspective: str) -> list[str]:
    return [
        turn.text for turn in turns if turn.speaker == perspective and clean_utterance(turn.text)
    ]


def select_lead_utterance(turns: Sequence[Turn], perspective: str) -> str | None:
    """Return the first utterance that has at least `_MIN_LEAD_WORDS` words."""
    for utterance in _get_utterances(turns, perspective):
        if len(utterance.split()) >= _MIN_LEAD_WORDS:
            return utterance
    return None


def select_long_utterance(turns: Sequence[Turn], perspective: str) -> str | None:
    """Return the utterance with the most words. The character count breaks ties."""
    utterances = _get_utterances(turns, perspective)
    return max(utterances, key=lambda text: (len(text.split()), len(text)), default=None)


_BUILT_IN_FUNCTIONS: dict[str, HeuristicFunction] = {
    "lead": select_lead_utterance,
    "long": select_long_utterance,
}


@dataclass(frozen=True)
class Heuristic:
    name: str  # as the settings store it, with a digest in place of a file's path
    function: HeuristicFunction
    masked: bool = False  # whether training removes the selected utterance from the model's input

    @classmethod
    def from_name(cls, name: str) -> Self:
        """`name` is lead, long or FILE.py:FUNCTION, optionally followed by -masked."""
        base_name = name.removesuffix(_MASKED_SUFFIX)
        masked = name.endswith(_MASKED_SUFFIX)
        if base_name in _BUILT_IN_FUNCTIONS:
            return cls(name, _BUILT_IN_FUNCTIONS[base_name], masked)

        file_name, _, function_name = base_name.rpartition(":")
        path = Path(file_name).expanduser()
        if not path.is_file():
            raise PgaError(
                f"The heuristic {name!r} is not lead, long, or FILE.py:FUNCTION of an existing "
                f"file. Add {_MASKED_SUFFIX} to any of these to hide its utterance in training.",
                ErrorCode.INVALID_SETTING,
            )
        try:
            function = runpy.run_path(str(path))[function_name]
        except Exception as error:
            raise PgaError(
                f"Cannot load {function_name} from {file_name}: {error!r}. Fix the file.",
                ErrorCode.INVALID_SETTING,
            ) from error
        suffix = _MASKED_SUFFIX if masked else ""
        return cls(f"{hash_values(path.read_bytes()):x}:{function_name}{suffix}", function, masked)

    def select_utterance(self, turns: Sequence[Turn], perspective: str) -> str | None:
        """Return None if the function selects nothing, or a text that is empty once cleaned."""
        try:
            utterance = self.function(tuple(turns), perspective)
            if utterance is None or not clean_utterance(utterance):
                return None
        except Exception as error:
            raise PgaError(
                f"The heuristic failed with {error!r}. It must return a string or None.",
                ErrorCode.INVALID_SETTING,
            ) from error
        return utterance
