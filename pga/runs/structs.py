"""The Arrow struct types of a row's nested records, and their serializers.

The field names and their order are part of the run format.
"""

from typing import Any

import pyarrow as pa

from pga.core.document import Candidate, Edu, Label, SentenceSupport, Turn

Struct = dict[str, Any]

EDU_INDICES_TYPE = pa.list_(pa.int32())
EDU_TYPE = pa.struct({"start": pa.int32(), "end": pa.int32(), "sentence": pa.int32()})
TURN_TYPE = pa.struct({"speaker": pa.string(), "text": pa.string()})
LABEL_TYPE = pa.struct({"customer": pa.string(), "agent": pa.string()})
SPAN_TYPE = pa.struct({"start": pa.int32(), "end": pa.int32()})
SUPPORT_TYPE = pa.struct(
    {
        "start": pa.int32(),
        "end": pa.int32(),
        "faithfulness": pa.float64(),
        "source_spans": pa.list_(SPAN_TYPE),
    }
)
# The candidates of training caches, and of the article runs of 0.1.0.
BASE_CANDIDATE_TYPE = pa.struct(
    {
        "text": pa.string(),
        "plan": EDU_INDICES_TYPE,
        "plan_score": pa.float64(),
        "score": pa.float64(),
        "beam": pa.int32(),
    }
)
CANDIDATE_TYPE = pa.struct(
    [*BASE_CANDIDATE_TYPE, ("faithfulness", pa.float64()), ("support", pa.list_(SUPPORT_TYPE))]
)
DIALOG_CANDIDATE_TYPE = pa.struct(
    [*BASE_CANDIDATE_TYPE, ("perspective", pa.string()), ("prefixed", pa.bool_())]
)


def serialize_edu(edu: Edu) -> Struct:
    return {"start": edu.start, "end": edu.end, "sentence": edu.sentence}


def deserialize_edu(struct: Struct) -> Edu:
    return Edu(struct["start"], struct["end"], struct["sentence"])


def serialize_turn(turn: Turn) -> Struct:
    return {"speaker": turn.speaker, "text": turn.text}


def deserialize_turn(struct: Struct) -> Turn:
    return Turn(struct["speaker"], struct["text"])


def serialize_label(label: Label) -> Struct:
    return {"customer": label.customer, "agent": label.agent}


def deserialize_label(struct: Struct) -> Label:
    return Label(struct["customer"], struct["agent"])


def serialize_support(support: SentenceSupport) -> Struct:
    return {
        "start": support.start,
        "end": support.end,
        "faithfulness": support.faithfulness,
        "source_spans": [{"start": start, "end": end} for start, end in support.source_spans],
    }


def deserialize_support(struct: Struct) -> SentenceSupport:
    source_spans = tuple((span["start"], span["end"]) for span in struct["source_spans"])
    return SentenceSupport(struct["start"], struct["end"], struct["faithfulness"], source_spans)


def serialize_candidate(candidate: Candidate) -> Struct:
    """Arrow ignores the fields that the column's struct type lacks."""
    return {
        "text": candidate.text,
        "plan": candidate.plan,
        "plan_score": candidate.plan_score,
        "score": candidate.score,
        "beam": candidate.beam,
        "perspective": candidate.perspective,
        "prefixed": candidate.prefixed,
        "faithfulness": candidate.faithfulness,
        "support": list(map(serialize_support, candidate.support)),
    }


def deserialize_candidate(struct: Struct) -> Candidate:
    return Candidate(
        text=struct["text"],
        plan=tuple(struct["plan"]),
        plan_score=struct["plan_score"],
        score=struct["score"],
        beam=struct["beam"],
        perspective=struct.get("perspective"),
        prefixed=struct.get("prefixed", False),
        faithfulness=struct.get("faithfulness"),
        support=tuple(map(deserialize_support, struct.get("support") or ())),
    )
