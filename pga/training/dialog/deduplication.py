"""Removes copies of held-out dialogs from training data, even under another id or length."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pga.core.document import Document
from pga.stages.dialog.transcript import clean_utterance

# A customer's message of this length identifies its dialog. Agents reuse their messages.
_MIN_DISTINCTIVE_WORDS = 8
# A message that occurs in more dialogs than this is canned text, such as a button's.
_MAX_DISTINCTIVE_OCCURRENCES = 3


class _Fingerprint(NamedTuple):
    turns: tuple[tuple[str, str], ...]  # each turn's speaker and normalized text
    long_customer_messages: frozenset[str]


def _compute_fingerprint(dialog: Document) -> _Fingerprint:
    turns = tuple((turn.speaker, clean_utterance(turn.text).lower()) for turn in dialog.turns)
    long_customer_messages = frozenset(
        text
        for speaker, text in turns
        if speaker == "customer" and len(text.split()) >= _MIN_DISTINCTIVE_WORDS
    )
    return _Fingerprint(turns, long_customer_messages)


def remove_held_out_copies(
    dialogs: Sequence[Document], held_out_dialogs: Sequence[Document]
) -> list[Document]:
    """A copy has the same turns as a held-out dialog, or one of its distinctive messages."""
    fingerprints = [_compute_fingerprint(dialog) for dialog in dialogs]
    held_out_fingerprints = {_compute_fingerprint(dialog) for dialog in held_out_dialogs}
    occurrence_counts = Counter(
        message
        for fingerprint in held_out_fingerprints.union(fingerprints)
        for message in fingerprint.long_customer_messages
    )
    distinctive_messages = {
        message
        for fingerprint in held_out_fingerprints
        for message in fingerprint.long_customer_messages
        if occurrence_counts[message] <= _MAX_DISTINCTIVE_OCCURRENCES
    }
    return [
        dialog
        for dialog, fingerprint in zip(dialogs, fingerprints, strict=True)
        if fingerprint not in held_out_fingerprints
        and distinctive_messages.isdisjoint(fingerprint.long_customer_messages)
    ]
