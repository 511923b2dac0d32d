"""Formats the results of one or more systems as tables, for the terminal and the report."""

from collections.abc import Iterator
from typing import NamedTuple

from pga.core.document import PERSPECTIVES
from pga.core.json_types import JsonObject
from pga.metrics.faithfulness import FAITHFULNESS_NAMES

_REFERENCE_TITLE = "The top-ranked summary"
_REFERENCE_FREE_TITLE = "Faithfulness (0 to 1), copying and repetition"
_REFERENCE_FREE_NAMES = {
    "faithfulness": "faithfulness",
    "candidate_faithfulness": "faithfulness of all",
    "novel_1grams": "novel 1-grams %",
    "novel_2grams": "novel 2-grams %",
    "novel_3grams": "novel 3-grams %",
    "copied_sentences": "copied sentences %",
    "repetition": "repetition %",
}
_DISPLAY_NAMES = {
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
    "rougeLsum": "ROUGE-Lsum",
    "perl_rouge1": "Perl ROUGE-1",
    "perl_rouge2": "Perl ROUGE-2",
    "perl_rougeLsum": "Perl ROUGE-Lsum",
    "bertscore": "BERTScore",
    "f1": "F1",
    "edus": "EDUs",
    "top_ranked": "top-ranked",
    **_REFERENCE_FREE_NAMES,
}
_ANALYSIS_TITLES = {
    "candidates": "The first, mean, top-ranked and best candidate",
    "plans": "Derived and explicit plans, against the reference",
    "adherence": "Adherence of the derived plan to the explicit one",
    "fusion": "Fusion: source sentences for each summary sentence",
    "oracle": "The oracle over EDUs and over sentences",
}
_MIN_PRINTED_P_VALUE = 0.001

# Maps a row's labels to its formatted cells by column name.
_CellsByLabels = dict[tuple[str, ...], dict[str, str]]


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    label_column_count: int  # the leading columns that name a row; the rest hold numbers


def build_tables(results: dict[str, JsonObject]) -> Iterator[Table]:
    """Yield the non-empty tables of `results`, which holds each system's results by name."""
    cells_by_title: dict[str, _CellsByLabels] = {
        title: {} for title in (_REFERENCE_TITLE, _REFERENCE_FREE_TITLE, *_ANALYSIS_TITLES.values())
    }
    for system_name, result in results.items():
        labels = (system_name,) if len(results) > 1 else ()
        for score_name in result.get("intervals", ()):
            title = (
                _REFERENCE_FREE_TITLE if score_name in _REFERENCE_FREE_NAMES else _REFERENCE_TITLE
            )
            row_labels = (*labels, _get_display_name(score_name))
            cells_by_title[title][row_labels] = _format_score(result, score_name)
        for key, title in _ANALYSIS_TITLES.items():
            cells_by_title[title] |= _flatten(result.get("analysis", {}).get(key, {}), labels)
    return (_build_table(title, cells) for title, cells in cells_by_title.items() if cells)


def _get_display_name(name: str) -> str:
    prefix, _, suffix = name.partition("_")
    if prefix in PERSPECTIVES:
        return f"{prefix} {_get_display_name(suffix)}"
    return _DISPLAY_NAMES.get(name, name.replace("_", " "))


def _format_score(result: JsonObject, score_name: str) -> dict[str, str]:
    low, high = result["intervals"][score_name]
    number_format = ".3f" if score_name in FAITHFULNESS_NAMES else ".2f"
    cells = {
        "score": f"{result[score_name]:{number_format}}",
        "95% interval": f"{low:{number_format}} to {high:{number_format}}",
    }
    if comparison := result.get("against", {}).get(score_name):
        low, high = comparison["interval"]
        p_value = comparison["p"]
        cells |= {
            "other": f"{comparison['score']:{number_format}}",
            "gain": f"{comparison['difference']:+{number_format}}",
            "gain interval": f"{low:+{number_format}} to {high:+{number_format}}",
            "p": f"{p_value:.3f}"
            if p_value >= _MIN_PRINTED_P_VALUE
            else f"<{_MIN_PRINTED_P_VALUE}",
        }
    return cells


def _flatten(values: JsonObject, labels: tuple[str, ...]) -> _CellsByLabels:
    """Each innermost object becomes a row, labelled by the keys that lead to it."""
    if not values:
        return {}
    if not any(isinstance(value, dict) for value in values.values()):
        return {labels: {_get_display_name(key): f"{value:.2f}" for key, value in values.items()}}
    cells: _CellsByLabels = {}
    for key, nested_values in values.items():
        cells |= _flatten(nested_values, (*labels, _get_display_name(key)))
    return cells


def _build_table(title: str, cells_by_labels: _CellsByLabels) -> Table:
    column_names = list(dict.fromkeys(name for cells in cells_by_labels.values() for name in cells))
    label_column_count = len(next(iter(cells_by_labels)))
    rows = [
        [*labels, *(cells.get(name, "") for name in column_names)]
        for labels, cells in cells_by_labels.items()
    ]
    return Table(title, [""] * label_column_count + column_names, rows, label_column_count)
