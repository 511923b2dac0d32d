"""The command line's `Reporter`: notices and progress on the terminal, and the rest in a log."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

from jobs.flags import format_settings
from jobs.terminal import print_notice, remove_control_characters
from pga.core.errors import ErrorCode, PgaError, log_and_describe_exception
from pga.core.progress import ProgressCallback, Reporter

if TYPE_CHECKING:
    from rich.console import Console

logger = logging.getLogger(__name__)

_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2
_LOGGER_NAMES = ("pga", "actors", "jobs")
_LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"


class TerminalReporter(Reporter):
    def __init__(self, log_file: IO[str], notices_to_stderr: bool) -> None:
        self.log_path = log_file.name
        self._log_file = log_file
        self._notices_to_stderr = notices_to_stderr
        # Writes to the real stderr while the standard streams are redirected; otherwise None.
        self._console: Console | None = None

    def notify(self, message: str) -> None:
        if self._console is None:
            print_notice(message, to_stderr=self._notices_to_stderr)
        else:
            text = remove_control_characters(format_settings(message))
            self._console.print(text, soft_wrap=True, highlight=False)

    @contextmanager
    def track_progress(self, title: str, unit: str) -> Iterator[ProgressCallback]:
        from jobs.progress_bar import ProgressBar

        with self.capture_output():
            assert self._console is not None
            with ProgressBar(self._console, title, unit) as progress_bar:
                yield progress_bar.update

    @contextmanager
    def capture_output(self) -> Iterator[None]:
        """Redirect the file descriptors, because Ray's native processes bypass `logging`."""
        from rich.console import Console

        if self._console is not None:
            yield
            return
        descriptors = (_STDOUT_DESCRIPTOR, _STDERR_DESCRIPTOR)
        originals = {descriptor: os.dup(descriptor) for descriptor in descriptors}
        _redirect_descriptors(dict.fromkeys(descriptors, self._log_file.fileno()))
        stderr = os.fdopen(originals[_STDERR_DESCRIPTOR], "w", closefd=False)
        self._console = Console(file=stderr, markup=False)
        try:
            yield
        finally:
            self._console = None
            _redirect_descriptors(originals)
            for original in originals.values():
                os.close(original)


def _redirect_descriptors(targets: Mapping[int, int]) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    for descriptor, target in targets.items():
        os.dup2(target, descriptor)


@contextmanager
def open_reporter(*, notices_to_stderr: bool = False) -> Iterator[TerminalReporter]:
    """Within the block, log to a new file, and turn an unexpected exception into a `PgaError`."""
    with (
        tempfile.NamedTemporaryFile(
            "a", errors="backslashreplace", prefix="pga-", suffix=".log", delete=False
        ) as log_file,
        _log_to_stream(log_file),
    ):
        try:
            yield TerminalReporter(log_file, notices_to_stderr)
        except PgaError:
            raise
        except Exception as error:
            logger.exception("The command failed")
            cause = log_and_describe_exception(_find_root_cause(error))
            raise PgaError(
                f"The job failed: {cause} (see {log_file.name})", ErrorCode.UNEXPECTED
            ) from error


def _find_root_cause(error: BaseException) -> BaseException:
    while error.__cause__ is not None:
        error = error.__cause__
    return error


@contextmanager
def _log_to_stream(stream: IO[str]) -> Iterator[None]:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(logging.Formatter(_LOG_FORMAT))
    loggers = [logging.getLogger(name) for name in _LOGGER_NAMES]
    for package_logger in loggers:
        package_logger.addHandler(handler)
        package_logger.setLevel(logging.INFO)
        # A library may have given the root logger a handler that prints to the terminal.
        package_logger.propagate = False
    try:
        yield
    finally:
        for package_logger in loggers:
            package_logger.removeHandler(handler)
            package_logger.setLevel(logging.NOTSET)
            package_logger.propagate = True
