import pytest

from pga.config.training import TrainingOverrides
from pga.config.training_presets import build_training_config
from pga.training.schedule import Schedule


def make_schedule(part="abstractor", preset=None, **overrides):
    config = build_training_config(part, preset, TrainingOverrides(**overrides))
    return Schedule.from_config(config, example_count=1000)


@pytest.mark.parametrize(
    ("part", "preset", "expected_rates"),
    [
        ("planner", "cnndm", {100: 5e-6, 200: 1e-5, 75_000: 5e-6, 150_000: 0}),
        ("abstractor", "xsum", {200: 1e-4, 75_000: 5e-5}),
        ("reranker", "cnndm", {5000: 1e-5, 10_000: 2e-5, 40_000: 1e-5}),
    ],
)
def test_presets_follow_paper_learning_rates(part, preset, expected_rates):
    schedule = make_schedule(part, preset)
    rates = {step: schedule.get_learning_rate(step) for step in expected_rates}
    assert rates == pytest.approx(expected_rates, rel=0.01, abs=1e-9)


def test_epochs_override_preset_steps():
    assert make_schedule(preset="cnndm", epochs=8).step_count == 500


def test_short_training_shortens_warmup_unless_set():
    assert make_schedule(steps=100, warmup_steps=50).get_learning_rate(51) == pytest.approx(1e-5)
    assert make_schedule("reranker", steps=500).warmup_steps == 50
    assert make_schedule("reranker", steps=500, warmup_steps=300).warmup_steps == 300
