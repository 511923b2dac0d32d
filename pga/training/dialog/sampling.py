"""Seeded samples of dialogs and of their labels."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.core.hashing import derive_seed

_HELD_OUT_FRACTION = 1 / 8
_MAX_HELD_OUT_COUNT = 64


def sample_dialogs(dialogs: Iterable[Document], count: int, seed: int) -> list[Document]:
    """Return a sample in random order. For one seed, a smaller sample is a prefix of a larger."""
    return heapq.nsmallest(count, dialogs, key=lambda dialog: derive_seed(seed, dialog.turns))


def sample_one_label(dialogs: Iterable[Document], seed: int) -> list[Document]:
    """Return copies of `dialogs` that each keep one label, drawn at random."""
    copies = []
    for dialog in dialogs:
        label_index = derive_seed(seed, "label", dialog.id) % len(dialog.labels)
        copies.append(replace(dialog, labels=[dialog.labels[label_index]]))
    return copies


def split_train_validation(
    dialogs: Sequence[Document], seed: int
) -> tuple[list[Document], list[Document]]:
    if len(dialogs) < 2:
        raise PgaError(
            "One dialog is too few to train and validate on. Add more.", ErrorCode.INVALID_INPUT
        )
    held_out_count = max(1, min(int(_HELD_OUT_FRACTION * len(dialogs)), _MAX_HELD_OUT_COUNT))
    shuffled_dialogs = sample_dialogs(dialogs, len(dialogs), seed)
    return shuffled_dialogs[:-held_out_count], shuffled_dialogs[-held_out_count:]
