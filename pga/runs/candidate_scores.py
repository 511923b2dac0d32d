"""Reads the faithfulness scores of a run's rows, and computes those that the rows lack."""

import pyarrow as pa
import pyarrow.compute as pc

from pga.core.json_types import JsonObject
from pga.runs.structs import CANDIDATE_TYPE, serialize_support
from pga.text.faithfulness import score_faithfulness

LEXICAL_SCORER = "lexical"


def get_scorer_name(settings: JsonObject) -> str:
    """Identify the scorer of a run's stored scores. Scores are comparable if the names are equal.

    A verifier is identified by its revision, since its name could be a private path.
    """
    verifier = settings.get("models", {}).get("verifier")
    return f"verifier@{verifier['revision']}" if verifier else LEXICAL_SCORER


def has_stored_scores(table: pa.Table) -> bool:
    """Return whether every candidate in `table` has a faithfulness score."""
    candidates = pc.list_flatten(table["candidates"])
    if "faithfulness" not in candidates.type.names:
        return False
    return pc.struct_field(candidates, "faithfulness").null_count == 0


def select_candidate_fields(table: pa.Table, field_names: list[str]) -> list[list[JsonObject]]:
    """Return each row's candidates with only `field_names`, since `support` is slow to convert.

    A field that the table's candidates lack is omitted.
    """
    column = table["candidates"]
    fields = [field for field in column.type.value_type if field.name in field_names]
    return column.cast(pa.list_(pa.struct(fields))).to_pylist()


def add_missing_scores(table: pa.Table) -> pa.Table:
    """Give each unscored candidate of a table of articles its lexical score and support."""
    if has_stored_scores(table):
        return table
    candidate_sets = table["candidates"].to_pylist()
    for text, candidates in zip(table["document"].to_pylist(), candidate_sets, strict=True):
        unscored = [candidate for candidate in candidates if candidate.get("faithfulness") is None]
        results = score_faithfulness(text, [candidate["text"] for candidate in unscored])
        for candidate, result in zip(unscored, results, strict=True):
            candidate["faithfulness"] = result.score
            candidate["support"] = list(map(serialize_support, result.sentences))
    column = pa.array(candidate_sets, pa.list_(CANDIDATE_TYPE))
    return table.set_column(table.column_names.index("candidates"), "candidates", column)
