import json
from pathlib import Path

import pytest

from pga import PgaError
from pga.config.training import TrainingOverrides
from pga.config.training_presets import build_training_config
from pga.config.training_settings import TrainingSettings
from pga.core.errors import ErrorCode
from pga.training.schedule import Schedule

# The values that version 1 of the training recipes stores. Resuming compares them.
STORED_CONFIGS = [
    json.loads(line)
    for line in Path(__file__).with_name("stored_configs.jsonl").read_text().splitlines()
]


@pytest.mark.parametrize(
    "case", STORED_CONFIGS, ids=lambda case: f"{case['part']}-{case['preset']}"
)
def test_config_serializes_to_stored_keys_and_values(case):
    overrides = TrainingOverrides(**case["overrides"])
    config = build_training_config(case["part"], case["preset"], overrides)
    # Compared as text, so that the key order and 1 versus 1.0 count.
    assert json.dumps({"model": config.model, **config.to_json()}) == json.dumps(case["expected"])


def test_schedule_serializes_to_stored_keys_and_values():
    schedule = Schedule.from_config(build_training_config("abstractor"), example_count=1000)
    expected = {
        "steps": 313,
        "batch_size": 16,
        "slice_size": 2,
        "sorted_batches": 50,
        "learning_rate": 1e-5,
        "warm_up_steps": 31.3,
        "decay": "linear",
        "weight_decay": 5e-5,
        "clipping": 0.1,
        "validate_every": 27,
    }
    assert json.dumps(schedule.to_json()) == json.dumps(expected)


def test_config_rejects_both_steps_and_epochs():
    with pytest.raises(PgaError, match="`steps` or `epochs`") as raised:
        build_training_config("planner", overrides=TrainingOverrides(steps=1, epochs=1))
    assert raised.value.code == ErrorCode.INVALID_SETTING


def test_dataset_implies_preset_for_fine_tuning_only():
    assert TrainingSettings(part="planner").build_config("xsum").source_limit == 512
    assert TrainingSettings(part="planner", frozen=True).build_config("xsum").steps is None
    assert (
        TrainingSettings(part="planner", preset="cnndm").build_config("xsum").source_limit == 1024
    )
