"""Every option of the training commands reaches the library. No model is loaded."""

from dataclasses import fields
from inspect import signature

import pytest

from jobs import dialog_train, train
from jobs.dialog_options import DialogCorpusOptions
from jobs.options import CorpusOptions
from pga import PgaError
from pga.config.experiment import ExperimentGrid
from pga.config.training import TrainingOverrides
from pga.config.training_settings import DialogTrainingSettings, TrainingSettings
from pga.core.errors import ErrorCode
from tests.jobs.conftest import to_flags

# For each option: the field that it sets, and a value that no other option has.
OVERRIDE_OPTIONS = {
    "model": ("model", "base"),
    "steps": ("steps", 101),
    "epochs": ("epochs", 102),
    "batch_size": ("batch_size", 103),
    "slice_size": ("micro_batch_size", 104),
    "learning_rate": ("learning_rate", 0.11),
    "decay": ("decay", "inverse-sqrt"),
    "warm_up_steps": ("warmup_steps", 105),
    "weight_decay": ("weight_decay", 0.12),
    "clipping": ("max_grad_norm", 0.13),
    "validate_every": ("validation_interval", 106),
    "validation_size": ("validation_size", 107),
    "label_smoothing": ("label_smoothing", 0.14),
    "plan_weight": ("plan_weight", 0.15),
    "unlikelihood_weight": ("unlikelihood_weight", 0.16),
    "plain_weight": ("plain_weight", 0.17),
    "ranking_weight": ("ranking_weight", 0.18),
    "likelihood_weight": ("likelihood_weight", 0.19),
    "margin": ("margin", 0.21),
    "score_scale": ("score_scale", 0.22),
    "rank_by": ("rank_by", "harmonic"),
    "source_limit": ("source_limit", 108),
    "beams": ("beams", 9),
    "min_length": ("min_length", 109),
    "max_length": ("max_length", 110),
    "length_penalty": ("length_penalty", 0.23),
    "null_plan": ("null_plan", True),
}
SETTINGS_OPTIONS = {
    "frozen": ("frozen", True),
    "preset": ("preset", "xsum"),
    "validation": ("validation", "validation.jsonl"),
    "validation_split": ("validation_split", "dev"),
    "segmenter": ("segmenter", "models/segmenter"),
    "precision": ("precision", "bf16"),
    "seed": ("seed", 7),
    "workers": ("worker_count", 4),
    "gpus": ("max_gpus", 5),
    "zero_stage": ("zero_stage", 2),
    "activation_checkpointing": ("activation_checkpointing", True),
}
DIALOG_OPTIONS = {
    "unlabeled": ("unlabeled", "unlabeled.csv"),
    "validation": ("validation", "validation.csv"),
    "model": ("model", "base"),
    "weak_size": ("weak_size", 101),
    "weak_epochs": ("weak_epochs", 102),
    "epochs": ("epochs", 103),
    "learning_rate": ("learning_rate", 0.11),
    "precision": ("precision", "bf16"),
    "gpus": ("max_gpus", 5),
}


def get_field_names(dataclass_type):
    return {field.name for field in fields(dataclass_type)}


def build_flags(options):
    flags = []
    for name, (_, value) in options.items():
        flags += [f"--{name.replace('_', '-')}"] if value is True else to_flags({name: value})
    return flags


@pytest.fixture
def capture_call(run_cli, monkeypatch):
    """Runs a command, and returns the arguments with which it calls `function_path`."""

    def run_and_capture(function_path, *arguments, **options):
        calls = []

        def record_call(*args, **kwargs):
            calls.append((args, kwargs))
            raise PgaError("Recorded.", ErrorCode.UNEXPECTED)

        monkeypatch.setattr(function_path, record_call)
        result = run_cli(*arguments, input="input.csv", output="output", **options)
        assert len(calls) == 1, result.output
        return calls[0]

    return run_and_capture


def test_option_tables_cover_every_option_and_override():
    train_options = set(signature(train.train).parameters) - get_field_names(CorpusOptions)
    assert train_options == {"part", "output", *OVERRIDE_OPTIONS, *SETTINGS_OPTIONS}
    assert {name for name, _ in OVERRIDE_OPTIONS.values()} == get_field_names(TrainingOverrides)

    shared_options = {"output", *DIALOG_OPTIONS, *get_field_names(DialogCorpusOptions)}
    dialog_train_options = set(signature(dialog_train.train).parameters) - shared_options
    assert dialog_train_options == {"customer_heuristic", "agent_heuristic", "seed"}
    experiment_options = set(signature(dialog_train.experiment).parameters) - shared_options
    assert experiment_options == {"test", "sizes", "seeds", "methods"}


# These two flags exclude each other.
@pytest.mark.parametrize("omitted_option", ["frozen", "activation_checkpointing"])
def test_train_options_are_passed_to_settings(capture_call, omitted_option):
    settings_options = dict(SETTINGS_OPTIONS)
    del settings_options[omitted_option]
    flags = build_flags(OVERRIDE_OPTIONS | settings_options)
    (corpus, settings, output, _), _ = capture_call(
        "pga.api.train.train_model", "train", "planner", *flags
    )
    assert (corpus.input, output) == ("input.csv", "output")
    assert settings == TrainingSettings(
        part="planner",
        overrides=TrainingOverrides(**dict(OVERRIDE_OPTIONS.values())),
        **dict(settings_options.values()),
    )


def test_dialog_train_options_are_passed_to_settings(capture_call):
    options = {"customer_heuristic": "long", "agent_heuristic": "none", "seed": 7}
    (corpus, settings, output, _), keywords = capture_call(
        "pga.api.dialog_training.train_dialog_models",
        "dialog",
        "train",
        *build_flags(DIALOG_OPTIONS),
        **options,
    )
    assert (corpus.input, output, keywords) == ("input.csv", "output", options)
    assert settings == DialogTrainingSettings(**dict(DIALOG_OPTIONS.values()))


def test_experiment_options_are_passed_to_grid(capture_call):
    (_, settings, grid, _, _), keywords = capture_call(
        "pga.experiments.run_experiment.run_experiment",
        "dialog",
        "experiment",
        *build_flags(DIALOG_OPTIONS),
        test="test.csv",
        sizes="0, 8,all",
        seeds=3,
        methods="plain,lead-long",
    )
    assert settings == DialogTrainingSettings(**dict(DIALOG_OPTIONS.values()))
    assert grid == ExperimentGrid(["plain", "lead-long"], label_counts=[0, 8, None], seed_count=3)
    assert keywords == {"test": "test.csv"}
