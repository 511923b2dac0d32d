"""Exports a run's top-ranked summaries as a CSV file for spreadsheets."""

import csv
import io
import re
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from pga.config.release import check_min_faithfulness
from pga.core.document import PERSPECTIVES, DocumentKey
from pga.core.errors import ErrorCode, PgaError
from pga.core.parallel import map_in_processes
from pga.runs.passthrough import format_as_text
from pga.runs.receipt import Failure
from pga.runs.run import Run
from pga.runs.schema import get_origin
from pga.runs.shards import get_document_keys
from pga.runs.summary_selection import Selection, select_summaries

# A spreadsheet would evaluate such a cell as a formula. A plain number is safe.
_FORMULA_PATTERN = re.compile(r"(?!-?\d+(\.\d+)?\Z)\s*[=+\-@]")
# The byte-order mark tells Excel that the file is UTF-8.
_ENCODING = "utf-8-sig"


@dataclass
class FilterCounts:
    """The effect of `min_faithfulness`."""

    excluded_candidate_count: int = 0
    replaced_summary_count: int = 0
    excluded_document_count: int = 0


@dataclass(frozen=True)
class CsvExport:
    content: bytes
    is_finished: bool  # whether the run is finished
    exported_count: int  # the documents in `content`, including failed ones
    document_count: int  # the documents in the run's input
    filter_counts: FilterCounts


def export_csv(run: Run, with_text: bool, min_faithfulness: float | None = None) -> CsvExport:
    """Return one CSV row per document, with the failed documents and their reasons last.

    For an unfinished run, only the documents of finished shards are exported. A document with no
    candidate of at least `min_faithfulness` keeps its row, with a reason instead of a summary.
    """
    check_min_faithfulness(min_faithfulness)
    settings = run.read_candidate_settings(allow_unfinished=True)
    is_finished = bool(run.read_manifest())
    if is_finished:
        data_names = run.list_data_names()
        failures = run.read_failures()
    else:
        data_names, failures = _read_finished_shards(run)
    stored_columns = _select_columns(run, data_names, settings["kind"], with_text)
    score_column = "faithfulness"
    while score_column in stored_columns:  # A passthrough column can have this name.
        score_column = f"summary_{score_column}"
    columns = stored_columns.copy()
    columns.insert(columns.index("summary") + 1, score_column)

    buffer = io.BytesIO()
    text_file = io.TextIOWrapper(buffer, _ENCODING, newline="", write_through=True)
    writer = csv.writer(text_file)
    writer.writerow(map(_format_cell, [*columns, "failure"]))

    def write_row(row: dict[str, Any], failure_reason: str = "") -> None:
        cells = [*(row.get(column) for column in columns), failure_reason]
        writer.writerow(map(_format_cell, cells))

    exported_count = 0
    failed_keys = {failure.key for failure in failures}
    retried_keys: set[DocumentKey] = set()
    filter_counts = FilterCounts()
    max_score = 0.0
    read_columns = list(dict.fromkeys([*stored_columns, "document", "candidates"]))
    tables = (run.read_table(name, read_columns) for name in data_names)
    select_rows = partial(_select_rows, columns=stored_columns, min_faithfulness=min_faithfulness)
    for table, selections in map_in_processes(select_rows, tables):
        for row, selection in zip(table.to_pylist(), selections, strict=True):
            if selection.is_replaced or selection.is_excluded:
                row |= _get_summary_cells(selection, settings["kind"])
            if selection.is_excluded:
                write_row(
                    row,
                    f"faithfulness is below {min_faithfulness}: "
                    f"the most faithful summary scores {selection.faithfulness:.4g}",
                )
            else:
                write_row(row | {score_column: selection.faithfulness})
            max_score = max(max_score, selection.faithfulness or 0.0)
            filter_counts.excluded_candidate_count += selection.excluded_count
            filter_counts.replaced_summary_count += selection.is_replaced
            filter_counts.excluded_document_count += selection.is_excluded
        exported_count += table.num_rows
        if not is_finished:
            # A running job may have retried a failed document since its receipt was read.
            retried_keys.update(failed_keys.intersection(get_document_keys(table)))
    if exported_count and filter_counts.excluded_document_count == exported_count:
        raise PgaError(
            f"`min_faithfulness={min_faithfulness}` excludes every document of {run.url}: "
            f"the highest score is {max_score:.4g}. Lower it.",
            ErrorCode.INVALID_SETTING,
        )
    for failure in failures:
        if failure.key not in retried_keys:
            write_row({"id": failure.id, "split": failure.split}, failure.reason)
            exported_count += 1

    return CsvExport(
        content=buffer.getvalue(),
        is_finished=is_finished,
        exported_count=exported_count,
        # An experiment's runs record no input, and have a single shard.
        document_count=settings.get("input", {}).get("documents", exported_count),
        filter_counts=filter_counts,
    )


def _select_rows(
    table: pa.Table, columns: list[str], min_faithfulness: float | None
) -> tuple[pa.Table, list[Selection]]:
    return table.select(columns), select_summaries(table, min_faithfulness)


def _get_summary_cells(selection: Selection, kind: str) -> dict[str, str | None]:
    if kind != "dialog":
        return {"summary": selection.texts.get(None)}
    cells = {perspective: selection.texts.get(perspective) for perspective in PERSPECTIVES}
    return cells | {"summary": " ".join(text for text in cells.values() if text)}


def _read_finished_shards(run: Run) -> tuple[list[str], list[Failure]]:
    """Return the data file names and the failures of the shards that have receipts."""
    receipts = run.read_receipts()
    if not receipts:
        raise PgaError(
            f"{run.url} is not finished, and has no finished shard to export. "
            "Run its command again to finish it.",
            ErrorCode.UNFINISHED,
        )
    data_names = [receipt.file_name for receipt in receipts if receipt.file_name]
    return data_names, [failure for receipt in receipts for failure in receipt.failures]


def _select_columns(run: Run, data_names: list[str], kind: str, with_text: bool) -> list[str]:
    columns = ["id", "split"]
    if data_names:
        columns += get_origin(run.read_table(data_names[0]).schema).passthrough_columns
    if kind == "dialog":
        columns += PERSPECTIVES
    columns += ["summary", "truncated"]
    if with_text:
        columns.append("document")
    return columns


def _format_cell(value: Any) -> str:
    if isinstance(value, date | time | Decimal):
        value = str(value)  # `format_as_text` would add JSON's quotation marks.
    text = format_as_text(value) or ""
    return f"'{text}" if _FORMULA_PATTERN.match(text) else text
