"""The jobs that read a corpus and write a run. Calling one again resumes it.

Recipes import torch, which takes seconds. Each function imports its recipe only after the corpus
has been read, so that an error in the input is reported at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pga.config.settings import DialogSettings, GenerationSettings, Precision, RunOptions
from pga.core.errors import ErrorCode, PgaError
from pga.core.progress import Reporter
from pga.hub.resolver import pin_model_revisions
from pga.readers.corpus import Corpus
from pga.readers.dialog.corpus import DialogCorpus
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.runs.run import CANDIDATE_KINDS, Run

if TYPE_CHECKING:
    from pga.api.dry_run import DryRunResult
    from pga.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class RunResult:
    """What a finished job wrote."""

    url: str
    row_count: int
    truncated_count: int
    failed_count: int
    chat_usage: dict[str, int]  # empty without a chat model
    first_id: str
    first_summary: str | None  # None in a run that has no candidates


def generate_run(
    corpus: Corpus, settings: GenerationSettings, options: RunOptions, reporter: Reporter
) -> "RunResult | DryRunResult":
    """Write ranked candidate summaries for each document."""
    # A segmenter or planner that the user names replaces the input's `edus` or `plans` column.
    corpus = replace(
        corpus,
        with_edus=not settings.segmenter,
        with_plans=settings.method == "pga" and not (settings.segmenter or settings.planner),
    )
    if settings.llm_url and settings.preset and not corpus.input and not settings.llm_exemplars:
        settings = replace(settings, llm_exemplars=settings.preset)
    with corpus.materialize() as materialized_corpus:
        from pga.recipes.generate import build_generate_pipeline

        return _write_run(
            materialized_corpus,
            lambda: build_generate_pipeline(settings),
            options,
            reporter,
            "Summarizing",
        )


def rerank_run(
    corpus: Corpus, settings: GenerationSettings, options: RunOptions, reporter: Reporter
) -> "RunResult | DryRunResult":
    """Rank the candidates that the input's rows already have."""
    corpus = replace(corpus, required_fields=("candidates",), with_edus=True)
    with corpus.materialize() as materialized_corpus:
        from pga.recipes.rerank import build_rerank_pipeline

        return _write_run(
            materialized_corpus,
            lambda: build_rerank_pipeline(settings),
            options,
            reporter,
            "Ranking",
        )


def prepare_run(
    corpus: Corpus,
    *,
    segmenter: str | None,
    model_names: Sequence[str],
    source_limit: int | None,
    precision: Precision,
    options: RunOptions,
    reporter: Reporter,
) -> "RunResult | DryRunResult":
    """Write each document's EDUs and oracle plan, truncated to fit `model_names`."""
    corpus = replace(corpus, required_fields=("reference",), with_edus=not segmenter)
    with corpus.materialize() as materialized_corpus:
        from pga.recipes.prepare import build_prepare_pipeline

        def build_pipeline() -> "Pipeline":
            return build_prepare_pipeline(segmenter, model_names, source_limit, precision)

        return _write_run(materialized_corpus, build_pipeline, options, reporter, "Preparing")


def generate_dialog_run(
    corpus: DialogCorpus, settings: DialogSettings, options: RunOptions, reporter: Reporter
) -> "RunResult | DryRunResult":
    """Write each dialog's customer, agent and full summary."""
    if not settings.model:  # Heuristics run no model, so the job should not wait for a GPU.
        options = replace(options, max_gpus=0)
    with corpus.materialize() as materialized_corpus:
        from pga.recipes.dialog import build_dialog_pipeline

        return _write_run(
            materialized_corpus,
            lambda: build_dialog_pipeline(settings),
            options,
            reporter,
            "Summarizing",
        )


def _write_run(
    corpus: MaterializedCorpus,
    build_pipeline: Callable[[], "Pipeline"],
    options: RunOptions,
    reporter: Reporter,
    progress_title: str,
) -> "RunResult | DryRunResult":
    from pga.api.dry_run import inspect_job
    from pga.execution.job import Job
    from pga.execution.run_job import run_job

    # A newer commit on the hub must not stop a run from resuming.
    stored_settings = Run(options.output).read_settings() if options.output else None
    with pin_model_revisions(stored_settings):
        job = Job(corpus, build_pipeline(), options.output)
    for note in corpus.notes:
        reporter.notify(note)
    if options.dry_run:
        return inspect_job(job)
    if not options.output:  # `pga status` needs the URL while the job runs.
        reporter.notify(f"Writing the run to {job.run.url}")

    with reporter.track_progress(progress_title, "documents") as on_progress:
        manifest = run_job(job, options, on_progress)
    if not manifest["rows"]:
        raise PgaError(
            f"Every document failed ({job.run.read_failures()[0].reason}). All the reasons are in "
            f"{job.run.url}/failures.jsonl. Fix the cause, and rerun with `retry_failed`.",
            ErrorCode.TOO_MANY_FAILURES,
        )

    [first_row] = next(job.run.iter_tables()).slice(0, 1).to_pylist()
    return RunResult(
        url=job.run.url,
        row_count=manifest["rows"],
        truncated_count=manifest["truncated"],
        failed_count=manifest["failed"],
        chat_usage=manifest.get("llm", {}),
        first_id=first_row["id"],
        first_summary=first_row["summary"] if job.pipeline.kind in CANDIDATE_KINDS else None,
    )
