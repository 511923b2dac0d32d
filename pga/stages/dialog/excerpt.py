"""Truncates a transcribed dialog to a model's input limit by dropping its middle."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from pga.core.document import Document
from pga.stages.dialog.transcript import concatenate_edus
from pga.text.tokenizer import Tokenizer


def select_edus(
    dialog: Document, perspective: str | None, tokenizer: Tokenizer, max_tokens: int
) -> list[int]:
    """Return the indices of the EDUs that fit in `max_tokens`.

    The first and last turns of the dialog and of `perspective` are always selected, without their
    middle EDUs if they are too long. Other turns are added whole, from both ends inward.
    """
    edu_token_ids = tokenizer.encode_batch([f" {text.strip()}" for text in dialog.edu_texts()])
    edu_lengths = [len(token_ids) for token_ids in edu_token_ids]
    # One token of margin, since the EDUs are tokenized separately.
    remaining_tokens = max_tokens - len(tokenizer.add_special_tokens([])) - 1
    if sum(edu_lengths) <= remaining_tokens:
        return list(range(len(edu_lengths)))

    edus_by_turn = group_edus_by_turn(dialog)
    turn_lengths = {
        turn_index: sum(edu_lengths[edu_index] for edu_index in edu_indices)
        for turn_index, edu_indices in edus_by_turn.items()
    }
    turn_indices = list(edus_by_turn)
    perspective_turns = [
        index for index in turn_indices if perspective in (None, dialog.turns[index].speaker)
    ]
    # Shortest first, so that longer turns get the tokens that shorter ones leave unused.
    required_turns = sorted(
        {turn_indices[0], turn_indices[-1], perspective_turns[0], perspective_turns[-1]},
        key=lambda turn_index: turn_lengths[turn_index],
    )

    selected_edus = []
    for processed_count, turn_index in enumerate(required_turns):
        turn_budget = remaining_tokens // (len(required_turns) - processed_count)
        edus_by_priority = list(_iter_from_both_ends(edus_by_turn[turn_index]))
        cumulative_lengths = accumulate(edu_lengths[index] for index in edus_by_priority)
        edu_count = sum(length <= turn_budget for length in cumulative_lengths)
        turn_edus = edus_by_priority[: max(1, edu_count)]
        selected_edus += turn_edus
        remaining_tokens -= sum(edu_lengths[index] for index in turn_edus)

    optional_turns = [index for index in reversed(turn_indices) if index not in required_turns]
    for turn_index in _iter_from_both_ends(optional_turns):
        remaining_tokens -= turn_lengths[turn_index]
        if remaining_tokens < 0:
            break
        selected_edus += edus_by_turn[turn_index]
    return sorted(selected_edus)


def group_edus_by_turn(dialog: Document) -> dict[int, list[int]]:
    """Return the EDU indices of each turn that has any, by turn index in ascending order."""
    edus_by_turn: dict[int, list[int]] = {}
    for edu_index, edu in enumerate(dialog.edus):
        edus_by_turn.setdefault(edu.sentence, []).append(edu_index)
    return edus_by_turn


def build_excerpt(dialog: Document, edu_indices: Sequence[int]) -> Document:
    """Return a new document that consists of these EDUs."""
    edu_texts = dialog.edu_texts()
    text, edus = concatenate_edus(
        edu_texts=[edu_texts[index] for index in edu_indices],
        turn_indices=[dialog.edus[index].sentence for index in edu_indices],
    )
    return Document(dialog.id, text, edus=edus, turns=dialog.turns)


def _iter_from_both_ends(items: Sequence[int]) -> Iterator[int]:
    """Yield the first item, the last, the second, the second to last, and so on."""
    for count in range(len(items)):
        offset, is_from_end = divmod(count, 2)
        yield items[-1 - offset] if is_from_end else items[offset]
