"""Times pga, CTranslate2 and transformers in turn. Prints tables, and then one line of JSON.

With no input it uses random weights of BART-large's shape, 800 tokens in and 80 out, and needs
only torch and transformers. With --workers it times the whole job on Ray instead.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path

import torch

from benchmarks.speed import report
from benchmarks.speed.machine import is_gpu, measure_peak_rates, run_in_subprocess
from benchmarks.speed.systems import (
    CTRANSLATE2,
    PGA,
    TRANSFORMERS,
    ModelPaths,
    SystemConfig,
    convert_for_ctranslate2,
    list_configs,
)
from benchmarks.speed.trials import time_system, tune_batch_size
from benchmarks.speed.workload import PLAN_COUNT, Workload, make_random_workload, save_random_model
from pga.config.environment import ALLOCATOR_ENVIRONMENT
from pga.config.presets import DEFAULT_MODEL
from pga.core.errors import PgaError
from pga.core.json_types import JsonObject

Tables = dict[str, list[JsonObject]]

# Top-beam decodes one summary per document, so it needs more documents to fill a batch.
_TOP_BEAM_ARTICLE_FACTOR = 4


def _parse_positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def _parse_options() -> argparse.Namespace:
    gpu = is_gpu()
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("input", nargs="?", help="articles, as for pga generate --input")
    parser.add_argument(
        "--articles", type=_parse_positive_int, help="default: 6; 256 on a GPU; 200 with --workers"
    )
    parser.add_argument(
        "--peers", nargs="*", choices=[CTRANSLATE2, TRANSFORMERS], help="default: both"
    )
    parser.add_argument(
        "--largest-batch",
        type=_parse_positive_int,
        default=512 if gpu else 16,
        help="the largest batch size that a peer tries",
    )
    parser.add_argument(
        "--transformers-every",
        type=_parse_positive_int,
        default=2 if gpu else 8,
        metavar="N",
        help="transformers runs one batch in N",
    )
    parser.add_argument(
        "--workers", type=_parse_positive_int, nargs="+", help="each count of GPUs or CPU actors"
    )
    parser.add_argument("--price", type=float, default=1.0, help="the hourly price of one worker")
    parser.add_argument(
        "--in-process",
        type=_parse_positive_int,
        metavar="N",
        help="also time one article in N without Ray",
    )
    options = parser.parse_args()

    if options.workers and not options.input:
        parser.error("--workers needs an input")
    if options.workers:
        options.articles = options.articles or 200
    else:
        options.articles = options.articles or (256 if gpu else 6)
    can_run_ctranslate2 = options.input and find_spec("ctranslate2")
    if options.peers is None:
        options.peers = [CTRANSLATE2, TRANSFORMERS] if can_run_ctranslate2 else [TRANSFORMERS]
    if CTRANSLATE2 in options.peers and not can_run_ctranslate2:
        parser.error("CTranslate2 needs an input, and pip install ctranslate2")
    return options


def _benchmark_peer(
    system: str, workloads: list[Workload], options: argparse.Namespace, paths: ModelPaths
) -> Tables:
    """Find the peer's fastest configuration on the first workload, and time every workload."""
    seconds_by_config: dict[SystemConfig, float] = {}
    for config in list_configs(system):
        seconds_by_config |= run_in_subprocess(
            tune_batch_size, config, workloads[0], options.largest_batch, paths
        )
    best_config = min(seconds_by_config, key=seconds_by_config.__getitem__)

    batch_stride = options.transformers_every if system == TRANSFORMERS else 1
    rows = []
    for workload in workloads:
        sources_per_replica = len(workload.sources) // best_config.replicas
        batch_size = max(1, min(best_config.batch_size, sources_per_replica))
        batch_sizes = {batch_size}
        # Tuning used copies of one source. Sources of unequal length may prefer a smaller batch.
        if workload.sources_per_document == 1:
            batch_sizes.add(math.ceil(batch_size / 2))
        for size in batch_sizes:
            config = replace(best_config, batch_size=size)
            rows.append(run_in_subprocess(time_system, config, workload, batch_stride, paths))
    tuning_rows = [
        asdict(config) | {"seconds_per_summary": seconds}
        for config, seconds in seconds_by_config.items()
    ]
    return {"tuning": tuning_rows, "systems": rows}


