"""Outputs of 0.1.0 can be read, and their commands accept and reproduce them. None needs Ray."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from pga import DialogSummarizer, Summarizer
from tests.formats.stored import (
    CHAT_RUN,
    COMMANDS,
    CURRENT_RUNS,
    DIALOG_RUN,
    FIXTURE_DIRECTORY,
    GENERATE_RUN,
    HEURISTICS_RUN,
    OUTDATED_RUNS,
    PLANNED_RUN,
    PREPARE_RUN,
    RERANK_RUN,
    UNFINISHED_RUN,
    approximate_floats,
    assert_same_run,
    drop_keys,
    read_files,
    read_json,
    read_rows,
    read_settings,
)

ARTICLE_RUNS = [GENERATE_RUN, CHAT_RUN, PLANNED_RUN, RERANK_RUN]
SUMMARY_RUNS = [*ARTICLE_RUNS, DIALOG_RUN, HEURISTICS_RUN]
FINISHED_RUNS = [*SUMMARY_RUNS, PREPARE_RUN]
RELEASES = [name for name in COMMANDS if name.startswith("runs/release-")]
SEGMENTER = "--segmenter models/segmenter"
ON_CPU = "--precision fp32 --gpus 0"
# The stored models are random, and the chat server's answers are unrelated to the articles.
FREE_DECODING = "--grounding off --min-overlap 0"
# The keys and columns that releases have gained since 0.1.0.
ADDED_KEYS = (
    "faithfulness",
    "support",
    "faithfulness_margin",
    "faithfulness_chosen",
    "faithfulness_rejected",
)


@pytest.mark.parametrize("run", FINISHED_RUNS)
def test_status_verifies_a_finished_run(run_command, run):
    status = json.loads(run_command(f"status {run} --verify --json"))
    assert (status["finished"], status["left"], status["damaged"]) == (True, 0, [])
    assert (status["rows"], status["failed"]) == (len(read_rows(run)), int(run == GENERATE_RUN))


def test_status_detects_a_modified_shard(run_command):
    shutil.copy(
        f"{GENERATE_RUN}/data/part-000000.parquet", f"{GENERATE_RUN}/data/part-000001.parquet"
    )
    status = json.loads(run_command(f"status {GENERATE_RUN} --verify --json", exit_code=1))
    assert status["damaged"] == ["data/part-000001.parquet"]


def test_status_counts_the_rows_of_an_unfinished_run(run_command):
    status = json.loads(run_command(f"status {UNFINISHED_RUN} --verify --json"))
    assert [status[key] for key in ("finished", "rows", "left", "damaged")] == [False, 12, 14, []]


@pytest.mark.parametrize("run", SUMMARY_RUNS)
def test_export_writes_the_stored_rows(run_command, run):
    run_command(f"export {run} --output summaries.csv")
    with Path("summaries.csv").open(encoding="utf-8-sig", newline="") as file:
        exported = list(csv.DictReader(file))
    rows = read_rows(run)
    columns = [name for name in ("id", "summary", "topic", "customer", "agent") if name in rows[0]]
    assert [[row[name] for name in columns] for row in exported if not row["failure"]] == [
        [row[name] for name in columns] for row in rows
    ]
    failed_ids = [row["id"] for row in exported if row["failure"]]
    assert failed_ids == (["article-14"] if run == GENERATE_RUN else [])


@pytest.mark.parametrize("run", [*SUMMARY_RUNS, "experiment/runs/plain-14-0"])
def test_evaluate_and_report_read_a_run(run_command, run):
    rows = [row for row in read_rows(run) if row["reference"]]
    assert json.loads(run_command(f"evaluate {run} --json"))["rows"] == len(rows) > 0
    run_command(f"report {run} --output report.html")
    assert rows[0]["id"] in Path("report.html").read_text()


@pytest.mark.parametrize("run", ARTICLE_RUNS)
def test_a_run_can_be_released(run_command, run):
    run_command(f"release {run} --output release")
    released, stored = ({r["id"]: r["candidates"] for r in read_rows(d)} for d in ("release", run))
    assert drop_keys(released, *ADDED_KEYS) == stored


def test_rerank_reads_a_run_as_input(run_command):
    models = f"{SEGMENTER} --abstractor pga-tests/tiny-bart"
    run_command(f"rerank --input {PLANNED_RUN} {models} {ON_CPU} --output reranked")
    for actual, expected in zip(read_rows("reranked"), read_rows(PLANNED_RUN), strict=True):
        assert (actual["id"], actual["edus"]) == (expected["id"], expected["edus"])
        assert sorted((c["text"], c["plan"]) for c in actual["candidates"]) == sorted(
            (c["text"], c["plan"]) for c in expected["candidates"]
        )
        assert all(0 <= c["faithfulness"] <= 1 for c in actual["candidates"])


@pytest.mark.parametrize("run", [GENERATE_RUN, PREPARE_RUN])
def test_prepare_reads_a_run_as_input(run_command, run):
    run_command(f"prepare --input {run} {ON_CPU} --output prepared")
    columns = ("id", "split", "document", "reference", "edus")
    actual, expected = ([[r[c] for c in columns] for r in read_rows(d)] for d in ("prepared", run))
    assert actual == expected


@pytest.mark.parametrize("output", [*CURRENT_RUNS, "models/segmenter", "models/dialog"])
def test_rerunning_a_finished_command_changes_no_file(run_command, chat_server, output):
    run_command(COMMANDS[output])
    assert read_files(".") == read_files(FIXTURE_DIRECTORY)
    assert not chat_server.requests


@pytest.mark.parametrize(
    "output", ["models/segmenter", "models/dialog", "models/unfinished-abstractor"]
)
def test_a_different_seed_is_rejected(run_command, output):
    run_command(f"{COMMANDS[output]} --seed 1", exit_code=1)
    assert read_files(".") == read_files(FIXTURE_DIRECTORY)


@pytest.mark.parametrize("run", OUTDATED_RUNS)
def test_a_run_of_an_outdated_recipe_version_exports_but_does_not_resume(
    run_command, chat_server, run
):
    Path(run, "manifest.json").unlink(missing_ok=True)
    stored_files = read_files(".")
    output = run_command(f"{COMMANDS[run]} --output {run}", exit_code=1, include_stderr=True)
    assert "written with recipe version 1" in output and "cannot be resumed" in output
    assert read_files(".") == stored_files
    assert not chat_server.requests

    run_command(f"export {run} --output summaries.csv")
    with Path("summaries.csv").open(encoding="utf-8-sig", newline="") as file:
        summaries = [row["summary"] for row in csv.DictReader(file) if not row["failure"]]
    assert summaries == [row["summary"] for row in read_rows(run)]


@pytest.mark.parametrize("run", [run for run in OUTDATED_RUNS if run in FINISHED_RUNS])
def test_the_command_of_an_outdated_run_starts_a_new_run_beside_it(run_command, run):
    stored_directories = set(Path("runs").iterdir())
    run_command(COMMANDS[run] if run == RERANK_RUN else f"{COMMANDS[run]} {FREE_DECODING}")
    [new_run] = set(Path("runs").iterdir()) - stored_directories
    assert read_files(run) == read_files(FIXTURE_DIRECTORY / run)
    assert read_settings(new_run)["input"] == read_settings(run)["input"]
    rows = read_rows(new_run)
    assert [row["id"] for row in rows] == [row["id"] for row in read_rows(run)]
    assert all(0 <= item["faithfulness"] <= 1 for row in rows for item in row["candidates"])


def test_rerunning_the_experiment_rewrites_only_its_report(run_command):
    Path("experiment/results.json").unlink()
    run_command(COMMANDS["experiment"])
    expected_results = read_json(FIXTURE_DIRECTORY / "experiment/results.json")
    assert read_json("experiment/results.json") == approximate_floats(expected_results)
    actual, expected = (
        drop_keys(read_files(directory), "results.json", "report.html")
        for directory in ("experiment", FIXTURE_DIRECTORY / "experiment")
    )
    assert actual == expected


@pytest.mark.parametrize("run", CURRENT_RUNS)
def test_a_new_run_has_the_stored_name_and_content(run_command, run):
    shutil.rmtree("runs")
    run_command(COMMANDS[run])
    assert list(Path("runs").iterdir()) == [Path(run)]
    assert_same_run(run, FIXTURE_DIRECTORY / run)


def test_a_new_chat_run_writes_the_stored_answer_files(run_command, chat_server):
    shutil.rmtree(CHAT_RUN)
    run_command(f"{COMMANDS[CHAT_RUN]} {FREE_DECODING} --output {CHAT_RUN}")
    assert len(chat_server.requests) == 12
    actual, expected = (
        {name: json.loads(content) for name, content in read_files(run / "answers").items()}
        for run in (Path(CHAT_RUN), FIXTURE_DIRECTORY / CHAT_RUN)
    )
    assert actual == approximate_floats(expected)


@pytest.mark.parametrize("output_exists", [True, False], ids=["existing", "new"])
@pytest.mark.parametrize("release", RELEASES)
def test_a_release_has_the_stored_name_and_content(run_command, release, output_exists):
    stored = FIXTURE_DIRECTORY / release
    if not output_exists:
        shutil.rmtree(release)
    run_command(COMMANDS[release])
    assert read_files("runs").keys() == read_files(FIXTURE_DIRECTORY / "runs").keys()
    # Parquet bytes, and so their checksums, depend on the pyarrow version.
    actual, expected = (
        drop_keys(read_json(Path(d, "release.json")), "sha256", *ADDED_KEYS)
        for d in (release, stored)
    )
    assert actual == approximate_floats(expected)
    assert drop_keys(read_rows(release), *ADDED_KEYS) == approximate_floats(read_rows(stored))
    assert read_files(f"{release}/diverse") == read_files(stored / "diverse")


def test_the_dialog_model_drops_the_labels_of_its_training_chats(run_command):
    """`learned` in training.json holds digests of the `repr` of each training chat's turns."""
    run_command(f"{COMMANDS[DIALOG_RUN]} --method top-beam --output scored")
    labelled_ids = [row["id"] for row in read_rows("scored") if row["labels"]]
    assert labelled_ids == ["chat-100", "chat-101", "chat-102"]


def test_summarizer_loads_the_stored_heads():
    expected = read_rows(GENERATE_RUN)[0]
    summarizer = Summarizer(
        segmenter="models/segmenter",
        planner="models/planner",
        abstractor="pga-tests/tiny-bart",
        grounding="off",
        min_overlap=0,
        precision="fp32",
    )
    [document] = summarizer.summarize({expected["id"]: expected["document"]})
    assert [edu.end for edu in document.edus] == [edu["end"] for edu in expected["edus"]]
    assert document.summary


def test_dialog_summarizer_loads_the_stored_model():
    turns = read_rows(DIALOG_RUN)[0]["turns"]
    [dialog] = DialogSummarizer(model="models/dialog", precision="fp32").summarize([turns])
    assert dialog.customer and dialog.agent


def test_generate_loads_a_stored_abstractor_with_its_markers(run_command):
    models = f"{SEGMENTER} --planner models/planner --abstractor models/unfinished-abstractor"
    options = f"{models} {ON_CPU} {FREE_DECODING}"
    run_command(f"generate --input inputs/articles.jsonl --limit 2 {options} --output new")
    assert read_json("new/settings.json")["guidance"] == "marked"
    assert len(read_rows("new")) == 2
