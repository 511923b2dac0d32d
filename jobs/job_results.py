"""Prints the result of a job that writes a run, or of its dry run."""

import textwrap
from typing import TYPE_CHECKING

from jobs.terminal import print_message

if TYPE_CHECKING:
    from pga.api.dry_run import DryRunResult
    from pga.api.generate import RunResult
    from pga.core.document import Document

_MAX_PRINTED_TURNS = 6
_MAX_VALUE_CHARACTERS = 200


def print_job_result(
    result: "RunResult | DryRunResult", log_path: str | None, *, show_first_summary: bool = False
) -> None:
    from pga.api.generate import RunResult

    if not isinstance(result, RunResult):
        _print_dry_run(result)
        return
    print_message(f"{result.row_count:,} rows are in {result.url}/data (log: {log_path})")
    if result.truncated_count:
        print_message(f"Truncated to fit the model, and flagged: {result.truncated_count:,}")
    if result.chat_usage:
        counts = [f"{key.replace('_', ' ')}: {count:,}" for key, count in result.chat_usage.items()]
        print_message(f"From the chat model, {'; '.join(counts)}")
    if result.failed_count:
        print_message(
            f"Failed, with reasons in {result.url}/failures.jsonl: {result.failed_count:,}"
        )
    if show_first_summary:
        print_message(f"\nThe top-ranked summary of {result.first_id}:\n{result.first_summary}")


def _print_dry_run(result: "DryRunResult") -> None:
    for document in result.first_documents:
        _print_document(document)
    print_message(f"Documents: {result.document_count:,}")
    if truncation := result.truncation:
        qualifier = "at least " if truncation.is_lower_bound else ""
        print_message(
            f"To be truncated to fit the models: {qualifier}{truncation.document_count:,}"
        )
    print_message(f"Cannot be used: {result.failed_count:,}")
    for error in result.first_errors:
        print_message(f"  {error}")
    for role, model_name in result.model_names.items():
        print_message(f"{role}: {model_name}")
    if chat := result.chat_estimate:
        print_message(
            f"{chat.url} is reachable. It would get about {chat.request_count:,} requests for "
            f"{chat.model_name},\nwith about {chat.prompt_tokens:,} prompt tokens, and write at "
            f"most {chat.max_completion_tokens:,}."
        )
    print_message(
        f"The output {result.url} is writable; "
        f"{result.finished_shard_count:,} of {result.shard_count:,} shards are finished."
    )


def _print_document(document: "Document") -> None:
    print_message(f"id: {_shorten(document.id)}")
    values = {
        "split": document.split,
        "text": document.text,
        "reference": document.reference,
        "edus": len(document.edus) or None,
        "plans": len(document.plans) or None,
        **document.passthrough_columns,
    }
    for name, value in values.items():
        if value not in (None, ""):
            print_message(f"  {name}: {_shorten(value)}")
    for turn in document.turns[:_MAX_PRINTED_TURNS]:
        print_message(f"  {turn.speaker}: {_shorten(turn.text)}")


def _shorten(value: object) -> str:
    # `textwrap.shorten` splits all of its input into words, which is slow for a long text.
    prefix = str(value)[: 10 * _MAX_VALUE_CHARACTERS]
    return textwrap.shorten(prefix, _MAX_VALUE_CHARACTERS, placeholder=" ...")
