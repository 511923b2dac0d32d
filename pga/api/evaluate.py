"""Scores a run, or a file of predictions, against its references and its source texts."""

from dataclasses import dataclass

from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.core.progress import Reporter
from pga.evaluation.analysis import CandidateAnalysis
from pga.evaluation.results import (
    aggregate_metrics,
    compare_systems,
    describe_excluded_ids,
    find_excluded_ids,
)
from pga.evaluation.runner import MetricRequest, run_metrics
from pga.evaluation.suite import build_metrics, build_reference_free_metrics
from pga.evaluation.systems import PredictionFile, RunSystem, System, get_shared_keys


@dataclass(frozen=True)
class EvaluationResult:
    system_name: str
    values: JsonObject  # the object that `pga evaluate --json` prints


def evaluate_summaries(
    *,
    run: str | None = None,
    predictions: str | None = None,
    references: str | None = None,
    sources: str | None = None,
    against: str | None = None,
    split: str | None = None,
    perl: bool = False,
    bertscore: bool = False,
    max_gpus: int | None = None,
    reporter: Reporter,
) -> EvaluationResult:
    """Evaluate `run`, or `predictions` with `references`, `sources` or both.

    `against` is a baseline of the same kind. If no row has a reference, ROUGE is omitted.
    """
    systems: list[System]
    if run and not (predictions or references or sources):
        systems = [RunSystem(url, split) for url in (run, against) if url]
    elif predictions and (references or sources) and not run and not split:
        paths = [path for path in (predictions, against) if path]
        systems = [PredictionFile(path, references, sources) for path in paths]
    else:
        raise PgaError(
            "Give either a run, or `predictions` with `references`, `sources` or both.",
            ErrorCode.INVALID_SETTING,
        )
    system, *baselines = systems
    shared_keys = set(get_shared_keys(systems))
    referenced_keys = {key for key in shared_keys if system.reference_digests[key] is not None}
    keys = referenced_keys or shared_keys

    metrics = []
    if referenced_keys:
        has_dialogs = all(item.has_dialogs for item in systems)
        metrics += build_metrics(perl=perl, bertscore=bertscore, dialogs=has_dialogs)
    elif perl or bertscore or not keys:
        raise PgaError(
            f"No row of {system.name} has a reference to score against. Generate the run with "
            "`pga generate --reference-column`, or evaluate it without `perl`, `bertscore` and "
            "`against`.",
            ErrorCode.INVALID_INPUT,
        )
    else:
        reporter.notify(f"No row of {system.name} has a reference, so ROUGE is omitted.")
    metrics += build_reference_free_metrics(systems, reporter.notify)
    requests = [MetricRequest(system, keys, [*metrics, CandidateAnalysis()] if run else metrics)]
    requests += [MetricRequest(baseline, keys, metrics) for baseline in baselines]
    with reporter.track_progress("Scoring", "documents") as on_progress:
        system_metrics, *baseline_metrics = run_metrics(requests, max_gpus, on_progress)

    values = aggregate_metrics(system_metrics, metrics)
    values["left_out"] = find_excluded_ids(systems, needs_reference=bool(referenced_keys))
    if baselines:
        comparison = compare_systems(system_metrics, baseline_metrics[0], values["intervals"])
        values["against"] = {"name": baselines[0].name, **comparison}
    for line in describe_excluded_ids(values["left_out"]):
        reporter.notify(line)
    return EvaluationResult(system.name, values)
