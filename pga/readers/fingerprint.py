"""The serialization of a document that a corpus's fingerprint hashes.

Runs store the fingerprint, and default output names derive from it. Changing these bytes prevents
existing runs from resuming.
"""

import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from pga.core.document import Candidate, Document
from pga.core.json_types import JsonObject


def serialize_document(document: Document) -> bytes:
    """Return the input fields of `document` as a JSON array."""
    values: list[object] = [
        document.id,
        document.split,
        document.text,
        document.reference,
        [(edu.start, edu.end, edu.sentence) for edu in document.edus],
    ]
    values.extend(map(_serialize_candidate, document.candidates))
    if document.plans:
        values.append([(plan.edus, plan.score) for plan in document.plans])
    if document.passthrough_columns:
        values.append(document.passthrough_columns)
    if document.turns:
        values.append([(turn.speaker, turn.text) for turn in document.turns])
    if document.labels:
        values.append([(label.customer, label.agent) for label in document.labels])
    return _ENCODER.encode(values).encode()


def _serialize_candidate(candidate: Candidate) -> JsonObject:
    return {
        "text": candidate.text,
        "plan": candidate.plan,
        "plan_score": candidate.plan_score,
        "score": candidate.score,
        "beam": candidate.beam,
        "perspective": candidate.perspective,
        "prefixed": candidate.prefixed,
    }


def _serialize_non_json_value(value: object) -> str:
    """Return the text of a passthrough value, such as a Parquet date, that has no JSON type."""
    # The types are compared exactly, because pandas subclasses `datetime` and `timedelta`.
    if type(value) is Decimal:
        return f"Decimal('{value}')"
    if type(value) is date:
        return f"datetime.date({value.year}, {value.month}, {value.day})"
    if type(value) is time:
        return f"datetime.time({_serialize_time_arguments(value)})"
    if type(value) is datetime:
        date_arguments = f"{value.year}, {value.month}, {value.day}"
        return f"datetime.datetime({date_arguments}, {_serialize_time_arguments(value)})"
    if type(value) is timedelta:
        parts = {"days": value.days, "seconds": value.seconds, "microseconds": value.microseconds}
        arguments = ", ".join(f"{unit}={count}" for unit, count in parts.items() if count)
        return f"datetime.timedelta({arguments or 0})"
    # Bytes are a Python literal. Arrow can also return types of other libraries, such as
    # `pandas.Timestamp`, which cannot be enumerated here; the tests pin the common ones.
    return repr(value)


def _serialize_time_arguments(value: time | datetime) -> str:
    arguments = [str(value.hour), str(value.minute)]
    if value.second or value.microsecond:
        arguments.append(str(value.second))
    if value.microsecond:
        arguments.append(str(value.microsecond))
    if value.fold:
        arguments.append("fold=1")
    if value.tzinfo is not None:
        arguments.append(f"tzinfo={value.tzinfo!r}")
    return ", ".join(arguments)


_ENCODER = json.JSONEncoder(default=_serialize_non_json_value, check_circular=False)
