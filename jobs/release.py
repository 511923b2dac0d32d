"""`pga release`: finished runs as a data set for others."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from jobs import options
from jobs.command import run_as_script
from jobs.terminal import print_message
from pga.config.presets import is_licensed
from pga.config.release import PairBy, ReleaseFormat, ReleaseOptions

if TYPE_CHECKING:
    from pga.api.release import ReleaseResult

_hub_option = partial(options.make_option, "hub")
_brio_option = partial(options.make_option, "brio")
_preferences_option = partial(options.make_option, "preferences")


def release(
    runs: Annotated[list[str], typer.Argument(help="Finished runs, or a joined copy.")],
    format: Annotated[ReleaseFormat, typer.Option(help="The data set's layout.")] = "hub",
    output: options.Output = None,
    min_faithfulness: Annotated[
        float | None, options.data_option("Exclude candidates that score below this, from 0 to 1.")
    ] = None,
    push: Annotated[
        str | None, _hub_option("Upload the release, as USER/NAME.", metavar="REPOSITORY")
    ] = None,
    public: Annotated[bool, _hub_option("Make the repository public.", flag="--public")] = False,
    with_text: Annotated[
        bool, _hub_option("Keep licensed text, for your own use.", flag="--with-text")
    ] = False,
    candidates: Annotated[
        int | None, _brio_option("Candidates per document. Default: the run's.", minimum=2)
    ] = None,
    pair_by: Annotated[
        PairBy | None, _preferences_option("Default: rouge if there are references.")
    ] = None,
    margin: Annotated[
        float | None,
        _preferences_option(
            "A pair's minimum score gap. Default: 0.01; 0.1 by faithfulness.", minimum=0
        ),
    ] = None,
    pairs: Annotated[
        int | None, _preferences_option("The maximum pairs per document. Default: 1.", minimum=1)
    ] = None,
    prompt: Annotated[
        str | None, _preferences_option("A prompt template that contains {document}.")
    ] = None,
) -> None:
    """Make a data set of finished runs: for the hub, for BRIO, or as preference pairs."""
    from pga.api.release import release_runs

    release_options = ReleaseOptions(
        format=format,
        output=output,
        min_faithfulness=min_faithfulness,
        push=push,
        public=public,
        with_text=with_text,
        candidates=candidates,
        pair_by=pair_by,
        margin=margin,
        pairs=pairs,
        prompt=prompt,
    )
    print_release_result(release_runs(runs, release_options))


def print_release_result(result: "ReleaseResult") -> None:
    print_message(f"The release is in {result.url}")
    for name, config in result.record["configs"].items():
        heading = "Rows" if name == "default" else f"Rows of {name}"
        row_counts = ", ".join(f"{split} {count:,}" for split, count in config["rows"].items())
        print_message(f"{heading}: {row_counts}")
        if (threshold := config["settings"].get("min_faithfulness")) is not None:
            counts = config["faithfulness"]
            print_message(
                f"Candidates left out, with faithfulness below {threshold}: "
                f"{counts['excluded_candidates']:,}"
            )
            print_message(
                f"Documents left out, with no other candidate: {counts['excluded_documents']:,}"
            )
        excluded_counts = {"which failed": config["failed"], **config.get("left_out", {})}
        for reason, count in excluded_counts.items():
            if count:
                print_message(f"Documents left out, {reason}: {count:,}")
    if is_licensed(result.record["dataset"]):
        if result.record["with_text"]:
            print_message("It holds licensed text: do not redistribute it.")
        else:
            print_message("The licensed text is left out.")
    if result.pushed_url:
        print_message(f"It is pushed to {result.pushed_url}")


if __name__ == "__main__":
    run_as_script(release)
