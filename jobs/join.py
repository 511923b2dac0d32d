"""`pga join`: restore the licensed text of a release."""

from typing import Annotated

import typer

from jobs import options
from jobs.command import run_as_script
from jobs.release import print_release_result


def join(
    release: Annotated[str, typer.Argument(help="A release's directory, or s3://...")],
    input: Annotated[str | None, options.data_option("The corpus. Default: $PGA_DATA/nyt.")] = None,
    output: options.Output = None,
) -> None:
    """Restore the licensed text of an NYT release, from your copy of the corpus."""
    from pga.api.release import join_release

    print_release_result(join_release(release, input, output))


if __name__ == "__main__":
    run_as_script(join)
