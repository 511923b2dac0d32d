"""Writes the HTML report of one or more runs."""

from collections.abc import Sequence

from pga.core.progress import Reporter
from pga.evaluation.analysis import CandidateAnalysis
from pga.evaluation.report import choose_labels, render_report
from pga.evaluation.results import (
    aggregate_metrics,
    compare_systems,
    describe_excluded_ids,
    find_excluded_ids,
)
from pga.evaluation.runner import MetricRequest, run_metrics
from pga.evaluation.suite import build_metrics, build_reference_free_metrics
from pga.evaluation.systems import RunSystem, System, get_shared_keys, sample_keys
from pga.storage.factory import open_output_file


def write_report(
    run_urls: Sequence[str],
    output: str,
    *,
    split: str | None,
    max_measured_rows: int,
    max_browser_documents: int,
    perl: bool,
    bertscore: bool,
    max_gpus: int | None,
    reporter: Reporter,
) -> str:
    """Return the report's URL. The last run is the baseline of the others."""
    store, file_name = open_output_file(output, ".html", ".htm")
    # A run that is named twice, perhaps by different paths, is shown once.
    systems_by_url = {system.name: system for system in (RunSystem(url, split) for url in run_urls)}
    systems: list[System] = list(systems_by_url.values())
    shared_keys = get_shared_keys(systems)
    has_dialogs = all(system.has_dialogs for system in systems)
    metrics = build_metrics(perl=perl, bertscore=bertscore, dialogs=has_dialogs)
    scorer_notes: list[str] = []
    metrics += build_reference_free_metrics(systems, scorer_notes.append)
    store.check_writable()

    measured_keys = sample_keys(shared_keys, max_measured_rows)
    browser_keys = sample_keys(measured_keys, max_browser_documents)
    requests = [
        MetricRequest(system, measured_keys, [*metrics, CandidateAnalysis()]) for system in systems
    ]
    labels = choose_labels(systems)
    with reporter.track_progress("Measuring", "documents") as on_progress:
        metrics_by_label = dict(
            zip(labels, run_metrics(requests, max_gpus, on_progress), strict=True)
        )
    results = {label: aggregate_metrics(metrics_by_label[label], metrics) for label in labels}

    notes = [
        f"Tables and plots cover {_describe_sample(len(measured_keys), len(shared_keys))} rows. "
        f"The browser holds {_describe_sample(len(browser_keys), len(measured_keys))}."
    ]
    *compared_labels, baseline_label = labels
    score_names = results[labels[0]].get("intervals")
    if compared_labels and score_names:
        notes.append(f"Gains are over {baseline_label}, paired by id.")
        for label in compared_labels:
            results[label]["against"] = compare_systems(
                metrics_by_label[label], metrics_by_label[baseline_label], score_names
            )
    notes += scorer_notes
    notes += describe_excluded_ids(find_excluded_ids(systems))

    html = render_report(dict(zip(labels, systems, strict=True)), results, browser_keys, notes)
    store.write(file_name, html.encode())
    for note in notes:
        reporter.notify(note)
    return f"{store.url}/{file_name}"


def _describe_sample(sample_size: int, total: int) -> str:
    return f"all {total:,}" if sample_size == total else f"a random {sample_size:,} of {total:,}"
