"""Progress as a live bar on a terminal, or as periodic lines where output is redirected."""

import math
import time
from datetime import timedelta
from typing import NamedTuple, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

_LINE_INTERVAL_SECONDS = 15
# Progress is a sum of fractions, which can fall just short of a whole number.
_ROUNDING_TOLERANCE = 1e-6


class _Measurement(NamedTuple):
    timestamp: float
    completed: float


class ProgressBar:
    def __init__(self, console: Console, title: str, unit: str) -> None:
        self._console = console
        self._title = title
        self._unit = unit
        self._progress = Progress(
            SpinnerColumn(),
            title,
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            disable=not console.is_terminal,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task_id = self._progress.add_task("starting", total=None)
        # The rate is measured from the first advance, which excludes start-up time.
        self._first_advance: _Measurement | None = None
        self._latest: _Measurement | None = None
        self._latest_status = ""
        self._last_line_time = -math.inf

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._progress.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._console.is_terminal:
            self._progress.stop()

    def update(self, completed: float, total: int, status: str) -> None:
        """A `ProgressCallback`."""
        now = time.monotonic()
        if self._latest is None:
            self._latest = _Measurement(now, completed)
        elif completed != self._latest.completed:
            self._latest = _Measurement(now, completed)
            self._first_advance = self._first_advance or self._latest
        elif status == self._latest_status:
            return

        description = f"{self._format_counts(completed, total, now)}  {status}"
        self._progress.update(
            self._task_id, completed=completed, total=total, description=description
        )
        # A status that has just appeared, such as a stall, is printed regardless of the interval.
        status_appeared = bool(status) and not self._latest_status
        self._latest_status = status
        line_is_due = now - self._last_line_time > _LINE_INTERVAL_SECONDS
        if not self._console.is_terminal and (completed == total or status_appeared or line_is_due):
            self._console.print(f"{self._title}: {description}".rstrip(), soft_wrap=True)
            self._last_line_time = now

    def _format_counts(self, completed: float, total: int, now: float) -> str:
        counts = f"{int(completed + _ROUNDING_TOLERANCE):,}/{total:,} {self._unit}"
        start = self._first_advance
        if start is None or completed <= start.completed or now == start.timestamp:
            return counts
        rate = (completed - start.completed) / (now - start.timestamp)
        time_left = timedelta(seconds=round((total - completed) / rate))
        return f"{counts}, {rate:.2f} per second, {time_left} left"
