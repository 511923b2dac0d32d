import json
from functools import partial

import pandas as pd
import pytest

from pga import DialogSummarizer
from tests import chats, tiny

pytestmark = pytest.mark.usefixtures("s3", "ray_cluster")


def assert_success(result):
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Every customer summary starts with "town", and every agent summary with "bird"."""
    directory = tmp_path_factory.mktemp("dialogs")
    messages = [
        {"chat_id": seed, **turn} for seed in range(40) for turn in chats.make_row(seed)["turns"]
    ]
    pd.DataFrame(messages).to_csv(directory / "chats.csv", index=False)
    labels = [{"id": seed, "customer": "town paid", "agent": "bird said"} for seed in range(16)]
    pd.DataFrame(labels).to_csv(directory / "labels.csv", index=False)
    return directory


def test_train_generate_and_evaluate_from_few_labels(run_cli, bart, directory):
    inputs = {"input": directory / "chats.csv", "labels": directory / "labels.csv"}
    model_directory = directory / "model"
    run_training = partial(
        run_cli,
        "dialog",
        "train",
        model=bart,
        output=model_directory,
        learning_rate=3e-3,
        precision="fp32",
        **inputs,
    )
    result = assert_success(run_training(epochs=12))
    assert "14 to train on and 2 to validate on. For weak labels: 38" in result.output
    subdirectories = {path.name for path in model_directory.iterdir() if path.is_dir()}
    assert subdirectories == {"customer", "agent"}
    assert not list(model_directory.rglob("*.parquet"))
    assert "Training" not in assert_success(run_training(epochs=12)).output
    assert "epochs was 12" in run_training().output

    model_run = directory / "trained"
    heuristic_run = directory / "heuristics"
    assert_success(run_cli("dialog", "generate", model=model_directory, output=model_run, **inputs))
    assert_success(run_cli("dialog", "generate", output=heuristic_run, **inputs))
    rows = pd.read_parquet(model_run / "data")
    assert len(rows) == 40
    assert rows.customer.str.startswith("The customer asks: town").mean() > 0.5
    assert rows.agent.str.startswith("The agent answers: bird").mean() > 0.5
    assert (rows.summary == rows.customer + " " + rows.agent).all()
    # Only the two validation dialogs keep their labels.
    references = [list(texts) for texts in rows.references if len(texts)]
    assert references == [["town paid bird said"]] * 2
    [dialog] = DialogSummarizer(model=model_directory).summarize({"0": rows.turns[0]})
    assert dialog.summary == rows.summary[0]

    result = assert_success(run_cli("evaluate", str(model_run), "--json", against=heuristic_run))
    scores = json.loads(result.stdout)
    assert scores["rows"] == 2
    assert scores["against"]["rouge1"]["difference"] > 0
    assert_success(run_cli("report", str(model_run), output=directory / "report.html"))
    assert "customer ROUGE-1" in (directory / "report.html").read_text()
    result = run_cli("release", str(model_run), format="hub", output=directory / "release")
    assert "no release format" in result.output
    assert "perspectives of a dialog" in run_cli("rerank", input=model_run).output


@pytest.mark.slow
def test_experiment_writes_to_s3(run_cli, bart, tmp_path, s3_url):
    tiny.write_jsonl(tmp_path / "chats_train.jsonl", map(chats.make_row, range(8)))
    tiny.write_jsonl(tmp_path / "chats_test.jsonl", map(chats.make_row, range(8, 11)))
    result = run_cli(
        "dialog",
        "experiment",
        input=tmp_path,
        model=bart,
        output=s3_url,
        methods="plain,lead-long-alone",
        sizes="all",
        seeds=1,
    )
    assert "plain" in assert_success(result).output
    assert "3 rows" in assert_success(run_cli("evaluate", f"{s3_url}/runs/plain-7-0")).output


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("dialog train", {}, "has a label. Add --labels"),
        ("dialog train", {"agent_heuristic": "longest"}, "is not lead, long"),
        ("dialog experiment", {"sizes": "some"}, "--sizes"),
        ("dialog generate", {}, "not the output of `pga dialog train`"),
        ("generate", {"dataset": "tweetsumm", "model": None, "beams": 2}, "--beams does not apply"),
    ],
)
def test_invalid_input_is_rejected_before_any_write(
    run_cli, bart, directory, command, options, message
):
    output = directory / "rejected"
    defaults = {"input": directory / "chats.csv", "model": bart, "output": output}
    result = run_cli(*command.split(), **defaults | options)
    assert result.exit_code == 1, result.output
    assert message in result.output
    assert not output.exists()


def test_ray_executor_matches_in_process_summaries(run_cli, directory, force_ray_executor):
    output = directory / "ray"
    assert_success(run_cli("dialog", "generate", input=directory / "chats.csv", output=output))
    rows = pd.read_parquet(output / "data")
    dialogs = DialogSummarizer().summarize(list(rows.turns))
    assert list(rows.summary) == [dialog.summary for dialog in dialogs]


def test_generate_command_accepts_tweetsumm(run_cli, directory):
    result = run_cli(
        "generate", "--dry-run", dataset="tweetsumm", input=directory / "chats.csv", limit=5
    )
    assert "Documents: 5" in assert_success(result).output
