"""`pga train`: train any of the models that `pga generate` uses."""

from functools import partial
from typing import Annotated

import typer

from jobs import options
from jobs.command import run_as_script
from jobs.option_groups import expand_option_groups
from jobs.options import MIN_POSITIVE, data_option, make_option
from jobs.reporter import open_reporter
from jobs.terminal import print_message
from pga.config.training import LearningRateDecay, Part, PresetName, RankBy, TrainingOverrides
from pga.config.training_settings import TrainingSettings

_schedule_option = partial(make_option, "Schedule")
_loss_option = partial(make_option, "Loss")
_saved_option = partial(make_option, "Saved with the model")
_worker_option = partial(make_option, "Workers", show_default=False)


@expand_option_groups
def train(
    part: Annotated[Part, typer.Argument(help="The model to train.")],
    output: Annotated[str, data_option("A directory or s3://... for the model.")],
    corpus_options: options.CorpusOptions,
    validation: Annotated[
        str | None,
        data_option("The rows that select the best weights. Default: a random 5% of the input."),
    ] = None,
    validation_split: Annotated[
        str | None, data_option("The split of --validation to read. Default: validation.")
    ] = None,
    validation_size: Annotated[
        int | None, data_option("The maximum number of validation rows. Default: 1,000.", minimum=1)
    ] = None,
    model: Annotated[str | None, options.BASE_MODEL_OPTION] = None,
    segmenter: options.Segmenter = None,
    frozen: Annotated[
        bool, typer.Option("--frozen", help="Train a small planner head on a frozen encoder.")
    ] = False,
    preset: Annotated[
        PresetName | None, _schedule_option("The paper's values for a data set.")
    ] = None,
    steps: Annotated[
        int | None, _schedule_option("Optimizer steps. Default: from --epochs.", minimum=1)
    ] = None,
    epochs: Annotated[int | None, _schedule_option("Passes over the input.", minimum=1)] = None,
    batch_size: Annotated[
        int | None, _schedule_option("Documents per step, over all workers.", minimum=1)
    ] = None,
    learning_rate: Annotated[
        float | None, _schedule_option("AdamW's peak learning rate.", minimum=MIN_POSITIVE)
    ] = None,
    warm_up_steps: Annotated[
        int | None, _schedule_option("Steps until the peak learning rate.", minimum=0)
    ] = None,
    decay: Annotated[
        LearningRateDecay | None, _schedule_option("The learning rate's decay after warm-up.")
    ] = None,
    weight_decay: Annotated[
        float | None, _schedule_option("AdamW's weight decay.", minimum=0)
    ] = None,
    clipping: Annotated[
        float | None, _schedule_option("The maximum gradient norm; 0 disables clipping.", minimum=0)
    ] = None,
    validate_every: Annotated[
        int | None, _schedule_option("Steps between validations.", minimum=1)
    ] = None,
    label_smoothing: Annotated[
        float | None, _loss_option("Applies to every likelihood term.", minimum=0, maximum=1)
    ] = None,
    plan_weight: Annotated[
        float | None,
        _loss_option("Abstractor: the oracle plan's term (lambda).", minimum=MIN_POSITIVE),
    ] = None,
    unlikelihood_weight: Annotated[
        float | None,
        _loss_option("Abstractor: the random plan's term. Default: --plan-weight.", minimum=0),
    ] = None,
    plain_weight: Annotated[
        float | None, _loss_option("Abstractor: the term without a plan (beta).", minimum=0)
    ] = None,
    ranking_weight: Annotated[
        float | None, _loss_option("Re-ranker: the ranking term.", minimum=MIN_POSITIVE)
    ] = None,
    likelihood_weight: Annotated[
        float | None, _loss_option("Re-ranker: the reference's term; 0.1 is BRIO-Mul.", minimum=0)
    ] = None,
    margin: Annotated[
        float | None, _loss_option("Re-ranker: the margin per rank of difference.", minimum=0)
    ] = None,
    score_scale: Annotated[
        float | None, _loss_option("Re-ranker: multiplies the scores.", minimum=MIN_POSITIVE)
    ] = None,
    rank_by: Annotated[
        RankBy | None, _loss_option("Re-ranker: the mean of ROUGE that orders the candidates.")
    ] = None,
    source_limit: Annotated[
        int | None,
        _saved_option("Maximum source tokens, with markers.", minimum=options.MIN_SOURCE_LIMIT),
    ] = None,
    beams: Annotated[
        int | None, _saved_option("The beam width for summaries.", minimum=1, maximum=64)
    ] = None,
    min_length: Annotated[
        int | None, _saved_option("In tokens. Default: from the references.", minimum=0)
    ] = None,
    max_length: Annotated[
        int | None, _saved_option("In tokens. Default: from the references.", minimum=4)
    ] = None,
    length_penalty: Annotated[
        float | None, _saved_option("For the part's plans, summaries or scores.", minimum=0)
    ] = None,
    null_plan: Annotated[
        bool | None, _saved_option("Abstractor: leave each document's last plan empty.")
    ] = None,
    workers: Annotated[
        int | None, _worker_option("Default: one per GPU, or 1 without GPUs.", minimum=1)
    ] = None,
    slice_size: Annotated[
        int | None, _worker_option("The micro-batch size: documents per forward pass.", minimum=1)
    ] = None,
    zero_stage: Annotated[
        int, _worker_option("DeepSpeed's ZeRO stage. Default: 1.", minimum=1, maximum=3)
    ] = 1,
    activation_checkpointing: Annotated[
        bool, _worker_option("Recompute activations, to use less memory.")
    ] = False,
    precision: options.Precision = "auto",
    gpus: options.Gpus = None,
    seed: options.Seed = 0,
) -> None:
    """Train a model for pga generate. Run it again to resume."""
    overrides = TrainingOverrides(
        model=model,
        steps=steps,
        epochs=epochs,
        batch_size=batch_size,
        micro_batch_size=slice_size,
        learning_rate=learning_rate,
        decay=decay,
        warmup_steps=warm_up_steps,
        weight_decay=weight_decay,
        max_grad_norm=clipping,
        validation_interval=validate_every,
        validation_size=validation_size,
        label_smoothing=label_smoothing,
        plan_weight=plan_weight,
        unlikelihood_weight=unlikelihood_weight,
        plain_weight=plain_weight,
        ranking_weight=ranking_weight,
        likelihood_weight=likelihood_weight,
        margin=margin,
        score_scale=score_scale,
        rank_by=rank_by,
        source_limit=source_limit,
        beams=beams,
        min_length=min_length,
        max_length=max_length,
        length_penalty=length_penalty,
        null_plan=null_plan,
    )
    settings = TrainingSettings(
        part=part,
        frozen=frozen,
        preset=preset,
        overrides=overrides,
        validation=validation,
        validation_split=validation_split,
        segmenter=segmenter,
        precision=precision,
        seed=seed,
        worker_count=workers,
        max_gpus=gpus,
        zero_stage=zero_stage,
        activation_checkpointing=activation_checkpointing,
    )

    from pga.api.train import train_model

    with open_reporter() as reporter:
        result = train_model(corpus_options.to_corpus(), settings, output, reporter)
    scores = ", ".join(f"{name} {score:.3f}" for name, score in result.validation_scores.items())
    print_message(f"The {part} is in {result.output_url}")
    print_message(f"Best at step {result.best_step:,} of {result.step_count:,}: {scores}")


if __name__ == "__main__":
    run_as_script(train)
