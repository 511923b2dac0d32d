"""`pga report`: one HTML file that compares runs and shows their plans."""

from typing import Annotated

import typer

from jobs import options
from jobs.command import run_as_script
from jobs.reporter import open_reporter
from jobs.terminal import print_message


def report(
    runs: Annotated[list[str], typer.Argument(help="Runs to compare. The last is the baseline.")],
    output: Annotated[str, options.data_option("An .html file, local or on S3.")] = "report.html",
    split: options.Split = None,
    rows: Annotated[int, typer.Option(help="Measure a sample of at most N rows.", min=1)] = 1000,
    documents: Annotated[int, typer.Option(help="Show at most N of those rows.", min=1)] = 100,
    perl: options.Perl = False,
    bertscore: options.BertScore = False,
    gpus: options.Gpus = None,
) -> None:
    """Write tables, plots and a document browser into one file that needs no network."""
    from pga.api.report import write_report

    with open_reporter() as reporter:
        url = write_report(
            runs,
            output,
            split=split,
            max_measured_rows=rows,
            max_browser_documents=documents,
            perl=perl,
            bertscore=bertscore,
            max_gpus=gpus,
            reporter=reporter,
        )
    print_message(f"The report is in {url}")


if __name__ == "__main__":
    run_as_script(report)
