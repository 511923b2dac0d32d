"""`pga prepare`: EDUs and oracle plans for training."""

from typing import Annotated

from jobs import options
from jobs.command import run_as_script
from jobs.job_results import print_job_result
from jobs.option_groups import expand_option_groups
from jobs.reporter import open_reporter


@expand_option_groups
def prepare(
    corpus_options: options.CorpusOptions,
    job_options: options.JobOptions,
    keep_column: options.KeepColumn = None,
    segmenter: options.Segmenter = None,
    model: Annotated[
        list[str] | None,
        options.model_option("Truncate documents to fit this model, with markers. Repeatable."),
    ] = None,
    source_limit: Annotated[
        int | None,
        options.data_option(
            "The maximum tokens that each --model reads.", options.MIN_SOURCE_LIMIT
        ),
    ] = None,
) -> None:
    """Find each document's EDUs, and the plan that best matches its reference."""
    from pga.api.generate import prepare_run

    with open_reporter() as reporter:
        result = prepare_run(
            corpus_options.to_corpus(keep_column),
            segmenter=segmenter,
            model_names=model or [],
            source_limit=source_limit,
            precision=job_options.precision,
            options=job_options.to_run_options(),
            reporter=reporter,
        )
    print_job_result(result, reporter.log_path)


if __name__ == "__main__":
    run_as_script(prepare)
