"""Formats an experiment's results as tables, learning curves and an HTML report."""

from collections import defaultdict

from pga.core.document import PERSPECTIVES
from pga.evaluation.html import render_page
from pga.evaluation.plots import Plot, build_plot
from pga.evaluation.tables import Table
from pga.experiments.point import get_method
from pga.experiments.results import FULL_SUMMARY, MethodResult, ScoreStatistics
from pga.runs.run import Run

REPORT_NAME = "report.html"
_RESULTS_NAME = "results.json"

_ROUGE_TITLES = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L"}
_SUMMARY_TITLES = {
    FULL_SUMMARY: "The full summary",
    **{perspective: f"The {perspective}'s side" for perspective in PERSPECTIVES},
}
_NOTES = [
    "A score is the mean over each test dialog's references, with stemming.",
    "After it come the standard deviation over seeds, and the 95% interval over dialogs.",
]

# For each method, its value at each index of the x axis.
_Series = defaultdict[str, dict[int, float]]


def write_report(output: Run, results: list[MethodResult]) -> None:
    # Each method is plotted once: with the prefix, except for "plain", which has no such run.
    plotted_results = [
        result for result in results if result.is_prefixed or result.method_name == "plain"
    ]
    html = render_page(
        "figures.html",
        names=list(dict.fromkeys(result.method_name for result in plotted_results)),
        notes=_NOTES,
        plots=_build_plots(plotted_results),
        tables=build_tables(results, with_intervals=True),
    )
    output.store.write_json(_RESULTS_NAME, [result.to_json() for result in results])
    output.store.write(REPORT_NAME, html.encode())


def build_tables(results: list[MethodResult], *, with_intervals: bool) -> list[Table]:
    """Return a table for the full summary and for each perspective that has scores."""
    header = ["method", "labels", "seeds", *_ROUGE_TITLES.values(), "prefixed"]
    tables = []
    for summary_name, title in _SUMMARY_TITLES.items():
        rows = [
            _format_row(result, summary_name, with_intervals)
            for result in results
            if summary_name in result.scores
        ]
        if rows:
            tables.append(Table(title, header, rows, label_column_count=2))
    return tables


def _format_row(result: MethodResult, summary_name: str, with_intervals: bool) -> list[str]:
    scores = result.scores[summary_name]
    return [
        result.method_name,
        str(result.label_count),
        str(result.seed_count),
        *(_format_score(scores.rouge[name], with_intervals) for name in _ROUGE_TITLES),
        f"{scores.prefixed_fraction:.0%}" if result.is_prefixed else "",
    ]


def _format_score(statistics: ScoreStatistics, with_interval: bool) -> str:
    text = f"{statistics.mean:.1f}"
    if statistics.std is not None:
        text += f" ±{statistics.std:.1f}"
    if with_interval:
        low, high = statistics.interval
        text += f" ({low:.1f} to {high:.1f})"
    return text


def _build_plots(results: list[MethodResult]) -> list[Plot]:
    label_counts = sorted({result.label_count for result in results})
    series_by_title = {
        f"{summary_title}: {rouge_title}": _build_rouge_series(
            results, label_counts, summary_name, rouge_name
        )
        for summary_name, summary_title in _SUMMARY_TITLES.items()
        for rouge_name, rouge_title in _ROUGE_TITLES.items()
    }
    series_by_title["Needed the prefix, in %"] = _build_prefix_series(results, label_counts)
    x_tick_labels = [str(label_count) for label_count in label_counts]
    return [
        build_plot(title, "labels", x_tick_labels, series)
        for title, series in series_by_title.items()
        if series
    ]


def _build_rouge_series(
    results: list[MethodResult], label_counts: list[int], summary_name: str, rouge_name: str
) -> _Series:
    series = _Series(dict)
    for result in results:
        if summary_name not in result.scores:
            continue
        mean = result.scores[summary_name].rouge[rouge_name].mean
        if get_method(result.method_name).is_trained:
            series[result.method_name][label_counts.index(result.label_count)] = mean
        else:  # A heuristic uses no labels, so its line is horizontal.
            series[result.method_name] = dict.fromkeys(range(len(label_counts)), mean)
    return series


def _build_prefix_series(results: list[MethodResult], label_counts: list[int]) -> _Series:
    series = _Series(dict)
    for result in results:
        if result.is_prefixed and FULL_SUMMARY in result.scores:
            percentage = 100 * result.scores[FULL_SUMMARY].prefixed_fraction
            series[result.method_name][label_counts.index(result.label_count)] = percentage
    return series
