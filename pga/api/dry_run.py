"""Checks a job and describes what it would do, without loading a model or writing a file."""

from dataclasses import dataclass
from itertools import chain

from pga.core.document import Document
from pga.execution.job import Job
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.recipes.dry_run import (
    ChatEstimate,
    TruncationCount,
    count_truncated_documents,
    estimate_chat_usage,
)

_PREVIEW_COUNT = 3


@dataclass(frozen=True)
class DryRunResult:
    url: str
    document_count: int
    failed_count: int
    first_documents: list[Document]  # the first few valid ones
    first_errors: list[str]
    truncation: TruncationCount | None  # None if the pipeline truncates nothing
    model_names: dict[str, str]  # by role
    chat_estimate: ChatEstimate | None  # None without a chat model
    shard_count: int
    finished_shard_count: int


def inspect_job(job: Job) -> DryRunResult:
    """Raise the errors that the job would raise before it starts, or else describe it."""
    job.run.check_compatible(job.get_config())
    job.run.store.check_writable()
    for service in job.pipeline.get_services():
        service.check_available()

    first_documents, first_errors = _preview_corpus(job.corpus)
    return DryRunResult(
        url=job.run.url,
        document_count=job.corpus.document_count,
        failed_count=job.corpus.failed_count,
        first_documents=first_documents,
        first_errors=first_errors,
        truncation=count_truncated_documents(job.pipeline, job.corpus),
        model_names={role: ref.name for role, ref in job.pipeline.models.refs.items()},
        chat_estimate=estimate_chat_usage(job.pipeline, job.corpus),
        shard_count=len(job.shards),
        finished_shard_count=len(job.run.read_receipts()),
    )


def _preview_corpus(corpus: MaterializedCorpus) -> tuple[list[Document], list[str]]:
    """Return the first few valid documents and the first few errors."""
    documents: list[Document] = []
    errors: list[str] = []
    expected_error_count = min(_PREVIEW_COUNT, corpus.failed_count)
    for document in chain.from_iterable(corpus.iter_batches()):
        if document.error and len(errors) < _PREVIEW_COUNT:
            errors.append(document.error)
        elif not document.error and len(documents) < _PREVIEW_COUNT:
            documents.append(document)
        if len(documents) == _PREVIEW_COUNT and len(errors) == expected_error_count:
            break
    return documents, errors
