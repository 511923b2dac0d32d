"""The columns of each kind of run, and the conversion between documents and rows."""

import json
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import safetensors.numpy

from pga.core.document import PERSPECTIVES, Document, Origin, Plan
from pga.core.errors import ErrorCode
from pga.runs import structs
from pga.runs.passthrough import build_passthrough_array

EDUS_TYPE = pa.list_(structs.EDU_TYPE)

_ORIGIN_METADATA_KEY = b"pga"


class _Column(NamedTuple):
    arrow_type: pa.DataType
    get_value: Callable[[Document], Any]


def _pickle_passthrough_columns(document: Document) -> bytes | None:
    return pickle.dumps(document.passthrough_columns) if document.passthrough_columns else None


_COLUMNS = {
    "id": _Column(pa.string(), lambda document: document.id),
    "document": _Column(pa.string(), lambda document: document.text),
    "split": _Column(pa.string(), lambda document: document.split),
    "reference": _Column(pa.string(), lambda document: document.reference),
    "edus": _Column(EDUS_TYPE, lambda document: list(map(structs.serialize_edu, document.edus))),
    "truncated": _Column(pa.bool_(), lambda document: document.truncated),
    "candidates": _Column(
        pa.list_(structs.CANDIDATE_TYPE),
        lambda document: list(map(structs.serialize_candidate, document.candidates)),
    ),
    "summary": _Column(pa.string(), lambda document: document.summary),
    "customer": _Column(pa.string(), lambda document: document.customer),
    "agent": _Column(pa.string(), lambda document: document.agent),
    "turns": _Column(
        pa.list_(structs.TURN_TYPE),
        lambda document: list(map(structs.serialize_turn, document.turns)),
    ),
    "labels": _Column(
        pa.list_(structs.LABEL_TYPE),
        lambda document: list(map(structs.serialize_label, document.labels)),
    ),
    "references": _Column(pa.list_(pa.string()), lambda document: document.get_references()),
    "oracle": _Column(structs.EDU_INDICES_TYPE, lambda document: document.oracle),
    "soft_labels": _Column(pa.list_(pa.float32()), lambda document: document.soft_labels),
    "features": _Column(
        pa.large_binary(), lambda document: safetensors.numpy.save(document.features)
    ),
    "plans": _Column(
        pa.list_(structs.EDU_INDICES_TYPE), lambda document: [plan.edus for plan in document.plans]
    ),
    "passthrough_columns": _Column(pa.large_binary(), _pickle_passthrough_columns),
    "error": _Column(pa.string(), lambda document: document.error),
    "error_code": _Column(pa.string(), lambda document: document.error_code),
}

_SOURCE_COLUMNS = ("id", "document", "split", "reference", "edus")
_GENERATE_COLUMNS = (*_SOURCE_COLUMNS, "truncated", "candidates", "summary")
COLUMNS_BY_KIND = {
    # The temporary file of a `MaterializedCorpus`. It is the only kind that no run stores.
    "input": (
        *_SOURCE_COLUMNS,
        "candidates",
        "plans",
        "turns",
        "labels",
        "passthrough_columns",
        "error",
        "error_code",
    ),
    "generate": _GENERATE_COLUMNS,
    "dialog": (*_GENERATE_COLUMNS, *PERSPECTIVES, "references", "turns", "labels"),
    "prepare": (*_SOURCE_COLUMNS, "truncated", "oracle", "soft_labels"),
    # Training examples, with their precomputed features.
    "cache": (*_SOURCE_COLUMNS, "candidates", "oracle", "features"),
}
# A passthrough column may not have one of these names.
RESERVED_COLUMN_NAMES = {*COLUMNS_BY_KIND["generate"], *COLUMNS_BY_KIND["prepare"]}


def get_schema(kind: str) -> pa.Schema:
    arrow_types = {name: _COLUMNS[name].arrow_type for name in COLUMNS_BY_KIND[kind]}
    if "turns" in arrow_types:
        arrow_types["candidates"] = pa.list_(structs.DIALOG_CANDIDATE_TYPE)
    elif kind == "cache":
        arrow_types["candidates"] = pa.list_(structs.BASE_CANDIDATE_TYPE)
    return pa.schema(arrow_types)


def build_passthrough_schema(
    passthrough_fields: Sequence[pa.Field], dataset: str | None
) -> pa.Schema:
    """Return the passthrough fields, with the rows' `Origin` as metadata.

    The metadata is in every Parquet file, so it survives when a file is copied out of its run.
    """
    # "kept" is the stored key for the names of the passthrough columns.
    origin_json = {"dataset": dataset, "kept": [field.name for field in passthrough_fields]}
    return pa.schema(passthrough_fields, {_ORIGIN_METADATA_KEY: json.dumps(origin_json)})


def get_origin(schema: pa.Schema) -> Origin:
    """Return the `Origin` in the metadata, without the passthrough columns that `schema` lacks."""
    origin_json = json.loads((schema.metadata or {}).get(_ORIGIN_METADATA_KEY, "{}"))
    names = tuple(name for name in origin_json.get("kept", ()) if name in schema.names)
    return Origin(dataset=origin_json.get("dataset"), passthrough_columns=names)


def documents_to_table(
    documents: Sequence[Document], kind: str, passthrough_schema: pa.Schema | None = None
) -> pa.Table:
    columns = {
        name: list(map(_COLUMNS[name].get_value, documents)) for name in COLUMNS_BY_KIND[kind]
    }
    table = pa.table(columns, schema=get_schema(kind))
    # A training cache has no passthrough columns.
    if passthrough_schema is None or kind == "cache":
        return table
    for field in passthrough_schema:
        values = [document.passthrough_columns.get(field.name) for document in documents]
        table = table.append_column(field, build_passthrough_array(values, field.type))
    return table.replace_schema_metadata(passthrough_schema.metadata)


def table_to_documents(table: pa.Table) -> list[Document]:
    """Restore the input fields, the candidates and any oracle, but no passthrough columns."""
    # A passthrough column may share its name with a column of another kind, such as `labels`.
    passthrough_names = list(get_origin(table.schema).passthrough_columns)
    return [_row_to_document(row) for row in table.drop_columns(passthrough_names).to_pylist()]


def load_pickled_passthrough_columns(rows: pa.Table | pa.RecordBatch) -> list[dict[str, Any]]:
    """Unpickle the passthrough columns of "input" rows. Never call this on a user's file."""
    pickles = rows["passthrough_columns"].to_pylist()
    return [pickle.loads(content) if content else {} for content in pickles]


def _row_to_document(row: dict[str, Any]) -> Document:
    error_code = row.get("error_code")
    return Document(
        row["id"],
        row["document"],
        reference=row["reference"],
        split=row["split"],
        error=row.get("error"),
        error_code=ErrorCode(error_code) if error_code else None,
        edus=list(map(structs.deserialize_edu, row["edus"])),
        plans=[Plan(tuple(edu_indices), None) for edu_indices in row.get("plans", ())],
        candidates=list(map(structs.deserialize_candidate, row["candidates"])),
        oracle=tuple(row.get("oracle", ())),
        turns=list(map(structs.deserialize_turn, row.get("turns", ()))),
        labels=list(map(structs.deserialize_label, row.get("labels", ()))),
    )
