"""`pga status`: a run's progress."""

import json
from datetime import timedelta
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from jobs import options
from jobs.command import run_as_script
from jobs.terminal import print_message
from pga.core.errors import ErrorCode, PgaError

if TYPE_CHECKING:
    from pga.runs.status import RunStatus

_MAX_PRINTED_REASONS = 10


def status(
    run: options.Run,
    verify: Annotated[bool, typer.Option("--verify", help="Check every file's checksum.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show a run's progress, its failures by reason, and the time left."""
    from pga.runs.run import Run
    from pga.runs.status import get_run_status

    run_status = get_run_status(Run(run), verify)
    if as_json:
        print(json.dumps(run_status.to_json()))
    else:
        _print_status(run_status)
    if run_status.corrupt_files:
        raise PgaError(
            f"These files do not match their checksums: {', '.join(run_status.corrupt_files)}. "
            "Delete them, and rerun the command that wrote the run.",
            ErrorCode.CORRUPT_DATA,
        )


def _print_status(run_status: "RunStatus") -> None:
    state = "Finished" if run_status.is_finished else "Not finished"
    print_message(
        f"{state}: {run_status.row_count:,} written, {run_status.failed_count:,} failed and "
        f"{run_status.remaining_count:,} left of {run_status.document_count:,} documents"
    )
    if not run_status.is_finished and run_status.seconds_since_last_shard is not None:
        idle_time = timedelta(seconds=round(run_status.seconds_since_last_shard))
        print_message(f"The last shard was written {idle_time} ago.")
        if run_status.remaining_seconds is not None:
            time_left = timedelta(seconds=round(run_status.remaining_seconds))
            print_message(
                f"At {run_status.documents_per_second:.2f} per second, {time_left} is left."
            )

    for reason, count in islice(run_status.failure_counts.items(), _MAX_PRINTED_REASONS):
        print_message(f"{count:>9,}  {reason}")
    omitted_count = len(run_status.failure_counts) - _MAX_PRINTED_REASONS
    if omitted_count > 0:
        print_message(f"Other reasons: {omitted_count:,}; see --json.")
    if run_status.corrupt_files == []:
        print_message("Every checksum matches.")


if __name__ == "__main__":
    run_as_script(status)
