"""`pga plan`: show one text's EDUs, or summarize a chosen subset of them."""

import re
from typing import Annotated

import typer

from jobs import options
from jobs.command import run_as_script
from jobs.terminal import print_message
from pga.config.settings import GenerationSettings
from pga.core.errors import ErrorCode, PgaError

_RANGE_PATTERN = re.compile(r"(?P<first>\d{1,6})(?:-(?P<last>\d{1,6}))?")


def plan(
    input: Annotated[str, typer.Argument(help="A text file, or any input with one document.")],
    edus: Annotated[
        str | None, typer.Option(help="The indices of the EDUs to summarize, such as 0,3,5-7.")
    ] = None,
    abstractor: options.Abstractor = None,
    segmenter: options.Segmenter = None,
    llm_url: options.LlmUrl = None,
    grounding: options.Grounding = GenerationSettings.grounding,
    max_length: options.MaxLength = None,
    precision: options.Precision = "auto",
) -> None:
    """Show a text's numbered EDUs. With --edus, summarize the ones that you choose."""
    from pga.api.plan import follow_plan, segment_input

    settings = GenerationSettings(
        abstractor=abstractor or "",
        segmenter=segmenter,
        llm_url=llm_url,
        grounding=grounding,
        max_length=max_length,
        precision=precision,
    )
    if edus is not None:
        print_message(follow_plan(input, _parse_indices(edus), settings))
        return
    document = segment_input(input, settings)
    for index, edu_text in enumerate(document.edu_texts()):
        print_message(f"{index:>3}  {' '.join(edu_text.split())}")
    if document.truncated:
        print_message("The rest of the text is past the models' token limit.", to_stderr=True)


def _parse_indices(text: str) -> list[int]:
    indices: list[int] = []
    for item in text.replace(",", " ").split() or [""]:
        match = _RANGE_PATTERN.fullmatch(item)
        item_indices = _to_range(match) if match else range(0)
        if not item_indices:
            raise PgaError(
                f"`edus` is {text!r}. Give indices and ranges, such as 0,3,5-7.",
                ErrorCode.INVALID_SETTING,
            )
        indices += item_indices
    return indices


def _to_range(match: re.Match[str]) -> range:
    return range(int(match["first"]), int(match["last"] or match["first"]) + 1)


if __name__ == "__main__":
    run_as_script(plan)
