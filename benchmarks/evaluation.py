"""How long `pga evaluate` takes on a full test set, and `pga report` on a large run.

Both runs are copies of a given run's rows under new ids.
"""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import typer

from pga.evaluation.systems import RunSystem
from pga.runs.run import Run

TARGET_EVALUATE_SECONDS = 600
TARGET_REPORT_SECONDS = 120

_SHARD_SIZE = 256


def _write_repeated_run(source: RunSystem, row_count: int, directory: Path) -> str:
    originals = islice(cycle(source.iter_documents(source.reference_digests)), row_count)
    documents = (
        replace(document, id=f"{document.id}-{index}") for index, document in enumerate(originals)
    )
    run = Run(directory)
    run.begin(source.settings)
    shard_index = 0
    while shard := list(islice(documents, _SHARD_SIZE)):
        run.write_shard(shard_index, shard, "generate", {})
        shard_index += 1
    run.finish(row_count)
    return run.url


def _time_command(name: str, *arguments: str) -> float:
    start_time = time.perf_counter()
    command = [sys.executable, "-m", f"jobs.{name}", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return round(time.perf_counter() - start_time, 1)


def main(run: str, evaluate_rows: int = 11_490, report_rows: int = 100_000) -> None:
    source = RunSystem(run)
    with tempfile.TemporaryDirectory() as temp_directory:
        test_run = _write_repeated_run(source, evaluate_rows, Path(temp_directory, "test"))
        evaluate_seconds = _time_command("evaluate", test_run)
        large_run = _write_repeated_run(source, report_rows, Path(temp_directory, "large"))
        report_path = Path(temp_directory, "report.html")
        report_seconds = _time_command("report", large_run, "--output", str(report_path))
        result = {
            "evaluate_seconds": evaluate_seconds,
            "report_seconds": report_seconds,
            "report_mb": round(report_path.stat().st_size / 1e6, 1),
        }
    print(json.dumps(result))
    met = evaluate_seconds <= TARGET_EVALUATE_SECONDS and report_seconds <= TARGET_REPORT_SECONDS
    raise typer.Exit(0 if met else 1)


if __name__ == "__main__":
    typer.run(main)