def _benchmark_engines(options: argparse.Namespace, temp_directory: Path) -> Tables:
    article_count = options.articles
    top_beam_count = _TOP_BEAM_ARTICLE_FACTOR * article_count
    [pga_config] = list_configs(PGA)
    paths = ModelPaths(
        transformers=DEFAULT_MODEL if options.input else str(temp_directory / "random"),
        ctranslate2=str(temp_directory / "converted"),
    )
    if options.input:
        from benchmarks.speed.real_articles import build_real_workloads, time_recipe

        input = options.input
        workloads = run_in_subprocess(build_real_workloads, input, article_count, top_beam_count)
        rows = [
            run_in_subprocess(time_system, pga_config, workloads[0], 1, paths),
            run_in_subprocess(time_recipe, "top-beam", "top-beam", input, top_beam_count),
            run_in_subprocess(time_recipe, report.DEFAULT_RECIPE, "pga", input, article_count),
        ]
    else:
        run_in_subprocess(save_random_model, paths.transformers)
        workloads = [
            make_random_workload("marked", article_count, PLAN_COUNT),
            make_random_workload("top-beam", top_beam_count, 1),
        ]
        rows = [
            run_in_subprocess(time_system, pga_config, workload, 1, paths) for workload in workloads
        ]

    if CTRANSLATE2 in options.peers:
        run_in_subprocess(convert_for_ctranslate2, paths)
    tuning_rows = []
    for peer in options.peers:
        peer_tables = _benchmark_peer(peer, workloads, options, paths)
        tuning_rows += peer_tables["tuning"]
        rows += peer_tables["systems"]
    peak_rates = run_in_subprocess(measure_peak_rates, {row["precision"] for row in rows})
    return {
        "tuning": tuning_rows,
        "peak_rates": [
            {"resource": name, "billions_per_second": rate / 1e9}
            for name, rate in peak_rates.items()
        ],
        "systems": [report.add_utilization(row, peak_rates) for row in rows],
        "targets": report.check_engine_targets(rows, is_gpu()),
    }


def _time_help() -> float:
    start_time = time.perf_counter()
    command = [sys.executable, "-c", "from jobs.cli import app; app()", "--help"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start_time


def _benchmark_jobs(options: argparse.Namespace) -> Tables:
    from benchmarks.speed.cluster import time_job
    from benchmarks.speed.real_articles import time_recipe

    input = options.input
    job_rows = [
        run_in_subprocess(time_job, input, options.articles, workers, options.price, time.time())
        for workers in sorted(options.workers)
    ]
    in_process_row = None
    if options.in_process:
        in_process_row = run_in_subprocess(
            time_recipe, report.DEFAULT_RECIPE, "pga", input, options.articles, options.in_process
        )

    device_key = "gpus" if is_gpu() else "cores"
    device_count = 1 if is_gpu() else torch.get_num_threads()
    comparable_row = next((row for row in job_rows if row.get(device_key) == device_count), None)
    if in_process_row and not comparable_row:
        print(f"No job ran on {device_count} {device_key}, so none is compared with this process.")
    return {
        "jobs": job_rows,
        "systems": [in_process_row] if in_process_row else [],
        "targets": report.check_job_targets(job_rows, comparable_row, in_process_row, _time_help()),
    }


def main() -> int:
    options = _parse_options()
    os.environ.update(ALLOCATOR_ENVIRONMENT)
    if options.workers:
        tables = _benchmark_jobs(options)
    else:
        with tempfile.TemporaryDirectory() as temp_directory:
            tables = _benchmark_engines(options, Path(temp_directory))
    print(*(report.format_table(rows) for rows in tables.values() if rows), sep="\n")
    if is_gpu():
        device_name = torch.cuda.get_device_name()
    else:
        device_name = torch.cpu.get_capabilities().get("cpu_name", "")
    print(json.dumps({"device": device_name, "threads": torch.get_num_threads(), **tables}))
    return 0 if all(target["met"] for target in tables["targets"]) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except PgaError as error:
        sys.exit(f"Error: {error}")
