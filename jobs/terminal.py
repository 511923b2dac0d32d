"""Printing to the terminal."""

import re
from typing import TYPE_CHECKING

import typer

from jobs.flags import format_settings

if TYPE_CHECKING:
    from pga.evaluation.tables import Table

# All control characters except tab and newline.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def remove_control_characters(text: str) -> str:
    """Input text must not be able to send escape sequences to the terminal."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def print_message(text: str, *, to_stderr: bool = False) -> None:
    typer.echo(remove_control_characters(text), err=to_stderr)


def print_notice(text: str, *, to_stderr: bool = False) -> None:
    """Print a library message, with its setting names written as flags."""
    print_message(format_settings(text), to_stderr=to_stderr)


def print_table(table: "Table") -> None:
    import rich.box
    import rich.console
    import rich.table

    print_message(f"\n{table.title}")
    rich_table = rich.table.Table(
        *table.header, box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1)
    )
    for column in rich_table.columns[table.label_column_count :]:
        column.justify = "right"
    for row in table.rows:
        rich_table.add_row(*row)
    rich.console.Console().print(rich_table)
