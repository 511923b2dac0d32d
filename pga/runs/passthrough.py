"""Arrow types for passthrough columns, each of which must have the same type in every shard."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

# Starts a new pass over the corpus. A batch holds each document's passthrough values by name.
BatchSource = Callable[[], Iterable[list[dict[str, Any]]]]

_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


def infer_passthrough_fields(names: Sequence[str], iter_batches: BatchSource) -> list[pa.Field]:
    """Return a field for each column. It is a string if no other type holds all of its values.

    Each pass reads the whole corpus, so all columns share the same two passes.
    """
    batch_types = _collect_batch_types(names, iter_batches)
    unified_types = {name: _unify_types(types) for name, types in batch_types.items()}

    # A promoted type may not hold every value: float64 rejects an integer above 2**53.
    promoted_types = {
        name: unified_types[name] for name, types in batch_types.items() if len(types) > 1
    }
    for name in _find_unconvertible_columns(promoted_types, iter_batches):
        del unified_types[name]
    return [pa.field(name, unified_types.get(name, pa.string())) for name in names]


def build_passthrough_array(values: list[Any], arrow_type: pa.DataType) -> pa.Array:
    if arrow_type == pa.string():
        values = [format_as_text(value) for value in values]
    return pa.array(values, arrow_type)


def format_as_text(value: Any) -> str | None:
    """Return a string as it is and any other value as JSON, with lone surrogates escaped."""
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace").decode()


def _collect_batch_types(
    names: Sequence[str], iter_batches: BatchSource
) -> dict[str, list[pa.DataType]]:
    """Return the distinct types of each column's batches. Omit a column if a batch has no type."""
    if not names:
        return {}
    batch_types: dict[str, list[pa.DataType]] = {name: [] for name in names}
    for batch in iter_batches():
        for name in list(batch_types):
            try:
                arrow_type = pa.array([row.get(name) for row in batch]).type
            except _CONVERSION_ERRORS:
                del batch_types[name]
                continue
            if arrow_type not in batch_types[name]:
                batch_types[name].append(arrow_type)
    return batch_types


def _unify_types(arrow_types: list[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema({"column": arrow_type}) for arrow_type in arrow_types]
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        # Parquet cannot store some Arrow types, such as an empty struct.
        pq.write_table(schema.empty_table(), pa.MockOutputStream())
    except _CONVERSION_ERRORS:
        return pa.string()
    [unified_type] = schema.types
    return pa.string() if pa.types.is_null(unified_type) else unified_type


def _find_unconvertible_columns(
    arrow_types: dict[str, pa.DataType], iter_batches: BatchSource
) -> set[str]:
    unconvertible_names: set[str] = set()
    if not arrow_types:
        return unconvertible_names
    for batch in iter_batches():
        for name in arrow_types.keys() - unconvertible_names:
            try:
                pa.array([row.get(name) for row in batch], arrow_types[name])
            except _CONVERSION_ERRORS:
                unconvertible_names.add(name)
    return unconvertible_names
