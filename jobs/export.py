"""`pga export`: a run's summaries for a spreadsheet."""

from typing import Annotated

import typer

from jobs import options
from jobs.command import run_as_script
from jobs.terminal import print_message


def export(
    run: options.Run,
    output: Annotated[str, options.data_option("A .csv file, local or on S3.")] = "summaries.csv",
    with_text: Annotated[bool, typer.Option("--with-text", help="Add the documents.")] = False,
    min_faithfulness: Annotated[
        float | None,
        options.data_option("Take the best-ranked candidate that scores at least this, 0 to 1."),
    ] = None,
) -> None:
    """Write each document's id, passthrough columns, summary and its faithfulness as CSV."""
    from pga.api.export import export_run

    result = export_run(run, output, with_text=with_text, min_faithfulness=min_faithfulness)
    print_message(f"The summaries are in {result.url}")
    if min_faithfulness is not None:
        counts = result.filter_counts
        print_message(
            f"Candidates left out, with faithfulness below {min_faithfulness}: "
            f"{counts.excluded_candidate_count:,}\n"
            f"Summaries replaced by a lower-ranked candidate: {counts.replaced_summary_count:,}\n"
            "Documents with no summary, and the reason in the failure column: "
            f"{counts.excluded_document_count:,}"
        )
    if not result.run_is_finished:
        print_message(
            f"The run is not finished: the file has {result.exported_count:,} of its "
            f"{result.document_count:,} documents."
        )


if __name__ == "__main__":
    run_as_script(export)
