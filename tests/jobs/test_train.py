import ipaddress
import shutil
import threading
from contextlib import suppress
from functools import partial

import psutil
import pyarrow as pa
import pytest
import safetensors.torch

from pga import Summarizer
from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.runs.run import Run
from pga.runs.training_output import TrainingOutput
from pga.text.oracle import compute_oracle
from pga.training.checkpoints import CheckpointManager
from tests import tiny, trainings

# The S3 server starts first, so that the cluster's workers inherit its address.
pytestmark = pytest.mark.usefixtures("s3", "ray_cluster")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("training")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGA_OUTPUT", str(directory))
        yield directory


@pytest.fixture(scope="module")
def prepared_run(run_cli, tiny_settings, directory):
    """Each article's reference is its second sentence. The last row has none."""
    texts = [tiny.make_article(seed, sentence_count=3 + seed % 4) for seed in range(60)]
    rows = [{"text": text, "summary": text.split(". ")[1]} for text in texts]
    rows.append({"text": "No reference."})
    result = run_cli(
        "prepare",
        input=tiny.write_jsonl(directory / "news.jsonl", rows),
        output=directory / "prepared",
        segmenter=tiny_settings["segmenter"],
    )
    assert result.exit_code == 0, result.output
    return directory / "prepared"


def read_embeddings(output):
    return safetensors.torch.load(output.store.read("model.safetensors"))["model.shared.weight"]


def test_prepare_writes_edus_and_oracle_plans(prepared_run):
    rows = pa.concat_tables(Run(prepared_run).iter_tables()).to_pylist()
    assert len(rows) == 60
    assert "line 61: the row has no reference" in (prepared_run / "failures.jsonl").read_text()
    for row in rows:
        edu_texts = [row["document"][edu["start"] : edu["end"]] for edu in row["edus"]]
        plan, soft_labels = compute_oracle(edu_texts, row["reference"])
        assert tuple(row["oracle"]) == plan
        assert row["soft_labels"] == pytest.approx(soft_labels)


def test_segmenter_learns_gold_boundaries(run_cli, tiny_settings, bart, directory):
    corpus = tiny.write_jsonl(directory / "gold.jsonl", map(tiny.make_gold_row, range(80)))
    output = directory / "segmenter"
    result = run_cli("train", "segmenter", input=corpus, model=bart, output=output, steps=150)
    assert result.exit_code == 0, result.output
    assert Run(output).read_settings()["recipe_version"] == RECIPE_VERSIONS["training"]

    test_rows = [tiny.make_gold_row(seed) for seed in range(900, 910)]
    summarizer = Summarizer(**tiny_settings | {"segmenter": str(output)}, method="top-beam")
    documents = summarizer.summarize(row["text"] for row in test_rows)
    predicted_starts = {
        (index, edu.start) for index, document in enumerate(documents) for edu in document.edus
    }
    gold_starts = {
        (index, start) for index, row in enumerate(test_rows) for start, _ in row["edus"]
    }
    assert len(predicted_starts & gold_starts) > 0.85 * len(predicted_starts | gold_starts)


@pytest.mark.slow
def test_frozen_planner_trains_from_unsegmented_rows_on_two_workers(
    run_cli, tiny_settings, bart, prepared_run, directory, force_ray_executor
):
    output = directory / "frozen"
    result = run_cli(
        "train",
        "planner",
        "--frozen",
        input=directory / "news.jsonl",
        model=bart,
        segmenter=tiny_settings["segmenter"],
        output=output,
        workers=2,
        steps=40,
        batch_size=40,
    )
    assert result.exit_code == 0, result.output
    assert "Rows that cannot be used: 1 of 61" in result.output
    assert TrainingOutput(output).read_record()["validation"]["cross_entropy"] < 1
    summarizer = Summarizer(**tiny_settings | {"planner": str(output)})
    [document] = summarizer.summarize(tiny.make_article(99))
    assert len(document.candidates) == 4


