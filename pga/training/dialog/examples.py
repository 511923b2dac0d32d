"""Builds training examples from dialogs, with written labels or with a heuristic's weak labels."""

from collections.abc import Iterable

from pga.core.document import Document
from pga.stages.dialog.heuristics import Heuristic
from pga.stages.dialog.transcript import clean_utterance, has_utterance


def build_labelled_examples(
    dialogs: Iterable[Document], perspective: str | None, max_per_dialog: int | None = None
) -> list[Document]:
    """Return one example per written summary, skipping dialogs where `perspective` is silent."""
    return [
        Document(dialog.id, "", reference=reference, turns=dialog.turns)
        for dialog in dialogs
        if has_utterance(dialog.turns, perspective)
        for reference in dialog.get_references(perspective)[:max_per_dialog]
    ]


def build_weak_examples(
    dialogs: Iterable[Document], perspective: str, heuristic: Heuristic
) -> list[Document]:
    """Return one example per dialog in which `heuristic` selects an utterance as the reference."""
    examples = []
    for dialog in dialogs:
        if not has_utterance(dialog.turns, perspective):
            continue
        utterance = heuristic.select_utterance(dialog.turns, perspective)
        if not utterance:
            continue
        turns = dialog.turns
        if heuristic.masked:
            turns = [turn._replace(text=turn.text.replace(utterance, "")) for turn in turns]
        if has_utterance(turns, None):
            reference = clean_utterance(utterance)
            examples.append(Document(dialog.id, "", reference=reference, turns=turns))
    return examples
