"""`pga dialog train` and `pga dialog experiment`. `jobs/dialog.py` registers them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

from jobs import options
from jobs.dialog_options import AgentHeuristic, CustomerHeuristic, DialogCorpusOptions
from jobs.option_groups import expand_option_groups
from jobs.options import data_option, make_option
from jobs.reporter import open_reporter
from jobs.terminal import print_message, print_table
from pga.config.experiment import (
    DEFAULT_SEED_COUNT,
    DEFAULT_SIZES,
    EXPERIMENT_METHODS,
    ExperimentGrid,
)
from pga.config.training_settings import DialogTrainingSettings

if TYPE_CHECKING:
    from pga.readers.dialog.corpus import DialogCorpus

_schedule_option = partial(make_option, "Schedule")
_grid_option = partial(make_option, "Points")


@dataclass
class DialogTrainingOptions:
    """The further inputs and the schedule that both commands take."""

    unlabeled: Annotated[str | None, data_option("More dialogs, for weak labels.")] = None
    validation: Annotated[
        str | None, data_option("Labelled dialogs to validate on. Default: held-out input.")
    ] = None
    model: Annotated[str, options.BASE_MODEL_OPTION] = DialogTrainingSettings.model
    weak_size: Annotated[
        int, _schedule_option("The maximum number of dialogs with weak labels.", minimum=2)
    ] = DialogTrainingSettings.weak_size
    weak_epochs: Annotated[
        int | None, _schedule_option("Passes over the weak labels. Default: 1.", minimum=1)
    ] = None
    epochs: Annotated[
        int | None,
        _schedule_option("Passes over written labels. Default: 2, at least 80 steps.", minimum=1),
    ] = None
    learning_rate: Annotated[
        float | None,
        _schedule_option("AdamW's peak rate. Default: 5e-5.", minimum=options.MIN_POSITIVE),
    ] = None
    precision: options.Precision = "auto"
    gpus: options.Gpus = None


def _parse_options(
    corpus_options: DialogCorpusOptions, training_options: DialogTrainingOptions
) -> tuple["DialogCorpus", DialogTrainingSettings]:
    unlabeled_only = not corpus_options.input and not corpus_options.dataset
    if unlabeled_only:  # A corpus needs a location.
        corpus_options = replace(corpus_options, input=training_options.unlabeled)
    settings = DialogTrainingSettings(
        unlabeled=training_options.unlabeled,
        unlabeled_only=unlabeled_only,
        validation=training_options.validation,
        model=training_options.model,
        weak_size=training_options.weak_size,
        weak_epochs=training_options.weak_epochs,
        epochs=training_options.epochs,
        learning_rate=training_options.learning_rate,
        precision=training_options.precision,
        max_gpus=training_options.gpus,
    )
    return corpus_options.to_corpus(), settings


@expand_option_groups
def train(
    output: Annotated[str, data_option("A directory or s3://... for the two models.")],
    corpus_options: DialogCorpusOptions,
    training_options: DialogTrainingOptions,
    customer_heuristic: CustomerHeuristic = None,
    agent_heuristic: AgentHeuristic = None,
    seed: options.Seed = 0,
) -> None:
    """Train each perspective's model on weak labels, then on written ones. Run it again to resume.

    Append -masked to a heuristic to hide its utterance from the model. The heuristic none skips
    the weak labels.
    """
    from pga.api.dialog_training import train_dialog_models

    corpus, settings = _parse_options(corpus_options, training_options)
    with open_reporter() as reporter:
        result = train_dialog_models(
            corpus,
            settings,
            output,
            reporter,
            customer_heuristic=customer_heuristic,
            agent_heuristic=agent_heuristic,
            seed=seed,
        )
    print_message(f"The models are in {result.output_url}")
    for perspective, rouge_scores in result.validation_rouge.items():
        scores = ", ".join(f"{name} {score:.1f}" for name, score in rouge_scores.items())
        print_message(f"The {perspective}'s model, on validation: {scores}")


@expand_option_groups
def experiment(
    output: Annotated[str, data_option("A directory or s3://... for the runs and the report.")],
    corpus_options: DialogCorpusOptions,
    training_options: DialogTrainingOptions,
    test: Annotated[
        str | None, data_option("Labelled dialogs to score. Default: the input's test split.")
    ] = None,
    sizes: Annotated[str, _grid_option("The numbers of labels to train on.")] = DEFAULT_SIZES,
    seeds: Annotated[
        int, _grid_option("Random draws of the labels for each size.", minimum=1)
    ] = DEFAULT_SEED_COUNT,
    methods: Annotated[
        str, _grid_option(f"all, or a list of {', '.join(EXPERIMENT_METHODS)}.")
    ] = "all",
) -> None:
    """Compare the methods at each number of labels. Run it again to resume, or to add points."""
    from pga.experiments.run_experiment import run_experiment

    grid = ExperimentGrid.from_strings(methods=methods, sizes=sizes, seed_count=seeds)
    corpus, settings = _parse_options(corpus_options, training_options)
    with open_reporter() as reporter:
        result = run_experiment(corpus, settings, grid, output, reporter, test=test)
    print_table(result.summary_table)
    print_message(f"\nThe learning curves and each perspective's scores are in {result.report_url}")
