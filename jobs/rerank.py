"""`pga rerank`: existing candidates, ranked again."""

from jobs.command import run_as_script
from jobs.job_results import print_job_result
from jobs.option_groups import expand_option_groups
from jobs.options import CorpusOptions, JobOptions, KeepColumn, ModelOptions
from jobs.reporter import open_reporter


@expand_option_groups
def rerank(
    corpus_options: CorpusOptions,
    job_options: JobOptions,
    model_options: ModelOptions,
    keep_column: KeepColumn = None,
) -> None:
    """Rank the `candidates` of a run, or of any rows, into a new run. No candidate is generated."""
    from pga.api.generate import rerank_run

    settings = model_options.to_settings(
        precision=job_options.precision, preset=corpus_options.preset
    )
    corpus = corpus_options.to_corpus(keep_column)
    with open_reporter() as reporter:
        result = rerank_run(corpus, settings, job_options.to_run_options(), reporter)
    print_job_result(result, reporter.log_path)


if __name__ == "__main__":
    run_as_script(rerank)
