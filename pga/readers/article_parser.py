"""Converts one record to an article."""

import operator
from collections.abc import Sequence
from typing import Any

from pga.core.document import Candidate, Document, Plan, get_text_error, get_unicode_error
from pga.core.errors import ErrorCode
from pga.readers.edu_spans import parse_edus
from pga.readers.record import MAX_TEXT_CHARACTERS, TOO_LARGE_ERROR, Record, RecordError
from pga.readers.values import is_blank, parse_list, parse_text

_MAX_PLANS = 128
# A run stores `Candidate.beam` as int32.
_MAX_BEAM_INDEX = 2**31 - 1
# What parsing a list of an unexpected structure can raise.
_MALFORMED_LIST_EXCEPTIONS = (KeyError, TypeError, ValueError, OverflowError, RecursionError)


def parse_article(record: Record, column_by_role: dict[str, str], record_number: int) -> Document:
    """Return the article, which is marked as failed if the record is invalid.

    A record without an id gets one from `record_number`.
    """
    text, reference, document_id, split = (
        record.values[column_by_role[role]] if role in column_by_role else None
        for role in ("text", "reference", "id", "split")
    )
    document = Document(
        parse_text(document_id) or f"row-{record_number}",
        "",
        split=parse_text(split) or record.split,
    )
    if isinstance(reference, list) and all(isinstance(line, str) for line in reference):
        reference = "\n".join(reference)
    reference_text = None if is_blank(reference) else str(reference)

    error = record.error or _get_content_error(text, reference, reference_text or "")
    if error:
        document.mark_failed(f"{record.location}: {error.message}", error.code)
    else:
        document.text = str(text)
        document.reference = reference_text
    return document


def _get_content_error(text: Any, reference: Any, reference_text: str) -> RecordError | None:
    text_length = len(text) if isinstance(text, str) else 0
    if max(text_length, len(reference_text)) > MAX_TEXT_CHARACTERS:
        return TOO_LARGE_ERROR
    if message := get_text_error(text):
        return RecordError(message)
    if isinstance(reference, bytes | dict | list):
        return RecordError("the reference is not text")
    if message := get_unicode_error(reference_text):
        return RecordError(message)
    return None


def parse_list_columns(
    document: Document, record: Record, column_by_role: dict[str, str], roles: Sequence[str]
) -> None:
    """Set the fields of `document` that `roles` names: "edus", "plans" or "candidates".

    "edus" must come first, because plans and candidates refer to EDUs by index.
    """

    def get_list(role: str) -> list[Any]:
        return parse_list(record.values.get(column_by_role.get(role, role)))

    for role in roles:
        if document.error:
            return
        try:
            values = get_list(role)
            if not values:
                continue
            if role == "edus":
                document.edus = parse_edus(values, get_list("sentences"), document.text)
            elif role == "plans":
                document.plans = _parse_plans(values, len(document.edus))
            else:
                document.candidates = [
                    _parse_candidate(value, index, len(document.edus))
                    for index, value in enumerate(values)
                ]
        except _MALFORMED_LIST_EXCEPTIONS as error:
            document.mark_failed(
                f"{record.location}: the {role} cannot be read ({error})", ErrorCode.INVALID_INPUT
            )


def _parse_edu_indices(value: Any, item_index: int, edu_count: int) -> tuple[int, ...]:
    edu_indices = tuple(map(operator.index, value))
    if not all(0 <= edu_index < edu_count for edu_index in edu_indices):
        raise ValueError(
            f"the plan of item {item_index + 1} has an EDU index that is out of range; "
            f"the row has {edu_count} EDUs"
        )
    return edu_indices


def _parse_plans(values: list[Any], edu_count: int) -> list[Plan]:
    """Accept a list of plans, or a single plan as a flat list of EDU indices."""
    if not edu_count:
        raise ValueError("the row has no edus for them to refer to")
    plan_values = [values] if isinstance(values[0], int) else values
    if len(plan_values) > _MAX_PLANS or not all(plan_values):
        raise ValueError(f"a row may have at most {_MAX_PLANS} plans, and none may be empty")
    plans = []
    for index, plan_value in enumerate(plan_values):
        edu_indices = set(_parse_edu_indices(plan_value, index, edu_count))
        plans.append(Plan(tuple(sorted(edu_indices)), score=None))
    return plans


def _parse_candidate(value: Any, index: int, edu_count: int) -> Candidate:
    """Accept a text, or an object as a run stores it."""
    fields = value if isinstance(value, dict) else {"text": value}
    if fields.get("perspective"):
        raise ValueError("they summarize the perspectives of a dialog, and cannot be re-ranked")
    plan = _parse_edu_indices(fields.get("plan") or (), index, edu_count)

    text = fields.get("text")
    if not isinstance(text, str) or get_unicode_error(text):
        raise ValueError(f"item {index + 1} has no text")

    plan_score = fields.get("plan_score")
    if plan_score is not None:
        plan_score = float(plan_score)

    beam = fields.get("beam")
    if beam is None:
        beam = index
    elif not 0 <= beam <= _MAX_BEAM_INDEX:
        raise ValueError(f"the beam of item {index + 1} is {beam}, which is out of range")
    return Candidate(text, plan, plan_score, beam=int(beam))
