"""Line plots in SVG coordinates, which the report's template draws."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pga.core.json_types import JsonObject

# In pixels.
CANVAS_WIDTH = 340
CANVAS_HEIGHT = 210
_LEFT_MARGIN = 40
_BOTTOM_MARGIN = 34
_TOP_RIGHT_MARGIN = 10

_MAX_X_TICKS = 8
_TARGET_Y_TICKS = 5

# (title, x label, and the two keys of the series under "analysis")
_ANALYSIS_PLOTS = (
    ("Salience: ROUGE-1 of the derived plan", "beam", "by_beam", "salience"),
    ("Uniqueness: distinct derived plans", "candidates so far", "by_beam", "uniqueness"),
    ("ROUGE-1 of the candidate", "beam", "by_beam", "rouge1"),
    ("Length in words", "beam", "by_beam", "words"),
    ("Top-ranked ROUGE-1 by source length", "quartile, shortest first", "quartiles", "rouge1"),
)
# (title, x label, and the score at each x tick)
_SCORE_PLOTS = (
    (
        "Faithfulness",
        "",
        {"top-ranked": "faithfulness", "all candidates": "candidate_faithfulness"},
    ),
    ("Novel n-grams, %", "n", {"1": "novel_1grams", "2": "novel_2grams", "3": "novel_3grams"}),
    (
        "Copying and repetition, %",
        "",
        {"copied sentences": "copied_sentences", "repetitive summaries": "repetition"},
    ),
)


class Point(NamedTuple):
    x: float
    y: float
    label: str


class Plot(NamedTuple):
    title: str
    x_label: str
    x_ticks: list[Point]
    y_ticks: list[Point]
    lines: dict[str, list[Point]]


def build_analysis_plots(results: dict[str, JsonObject]) -> Iterator[Plot]:
    """Yield the figures of Adams et al. (2023), with one line per system."""
    for title, x_label, group_key, value_key in _ANALYSIS_PLOTS:
        series = {}
        for system_name, result in results.items():
            if values := result.get("analysis", {}).get(group_key, {}).get(value_key):
                series[system_name] = dict(enumerate(values))
        if series:
            x_count = max(map(len, series.values()))
            yield build_plot(title, x_label, [str(index + 1) for index in range(x_count)], series)


def build_score_plots(results: dict[str, JsonObject]) -> Iterator[Plot]:
    """Yield the figures of the scores that need no reference, with one line per system."""
    for title, x_label, score_names in _SCORE_PLOTS:
        series = {
            system_name: {
                index: result[name]
                for index, name in enumerate(score_names.values())
                if name in result
            }
            for system_name, result in results.items()
        }
        if any(series.values()):
            yield build_plot(title, x_label, list(score_names), series)


def build_plot(
    title: str, x_label: str, x_tick_labels: list[str], series: dict[str, dict[int, float]]
) -> Plot:
    """Each of `series` maps an index into `x_tick_labels` to its value."""
    x_count = len(x_tick_labels)
    all_values = [value for values in series.values() for value in values.values()]
    y_ticks = _choose_ticks(min(all_values), max(all_values))

    def to_point(x_index: float, value: float, label: str) -> Point:
        x = np.interp(
            x_index, [-0.5, x_count - 0.5], [_LEFT_MARGIN, CANVAS_WIDTH - _TOP_RIGHT_MARGIN]
        )
        y = np.interp(value, y_ticks[[0, -1]], [CANVAS_HEIGHT - _BOTTOM_MARGIN, _TOP_RIGHT_MARGIN])
        return Point(round(float(x), 1), round(float(y), 1), label)

    x_tick_indices = range(0, x_count, math.ceil(x_count / _MAX_X_TICKS))
    return Plot(
        title=title,
        x_label=x_label,
        x_ticks=[to_point(index, y_ticks[0], x_tick_labels[index]) for index in x_tick_indices],
        y_ticks=[to_point(-1, tick, f"{tick:g}") for tick in y_ticks],
        lines={
            name: [
                to_point(index, value, f"{name}: {value:.2f}") for index, value in values.items()
            ]
            for name, values in series.items()
        },
    )


def _choose_ticks(minimum: float, maximum: float) -> np.ndarray:
    """Return about `_TARGET_Y_TICKS` round numbers that enclose the range."""
    min_step = max(maximum - minimum, 1) / _TARGET_Y_TICKS
    magnitude = 10 ** math.floor(math.log10(min_step))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step)
    first_index = math.floor(minimum / step)
    last_index = max(math.ceil(maximum / step), first_index + 1)
    return step * np.arange(first_index, last_index + 1)
