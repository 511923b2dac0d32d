"""Paths of the stored fixtures, and readers and comparisons that do not use the product's."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from pga.config.recipe_versions import RECIPE_VERSIONS

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures/0.1.0"
# Each output directory, relative to FIXTURE_DIRECTORY, and the command line that wrote it.
COMMANDS = json.loads((FIXTURE_DIRECTORY / "commands.json").read_text())

GENERATE_RUN = "runs/articles-pga-78841ea6"
CHAT_RUN = "runs/articles-pga-b1b3307b"
PLANNED_RUN = "runs/planned-pga-a2d2adbc"
RERANK_RUN = "runs/candidates-rerank-606806f5"
PREPARE_RUN = "runs/articles-prepare-09774ad5"
HEURISTICS_RUN = "runs/mixed-heuristics-bee458ae"
DIALOG_RUN = "runs/mixed-pga-a2e2352e"
UNFINISHED_RUN = "unfinished-run"
SEGMENTER_CACHE = "runs/cache/segmented-segmenter-e88264f5"

# The key in `RECIPE_VERSIONS` of each run's recipe. 0.1.0 wrote version 1 of all of them.
RECIPE_BY_RUN = {
    GENERATE_RUN: "plan_guided",
    PLANNED_RUN: "plan_guided",
    UNFINISHED_RUN: "plan_guided",
    CHAT_RUN: "chat_model",
    RERANK_RUN: "rerank",
    PREPARE_RUN: "prepare",
    HEURISTICS_RUN: "dialog_heuristics",
    DIALOG_RUN: "dialog_models",
}
CURRENT_RUNS = [run for run, recipe in RECIPE_BY_RUN.items() if RECIPE_VERSIONS[recipe] == 1]
OUTDATED_RUNS = [run for run in RECIPE_BY_RUN if run not in CURRENT_RUNS]


def read_json(path):
    return json.loads(Path(path).read_text())


def read_files(directory):
    """Return the bytes of each file by relative path, without lock files."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in Path(directory).rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def list_shards(directory):
    return sorted(Path(directory, "data").rglob("*.parquet"))


def read_rows(directory):
    return [row for shard in list_shards(directory) for row in pq.read_table(shard).to_pylist()]


def drop_keys(value, *keys):
    """Return a JSON value without `keys`, at any depth of nested objects and lists."""
    if isinstance(value, list):
        return [drop_keys(item, *keys) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: drop_keys(item, *keys) for key, item in value.items() if key not in keys}


def read_settings(directory):
    """Return settings.json without `name` values, which hold paths, and `recipe_version`."""
    settings = drop_keys(read_json(Path(directory, "settings.json")), "name")
    settings.pop("recipe_version", None)
    return settings


def approximate_floats(value, tolerance=1e-4):
    """Wrap each float of a JSON value in `pytest.approx`, since rounding depends on the CPU."""
    if isinstance(value, dict):
        return {key: approximate_floats(item, tolerance) for key, item in value.items()}
    if isinstance(value, list):
        return [approximate_floats(item, tolerance) for item in value]
    return pytest.approx(value, abs=tolerance) if isinstance(value, float) else value


def assert_same_schemas(actual_directory, expected_directory):
    pairs = zip(list_shards(actual_directory), list_shards(expected_directory), strict=True)
    for actual_path, expected_path in pairs:
        actual, expected = pq.read_schema(actual_path), pq.read_schema(expected_path)
        assert actual_path.name == expected_path.name
        assert actual == expected
        assert parse_metadata(actual) == parse_metadata(expected)


def parse_metadata(schema):
    return json.loads((schema.metadata or {}).get(b"pga", "null"))


def read_bookkeeping(directory):
    """Return the manifest and receipts, with only the keys of values that vary between jobs."""
    paths = [Path(directory, "manifest.json"), *Path(directory, "receipts").glob("*.json")]
    records = {path.name: read_json(path) for path in paths}
    for record in records.values():
        record["seconds"] = sorted(record["seconds"])
        entries = [record, *record.get("files", {}).values(), *record.get("failures", [])]
        for entry in entries:
            entry.update(dict.fromkeys(entry.keys() & {"finished", "written", "sha256", "reason"}))
    return records


def assert_same_run(actual_directory, expected_directory):
    assert read_settings(actual_directory) == read_settings(expected_directory)
    assert_same_schemas(actual_directory, expected_directory)
    assert read_bookkeeping(actual_directory) == read_bookkeeping(expected_directory)
    assert read_rows(actual_directory) == approximate_floats(read_rows(expected_directory))
