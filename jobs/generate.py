"""`pga generate`: a ranked set of candidate summaries for each document."""

from typing import Annotated

import typer

from jobs.command import run_as_script
from jobs.dialog import generate_tweetsumm
from jobs.job_results import print_job_result
from jobs.option_groups import expand_option_groups
from jobs.options import (
    CorpusOptions,
    Grounding,
    JobOptions,
    KeepColumn,
    LlmUrl,
    ModelOptions,
    decoding_option,
    llm_option,
    model_option,
)
from jobs.reporter import open_reporter
from pga.config.presets import TWEETSUMM
from pga.config.settings import GenerationSettings, Method, PromptLayout


@expand_option_groups
def generate(
    context: typer.Context,
    corpus_options: CorpusOptions,
    job_options: JobOptions,
    model_options: ModelOptions,
    keep_column: KeepColumn = None,
    method: Annotated[
        Method, decoding_option("pga, or an unguided baseline.")
    ] = GenerationSettings.method,
    candidates: Annotated[
        int, decoding_option("The number of summaries per document.")
    ] = GenerationSettings.candidates,
    grounding: Grounding = GenerationSettings.grounding,
    beams: Annotated[
        int | None,
        decoding_option(
            "The beam width. Default: the abstractor's, or 2 for each plan if it was not "
            "trained on plans."
        ),
    ] = None,
    planner: Annotated[str | None, model_option("Replaces the shipped planner.")] = None,
    plan_nucleus: Annotated[
        float | None,
        decoding_option("Divide the candidates among the top plans with this total probability."),
    ] = None,
    min_overlap: Annotated[
        float,
        decoding_option(
            "Fail a document if it has less than this fraction of its top summary's content words."
        ),
    ] = GenerationSettings.min_overlap,
    llm_url: LlmUrl = None,
    llm_exemplars: Annotated[
        str | None, llm_option("Articles with references, for the prompt's examples.")
    ] = None,
    llm_prompt: Annotated[str | None, llm_option("A Jinja template file for the prompt.")] = None,
    llm_layout: Annotated[
        PromptLayout | None, llm_option("Where the plan goes. plan-last suits a prefix cache.")
    ] = None,
    llm_concurrency: Annotated[int | None, llm_option("Concurrent requests. Default: 8.")] = None,
    llm_rate: Annotated[float | None, llm_option("The maximum requests per minute.")] = None,
) -> None:
    """Write a ranked set of diverse summaries for each document. Run it again to resume."""
    from pga.api.generate import generate_run

    if corpus_options.dataset == TWEETSUMM:
        generate_tweetsumm(context, job_options)
        return
    settings = model_options.to_settings(
        method=method,
        candidates=candidates,
        planner=planner,
        grounding=grounding,
        beams=beams,
        plan_nucleus=plan_nucleus,
        min_overlap=min_overlap,
        precision=job_options.precision,
        preset=corpus_options.preset,
        llm_url=llm_url,
        llm_exemplars=llm_exemplars,
        llm_prompt=llm_prompt,
        llm_layout=llm_layout,
        llm_concurrency=llm_concurrency,
        llm_rate=llm_rate,
    )
    corpus = corpus_options.to_corpus(keep_column)
    with open_reporter() as reporter:
        result = generate_run(corpus, settings, job_options.to_run_options(), reporter)
    print_job_result(result, reporter.log_path, show_first_summary=True)


if __name__ == "__main__":
    run_as_script(generate)
