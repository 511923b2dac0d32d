"""Writes a run's summaries to a CSV file."""

from dataclasses import dataclass

from pga.core.errors import ErrorCode, PgaError
from pga.runs.csv_export import FilterCounts, export_csv
from pga.runs.run import Run
from pga.storage.factory import open_output_file


@dataclass(frozen=True)
class ExportResult:
    url: str
    run_is_finished: bool
    exported_count: int  # rows of the file, including failed documents
    document_count: int  # documents of the run's input
    filter_counts: FilterCounts


def export_run(
    run_url: str, output: str, *, with_text: bool = False, min_faithfulness: float | None = None
) -> ExportResult:
    """Export a run. Of an unfinished run, only the finished shards are exported."""
    store, file_name = open_output_file(output, ".csv")
    url = f"{store.url}/{file_name}"
    export = export_csv(Run(run_url), with_text, min_faithfulness)
    store.check_writable()
    # An existing file could be the user's input spreadsheet.
    if store.read(file_name) not in (None, export.content):
        raise PgaError(
            f"{url} exists. Delete it, or choose another `output`.", ErrorCode.OUTPUT_CONFLICT
        )
    store.write(file_name, export.content)
    return ExportResult(
        url, export.is_finished, export.exported_count, export.document_count, export.filter_counts
    )