@pytest.mark.slow
def test_killed_worker_is_restarted_and_s3_model_matches_uninterrupted_training(
    run_cli, tiny_settings, bart, prepared_run, directory, s3_url
):
    hyperparameters = {"model": bart, "steps": 60, "batch_size": 4, "learning_rate": 1e-3}
    run_training = partial(
        run_cli,
        "train",
        "abstractor",
        input=prepared_run,
        output=s3_url,
        precision="fp32",
        validate_every=20,
        **hyperparameters,
    )
    output = TrainingOutput(s3_url)
    checkpoint_manager = CheckpointManager(output)
    steps_at_kill = []
    training_ended = threading.Event()

    def kill_worker_after_checkpoint():
        while not checkpoint_manager.get_latest_step() and not training_ended.wait(0.02):
            pass
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "RayTrainWorker" in " ".join(process.cmdline()):
                    process.kill()
                    steps_at_kill.append(checkpoint_manager.get_latest_step())

    killer_thread = threading.Thread(target=kill_worker_after_checkpoint)
    killer_thread.start()
    result = run_training()
    training_ended.set()
    killer_thread.join()
    assert result.exit_code == 0, result.output
    assert steps_at_kill in ([20], [40])
    assert not output.store.list_names("checkpoint")

    spec = trainings.make_spec(
        "abstractor",
        prepared_run,
        directory / "uninterrupted",
        validation_interval=20,
        **hyperparameters,
    )
    expected_output = trainings.train_to_completion(spec)
    assert output.read_record() == expected_output.read_record()
    # The two trainings use different numbers of threads, so their rounding differs.
    assert (read_embeddings(output) - read_embeddings(expected_output)).abs().max() < 1e-4
    summarizer = Summarizer(**tiny_settings | {"abstractor": s3_url})
    [document] = summarizer.summarize(tiny.make_article(99))
    assert len(document.candidates) == 4

    assert run_training().output.splitlines()[-1] == result.output.splitlines()[-1]
    assert "plain_weight was 10.0, now 1.0" in run_training(plain_weight=1).output
    assert "was fp32, now auto" in run_training(precision=None).output
    assert output.read_record() == expected_output.read_record()


def test_validation_on_training_rows_is_rejected(run_cli, prepared_run, tmp_path):
    result = run_cli(
        "train", "planner", input=prepared_run, validation=prepared_run, output=tmp_path
    )
    assert "--validation starts with the same text" in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("abstractor", "has no column for the reference"),
        ("reranker", "has no column 'candidates'"),
        ("planner --plain-weight=1", "--plain-weight does not apply to the planner"),
        ("abstractor --frozen", "--frozen does not apply"),
        ("segmenter --preset=xsum", "--preset does not apply"),
        ("planner --dataset=nyt", "starts from the output of `pga train summarizer --preset nyt`"),
    ],
)
def test_invalid_training_is_rejected_before_any_write(run_cli, tmp_path, arguments, message):
    corpus = tiny.write_jsonl(tmp_path / "input.jsonl", [{"text": "No reference."}])
    result = run_cli("train", *arguments.split(), input=corpus, output=tmp_path / "model")
    assert result.exit_code == 1
    assert message in result.output
    assert not (tmp_path / "model").exists()


def test_worker_error_is_printed_as_one_line(
    run_cli, tiny_settings, bart, directory, force_ray_executor
):
    corrupt_model = shutil.copytree(bart, directory / "corrupt")
    tensors = safetensors.torch.load_file(corrupt_model / "model.safetensors")
    del tensors["model.encoder.layers.0.fc1.weight"]
    safetensors.torch.save_file(tensors, corrupt_model / "model.safetensors")
    result = run_cli("generate", dataset="sample", **tiny_settings | {"abstractor": corrupt_model})
    assert result.exit_code == 1
    last_line = result.output.splitlines()[-1]
    assert last_line.startswith(
        f"Error: {corrupt_model} is missing the tensor model.encoder.layers.0.fc1"
    )


def test_unwritable_output_is_rejected_before_any_work(run_cli, bart, tmp_path):
    corpus = tiny.write_jsonl(tmp_path / "gold.jsonl", map(tiny.make_gold_row, range(3)))
    result = run_cli("train", "segmenter", input=corpus, model=bart, output=corpus)
    [line] = result.output.splitlines()
    assert line.startswith("Error: Cannot write")


def test_embedded_cluster_listens_on_loopback_only():
    hosts = set()
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                if connection.status == "LISTEN":
                    hosts.add(connection.laddr.ip)
    assert hosts
    for host in hosts:
        assert ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
