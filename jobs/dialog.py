"""`pga dialog`: a summary of a support dialog from each perspective."""

from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jobs import options
from jobs.command import make_app
from jobs.dialog_options import AgentHeuristic, CustomerHeuristic, DialogCorpusOptions
from jobs.dialog_train import experiment, train
from jobs.job_results import print_job_result
from jobs.option_groups import expand_option_groups
from jobs.reporter import open_reporter
from pga.config.settings import DialogMethod, DialogSettings
from pga.core.errors import ErrorCode, PgaError

if TYPE_CHECKING:
    from pga.readers.dialog.corpus import DialogCorpus


@expand_option_groups
def generate(
    corpus_options: DialogCorpusOptions,
    job_options: options.JobOptions,
    split: options.Split = None,
    limit: options.Limit = None,
    model: Annotated[
        str | None, options.model_option("The output of pga dialog train. Default: heuristics.")
    ] = None,
    method: Annotated[
        DialogMethod, options.decoding_option("pga ranks planned candidates; top-beam is faster.")
    ] = DialogSettings.method,
    candidates: Annotated[
        int, options.decoding_option("With --method pga, the maximum per perspective.")
    ] = DialogSettings.candidates,
    prefix: Annotated[
        bool, options.decoding_option("Name the speaker where a summary does not.")
    ] = DialogSettings.prefix,
    customer_heuristic: CustomerHeuristic = None,
    agent_heuristic: AgentHeuristic = None,
    seed: options.Seed = 0,
) -> None:
    """Write each dialog's customer, agent and full summary. Run it again to resume."""
    settings = DialogSettings(
        model=model,
        method=method,
        candidates=candidates,
        customer_heuristic=customer_heuristic,
        agent_heuristic=agent_heuristic,
        prefix=prefix,
        precision=job_options.precision,
        seed=seed,
    )
    _generate_and_print(corpus_options.to_corpus(split, limit), settings, job_options)


def generate_tweetsumm(context: typer.Context, job_options: options.JobOptions) -> None:
    """Run `pga generate --dataset tweetsumm`, whose --abstractor is a dialog model."""
    remaining = _get_explicit_options(context)

    def pop_fields(dataclass_type: type) -> dict[str, Any]:
        names = [field.name for field in fields(dataclass_type)]
        return {name: remaining.pop(name) for name in names if name in remaining}

    pop_fields(options.JobOptions)
    corpus = DialogCorpusOptions(**pop_fields(DialogCorpusOptions)).to_corpus(
        split=remaining.pop("split", None), limit=remaining.pop("limit", None)
    )
    settings = DialogSettings(
        model=remaining.pop("abstractor", None),
        precision=job_options.precision,
        **pop_fields(DialogSettings),
    )
    if remaining:
        raise PgaError(f"`{min(remaining)}` does not apply to dialogs.", ErrorCode.INVALID_SETTING)
    _generate_and_print(corpus, settings, job_options)


def _get_explicit_options(context: typer.Context) -> dict[str, Any]:
    """Return the options that the user set, by parameter name."""
    explicit_options = {}
    for name, value in context.params.items():
        source = context.get_parameter_source(name)
        if source and source.name != "DEFAULT":
            explicit_options[name] = value
    return explicit_options


def _generate_and_print(
    corpus: "DialogCorpus", settings: DialogSettings, job_options: options.JobOptions
) -> None:
    from pga.api.generate import generate_dialog_run

    with open_reporter() as reporter:
        result = generate_dialog_run(corpus, settings, job_options.to_run_options(), reporter)
    print_job_result(result, reporter.log_path, show_first_summary=True)


app = make_app(
    generate,
    train,
    experiment,
    help_text="Summarize support dialogs from the customer's and the agent's perspectives.",
)

if __name__ == "__main__":
    app()
