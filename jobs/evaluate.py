"""`pga evaluate`: the scores of a run or of a file of predictions."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from jobs import options
from jobs.command import run_as_script
from jobs.reporter import open_reporter
from jobs.terminal import print_message, print_table

if TYPE_CHECKING:
    from pga.api.evaluate import EvaluationResult


def evaluate(
    run: Annotated[str | None, typer.Argument(help="A run's directory, or s3://...")] = None,
    against: Annotated[
        str | None, options.data_option("A second run, or file of predictions, for a paired test.")
    ] = None,
    predictions: Annotated[str | None, options.data_option("One summary per line.")] = None,
    references: Annotated[str | None, options.data_option("One reference per line.")] = None,
    sources: Annotated[str | None, options.data_option("One source text per line.")] = None,
    split: options.Split = None,
    perl: options.Perl = False,
    bertscore: options.BertScore = False,
    as_json: options.AsJson = False,
    gpus: options.Gpus = None,
) -> None:
    """Score summaries against their references and sources, and analyse a run's candidates."""
    from pga.api.evaluate import evaluate_summaries

    with open_reporter(notices_to_stderr=True) as reporter:
        result = evaluate_summaries(
            run=run,
            predictions=predictions,
            references=references,
            sources=sources,
            against=against,
            split=split,
            perl=perl,
            bertscore=bertscore,
            max_gpus=gpus,
            reporter=reporter,
        )
    if as_json:
        print(json.dumps(result.values))
    else:
        _print_result(result)


def _print_result(result: "EvaluationResult") -> None:
    from pga.evaluation.tables import build_tables

    values = result.values
    print_message(
        f"{result.system_name}: {values['rows']:,} rows, {values['words']:.1f} words per summary"
    )
    if "against" in values:
        print_message(f"Gains are over {values['against']['name']}, on the same rows.")
    for table in build_tables({result.system_name: values}):
        print_table(table)
    print_message("")
    for score_name, signature in values["signatures"].items():
        print_message(f"{score_name}: {signature}")


if __name__ == "__main__":
    run_as_script(evaluate)
