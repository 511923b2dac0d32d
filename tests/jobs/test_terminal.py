import ast
import io
import logging
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
from rich.console import Console

from jobs.cli import app
from jobs.flags import format_settings, use_option_names
from jobs.progress_bar import ProgressBar
from jobs.reporter import open_reporter
from pga import ErrorCode, PgaError
from tests.jobs.conftest import ROOT


def test_only_the_commands_options_become_flags():
    message = "`max_length` needs `method=pga`; see `pga train` and `d_model`."
    with use_option_names(["max_length", "method"]):
        formatted = format_settings(message)
    assert formatted == "--max-length needs --method pga; see `pga train` and `d_model`."


def iter_library_strings():
    """Yield each string literal of the library that is not a docstring, with its location."""
    paths = {*(ROOT / "pga").rglob("*.py"), *(ROOT / "actors").rglob("*.py")}
    # The dataset card's strings name columns, and are not messages.
    for path in sorted(paths - {ROOT / "pga/release/card.py"}):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_string = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if is_string and node not in docstrings:
                yield f"{path.relative_to(ROOT)}:{node.lineno}", node.value


def get_flags(command):
    flags = {flag for parameter in command.params for flag in parameter.opts}
    return flags.union(*map(get_flags, getattr(command, "commands", {}).values()))


def test_library_messages_name_existing_settings_and_no_flags():
    flags = get_flags(typer.main.get_command(app))
    named_count = 0
    for location, text in iter_library_strings():
        for name in re.findall(r"`([a-z][a-z0-9_]*)[`=]", text):
            named_count += 1
            assert f"--{name.replace('_', '-')}" in flags, location
        outside_commands = re.sub(r"`(pga|ray) [^`]*`?", "", text)
        assert not flags.intersection(re.findall(r"--[a-z-]+", outside_commands)), location
    assert named_count > 50


def test_log_records_and_captured_output_go_to_the_log(capfd):
    with open_reporter() as reporter:
        logging.getLogger("pga.test").info("a record")
        with reporter.capture_output(), reporter.capture_output():
            os.write(1, b"native output\n")
            reporter.notify("a \x1b notice")
        os.write(1, b"restored\n")
    assert capfd.readouterr() == ("restored\n", "a   notice\n")
    log = Path(reporter.log_path).read_text()
    assert "INFO pga.test: a record\nnative output\n" in log


def test_unexpected_exception_names_root_cause_and_log_path():
    with pytest.raises(PgaError) as raised, open_reporter() as reporter:
        raise RuntimeError("a wrapper\nwith a traceback") from KeyError("root")
    assert str(raised.value) == f"The job failed: KeyError: 'root' (see {reporter.log_path})"
    assert raised.value.code == ErrorCode.UNEXPECTED
    assert "a wrapper" in Path(reporter.log_path).read_text()


def test_redirected_progress_prints_the_start_a_new_status_and_the_end(monkeypatch):
    timestamps = iter([0, 10, 11, 12, 14])
    monkeypatch.setattr("jobs.progress_bar.time", SimpleNamespace(monotonic=timestamps.__next__))
    stream = io.StringIO()
    with ProgressBar(Console(file=stream, force_terminal=False), "Work", "rows") as progress_bar:
        for completed, status in [(0, ""), (1, ""), (3, ""), (3, "stalled"), (9, "")]:
            progress_bar.update(completed, 9, status)
    assert stream.getvalue().splitlines() == [
        "Work: 0/9 rows",
        "Work: 3/9 rows, 1.00 per second, 0:00:06 left  stalled",
        "Work: 9/9 rows, 2.00 per second, 0:00:00 left",
    ]
