"""How long-running library calls report progress to their caller."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)

# Called with (completed, total, status). `status` is a short text, and is usually empty.
ProgressCallback = Callable[[float, int, str], None]


def ignore_progress(completed: float, total: int, status: str) -> None:
    """The `ProgressCallback` of a caller that shows no progress."""


class Reporter:
    """Receives messages and progress. This base class logs; the command line prints."""

    # The file that receives log records and captured output, if there is one.
    log_path: str | None = None

    def notify(self, message: str) -> None:
        """Report something that the user should know before the call returns."""
        logger.info("%s", message)

    @contextmanager
    def track_progress(self, title: str, unit: str) -> Iterator[ProgressCallback]:
        """Yield the callback for one phase of work, which counts in `unit`s."""
        logger.info("%s started", title)
        yield ignore_progress

    @contextmanager
    def capture_output(self) -> Iterator[None]:
        """Wrap code, such as a Ray connection, that prints to the process's standard streams."""
        yield
