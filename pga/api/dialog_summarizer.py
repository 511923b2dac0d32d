"""Summarizes dialogs in the calling process."""

from collections.abc import Iterable, Mapping
from typing import Any

from pga.config.settings import DialogSettings
from pga.core.document import Document, Turn
from pga.core.errors import ErrorCode, PgaError
from pga.pipeline.in_process_runner import InProcessRunner
from pga.readers.dialog.speakers import Speakers
from pga.readers.values import parse_text
from pga.recipes.dialog import build_dialog_pipeline

# Each turn is a (speaker, text) pair, or a mapping with those two keys.
Dialog = Iterable[tuple[str, str] | Mapping[str, str]]


class DialogSummarizer:
    """Takes the fields of `DialogSettings` as keywords. Models load once, at the first call."""

    def __init__(self, **settings: Any) -> None:
        self.pipeline = build_dialog_pipeline(DialogSettings(**settings))
        self._runner = InProcessRunner(self.pipeline)

    def summarize(self, chats: Iterable[Dialog] | Mapping[str, Dialog]) -> list[Document]:
        """Return one document per dialog, with `customer`, `agent` and `summary`, or an `error`.

        Pass a mapping to choose the ids, which seed the random draws.
        """
        if not isinstance(chats, Mapping):
            chats = {f"row-{number}": dialog for number, dialog in enumerate(chats, 1)}
        documents = []
        for dialog_id, dialog in chats.items():
            turns = [turn for turn in map(_parse_turn, dialog) if turn.text]
            documents.append(Document(str(dialog_id), "", turns=turns))
        self._runner.run(documents)
        return documents


def _parse_turn(value: object) -> Turn:
    match value:
        case {"speaker": str(speaker), "text": str(text)} | (str(speaker), str(text)):
            perspective = Speakers().get_perspective(speaker)
            if not perspective:
                raise PgaError(
                    f"The speaker {speaker!r} is unknown. Use customer or agent.",
                    ErrorCode.INVALID_INPUT,
                )
            return Turn(perspective, parse_text(text) or "")
    raise PgaError(
        f"{value!r:.60} is not a turn. Give a list of dialogs, each a list of turns.",
        ErrorCode.INVALID_INPUT,
    )
