"""The speed targets, and the formatting of results."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from benchmarks.speed.systems import CTRANSLATE2, PGA, TRANSFORMERS
from pga.core.json_types import JsonObject

DEFAULT_RECIPE = "default recipe"


class _EngineTarget(NamedTuple):
    workload: str
    # The (system, workload) whose rate divides pga's. None makes `minimum` documents per second.
    baseline: tuple[str, str] | None
    minimum: float


_CPU_TARGETS = [
    _EngineTarget("marked", (CTRANSLATE2, "marked"), 2.0),
    _EngineTarget(DEFAULT_RECIPE, (CTRANSLATE2, "marked"), 4.0),
    _EngineTarget("top-beam", (CTRANSLATE2, "top-beam"), 1.5),
]
_GPU_TARGETS = [
    _EngineTarget("marked", (TRANSFORMERS, "marked"), 10.0),
    _EngineTarget("marked", None, 15.0),
    _EngineTarget(DEFAULT_RECIPE, None, 40.0),
]
_MIN_JOB_RATE_RATIO = 0.9
_MAX_START_UP_SECONDS = 30
_MAX_HELP_SECONDS = 0.5


def check_engine_targets(rows: Sequence[JsonObject], gpu: bool) -> list[JsonObject]:
    """Check each target whose systems were run. A system counts at its fastest configuration."""
    slowest_first = sorted(rows, key=lambda row: row["documents_per_second"])
    fastest_rows = {(row["system"], row["workload"]): row for row in slowest_first}
    results = []
    for workload, baseline, minimum in _GPU_TARGETS if gpu else _CPU_TARGETS:
        if not (pga_row := fastest_rows.get((PGA, workload))):
            continue
        rate = pga_row["documents_per_second"]
        if baseline is None:
            results.append(_check_minimum(f"{workload}, documents per second", minimum, rate))
        elif baseline_row := fastest_rows.get(baseline):
            speedup = rate / baseline_row["documents_per_second"]
            baseline_system, baseline_workload = baseline
            if workload == baseline_workload:  # Writing shorter summaries is not a speedup.
                speedup *= min(
                    pga_row["tokens_per_summary"] / baseline_row["tokens_per_summary"], 1
                )
            name = f"{workload}, times {baseline_system}'s {baseline_workload}"
            results.append(_check_minimum(name, minimum, speedup))
    return results


def check_job_targets(
    job_rows: Sequence[JsonObject],
    comparable_job_row: JsonObject | None,
    in_process_row: JsonObject | None,
    help_seconds: float,
) -> list[JsonObject]:
    """`comparable_job_row` is the job that ran on the same devices as `in_process_row`."""
    start_up_seconds = max(row["start_up_seconds"] for row in job_rows)
    results = [
        _check_maximum("seconds to first progress", _MAX_START_UP_SECONDS, start_up_seconds),
        _check_maximum("seconds for pga --help", _MAX_HELP_SECONDS, help_seconds),
    ]
    if comparable_job_row and in_process_row:
        ratio = comparable_job_row["documents_per_second"] / in_process_row["documents_per_second"]
        results.append(_check_minimum("job rate over in-process rate", _MIN_JOB_RATE_RATIO, ratio))
    return results


def add_utilization(row: JsonObject, peak_rates: dict[str, float]) -> JsonObject:
    """Restate a row's FLOP/s and bytes/s in units of 1e9, and as fractions of `peak_rates`."""
    row = dict(row)
    for key, unit, peak_rate in (
        ("flops_per_second", "gflop_s", peak_rates.get(row["precision"])),
        ("bytes_per_second", "gb_s", peak_rates["memory"]),
    ):
        rate = row.pop(key, None)
        if rate and peak_rate:
            row |= {unit: rate / 1e9, f"{unit}_utilization": rate / peak_rate}
    return row


def format_table(rows: Sequence[JsonObject]) -> str:
    """Return Markdown. The engine's benchmark must run without a table library."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines = [[key.replace("_", " ") for key in keys], ["---"] * len(keys)]
    lines += [[_format_cell(row.get(key)) for key in keys] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def _check_minimum(name: str, minimum: float, measured: float) -> JsonObject:
    met = measured >= minimum
    return {"target": name, "expected": f">= {minimum}", "measured": measured, "met": met}


def _check_maximum(name: str, maximum: float, measured: float) -> JsonObject:
    met = measured < maximum
    return {"target": name, "expected": f"< {maximum}", "measured": measured, "met": met}


def _format_cell(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_format_cell(item)}" for key, item in value.items())
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)
