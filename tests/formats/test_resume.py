"""Interrupted jobs of 0.1.0 resume. These commands run on Ray."""

import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from tests.formats.stored import (
    COMMANDS,
    CURRENT_RUNS,
    FIXTURE_DIRECTORY,
    SEGMENTER_CACHE,
    approximate_floats,
    assert_same_run,
    assert_same_schemas,
    read_bookkeeping,
    read_files,
    read_json,
    read_settings,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]


@pytest.mark.parametrize("run", CURRENT_RUNS)
def test_a_run_of_a_current_recipe_version_resumes(run_command, run):
    for name in ("data", "receipts"):
        shutil.rmtree(Path(run, name))
    for name in ("manifest.json", "failures.jsonl"):
        Path(run, name).unlink()
    run_command(COMMANDS[run])
    assert read_files(run)["settings.json"] == read_files(FIXTURE_DIRECTORY / run)["settings.json"]
    assert_same_run(run, FIXTURE_DIRECTORY / run)


def test_an_unfinished_training_resumes_from_its_checkpoint(run_command):
    output = Path("models/unfinished-abstractor")
    run_command(COMMANDS[output.as_posix()])
    assert read_files("runs/cache") == read_files(FIXTURE_DIRECTORY / "runs/cache")
    assert not read_files(output / "checkpoint")

    # A restart from step 1 would reach the same weights, but log steps 1 to 12 a second time.
    events = b"".join(read_files(output / "tensorboard").values())
    assert events.count(b"training/loss") == 24

    expected_record = read_json("uninterrupted-abstractor/training.json")
    assert read_json(output / "training.json") == approximate_floats(expected_record)
    expected_weights = read_json("uninterrupted-abstractor/weights.json")
    tensors = load_file(output / "model.safetensors")
    weights = {name: tensors[name].ravel()[:8].tolist() for name in expected_weights}
    assert weights == approximate_floats(expected_weights)


def test_a_new_head_has_the_stored_layout_and_cache_name(run_command):
    shutil.rmtree("runs")
    run_command(f"{COMMANDS['models/segmenter']} --steps 2 --output new")
    assert list(Path("runs/cache").iterdir()) == [Path(SEGMENTER_CACHE)]
    stored_cache = FIXTURE_DIRECTORY / SEGMENTER_CACHE
    assert read_settings(SEGMENTER_CACHE) == read_settings(stored_cache)
    assert read_bookkeeping(SEGMENTER_CACHE) == read_bookkeeping(stored_cache)
    assert_same_schemas(SEGMENTER_CACHE, stored_cache)

    assert read_settings("new") == read_settings("models/segmenter") | {"steps": 2}
    assert read_json("new/config.json") == read_json("models/segmenter/config.json")
    actual, expected = (
        {name: (t.shape, t.dtype) for name, t in load_file(f"{head}/model.safetensors").items()}
        for head in ("new", "models/segmenter")
    )
    assert actual == expected
