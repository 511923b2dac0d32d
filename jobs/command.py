"""What every command shares: errors without a traceback, and a clean stop on a signal."""

import signal
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperCommand

from jobs.flags import use_option_names
from jobs.terminal import print_message, print_notice
from pga.core.errors import PgaError

_ERROR_EXIT_CODE = 1
_INTERRUPT_EXIT_CODE = 128 + signal.SIGINT

CommandFunction = Callable[..., None]


class Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        # `ray job stop` and schedulers send SIGTERM. Raising KeyboardInterrupt for it lets the
        # context managers delete temporary files.
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        with use_option_names(self._get_option_names()):
            try:
                return super().invoke(ctx)
            except PgaError as error:
                print_notice(f"Error: {error}", to_stderr=True)
                raise typer.Exit(_ERROR_EXIT_CODE) from None
            except KeyboardInterrupt:
                print_message(
                    "Stopped. Finished work is saved; rerun the command to resume.", to_stderr=True
                )
                raise typer.Exit(_INTERRUPT_EXIT_CODE) from None
            finally:
                signal.signal(signal.SIGTERM, previous_handler)

    def _get_option_names(self) -> list[str]:
        flags = [flag for parameter in self.params for flag in parameter.opts]
        return [flag[2:].replace("-", "_") for flag in flags if flag.startswith("--")]


def make_app(*commands: CommandFunction, help_text: str | None = None) -> typer.Typer:
    app = typer.Typer(
        help=help_text, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    for command in commands:
        app.command(cls=Command)(command)
    return app


def run_as_script(command: CommandFunction) -> None:
    """The entry point of `python jobs/NAME.py`."""
    make_app(command)()
