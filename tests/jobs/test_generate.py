import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pyarrow as pa
import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from pga import Summarizer
from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.kernels.device import get_default_device, resolve_precision
from pga.runs.run import Run
from pga.text.sentences import split_sentences
from tests import tiny

# doc-5 is too long for the tiny model.
TEXTS = {
    f"doc-{index}": tiny.make_article(index, sentence_count=40 if index == 5 else 4)
    for index in range(70)
}


@pytest.fixture(scope="module")
def corpus_path(tmp_path_factory):
    rows = [{"id": document_id, "article": text} for document_id, text in TEXTS.items()]
    rows.insert(3, {"id": "blank", "article": " "})
    return tiny.write_jsonl(tmp_path_factory.mktemp("corpus") / "news.jsonl", rows)


@pytest.fixture(scope="module")
def finished_job(run_script, tiny_settings, corpus_path, tmp_path_factory):
    output = tmp_path_factory.mktemp("runs") / "run"
    result = run_script("generate", input=corpus_path, output=output, **tiny_settings)
    assert result.returncode == 0, result.stderr
    return SimpleNamespace(output=output, stdout=result.stdout, stderr=result.stderr)


def read_rows(url):
    return pa.concat_tables(Run(url).iter_tables()).to_pylist()


def get_candidates(rows):
    return [
        (row["id"], [(item["text"], tuple(item["plan"])) for item in row["candidates"]])
        for row in rows
    ]


def summarize_in_process(settings, texts):
    return [
        (document.id, [(candidate.text, candidate.plan) for candidate in document.candidates])
        for document in Summarizer(**settings).summarize(texts)
    ]


def test_the_job_writes_what_the_library_returns(finished_job, tiny_settings):
    rows = read_rows(finished_job.output)
    assert get_candidates(rows) == summarize_in_process(tiny_settings, TEXTS)
    assert [row["id"] for row in rows if row["truncated"]] == ["doc-5"]
    assert [row["document"] for row in rows] == list(TEXTS.values())
    failure = json.loads((finished_job.output / "failures.jsonl").read_text())
    assert (failure["id"], failure["reason"]) == ("blank", "news.jsonl line 4: the text is empty")
    assert len(Run(finished_job.output).read_manifest()["files"]) == 3


@pytest.mark.slow
def test_shards_of_one_batch_are_written_to_separate_files(
    finished_job, run_cli, tiny_settings, corpus_path, tmp_path, monkeypatch
):
    """A GPU actor gets several shards in one batch."""
    monkeypatch.setattr("actors.data.round_runner.get_shards_per_batch", lambda *_, **__: 2)
    assert run_cli("generate", input=corpus_path, output=tmp_path, **tiny_settings).exit_code == 0

    def get_candidates_by_shard(url):
        return [get_candidates(table.to_pylist()) for table in Run(url).iter_tables()]

    assert get_candidates_by_shard(tmp_path) == get_candidates_by_shard(finished_job.output)
    assert Run(tmp_path).read_failures() == Run(finished_job.output).read_failures()


def test_the_terminal_shows_progress_and_the_result_but_no_ray_output(finished_job):
    assert all(line.startswith("Summarizing: ") for line in finished_job.stderr.splitlines())
    assert "71/71 documents" in finished_job.stderr
    assert finished_job.stdout.startswith(f"70 rows are in {finished_job.output}/data")
    assert finished_job.stdout.rstrip().endswith(read_rows(finished_job.output)[0]["summary"])


def test_a_rerun_writes_only_the_missing_shards(
    finished_job, run_script, run_cli, tiny_settings, corpus_path, tmp_path
):
    output = shutil.copytree(finished_job.output, tmp_path / "run")
    for name in ("manifest.json", "receipts/part-000002.json"):
        (output / name).unlink()
    first_shard = output / "data/part-000000.parquet"
    modification_time = first_shard.stat().st_mtime_ns
    options = tiny_settings | {"input": corpus_path, "output": output}

    assert run_script("generate", **options).returncode == 0
    assert get_candidates(read_rows(output)) == get_candidates(read_rows(finished_job.output))
    assert Run(output).read_manifest()["rows"] == 70
    assert run_cli("generate", **options).exit_code == 0
    assert first_shard.stat().st_mtime_ns == modification_time


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input": "missing.jsonl"}, "no file or directory"),
        ({"input": None}, "--dataset sample"),
        ({"text_column": "body"}, "no column 'body'; it has 'id', 'article'"),
        ({"planner": "./no/planner"}, "no model at"),
        ({"seed": 1}, "seed was 0, now 1"),
        ({"limit": 9}, "input.documents was 71, now 9"),
        ({"min_length": 30, "max_length": 20}, "--min-length is 30"),
        ({"method": "nucleus", "beams": 2}, "--beams does not apply to --method nucleus"),
        ({"output": "/tmp/ray/session/runtime_resources/working_dir_files/x"}, "which Ray deletes"),
    ],
)
def test_a_bad_option_gives_one_line_before_ray_starts(
    finished_job, run_cli, tiny_settings, corpus_path, changes, message, monkeypatch
):
    monkeypatch.delattr("actors.cluster.connection.connect")
    options = tiny_settings | {"input": corpus_path, "output": finished_job.output}
    result = run_cli("generate", **options | changes)
    assert result.exit_code == 1
    [line] = result.output.splitlines()
    assert message in line


def test_a_run_of_another_recipe_version_is_rejected_but_can_be_exported(
    finished_job, run_cli, tiny_settings, corpus_path, tmp_path, monkeypatch
):
    output = shutil.copytree(finished_job.output, tmp_path / "run")
    for name in ("manifest.json", "failures.jsonl", "receipts/part-000002.json"):
        (output / name).unlink()
    monkeypatch.setitem(RECIPE_VERSIONS, "plan_guided", 99)
    monkeypatch.delattr("actors.cluster.connection.connect")

    result = run_cli("generate", input=corpus_path, output=output, **tiny_settings)
    assert result.exit_code == 1
    assert all(text in result.output for text in ("recipe version", "99", "pga export"))
    result = run_cli("export", str(output), output=tmp_path / "partial.csv")
    assert result.exit_code == 0
    assert "not finished: the file has 64 of its 71 documents" in result.output


@pytest.mark.slow
def test_the_paper_recipe_submitted_to_a_one_cpu_cluster_writes_to_s3(
    ray_head, run_script, tiny_settings, marked, pegasus, corpus_path, s3_url
):
    settings = tiny_settings | {"abstractor": marked, "reranker": pegasus, "samples": None}
    options = settings | {"input": corpus_path, "limit": 40, "output": s3_url}
    result = run_script("generate", ray_head.submit_command, ray_head.env, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    texts = dict(list(TEXTS.items())[:39])
    assert get_candidates(read_rows(s3_url)) == summarize_in_process(settings, texts)
    assert Run(s3_url).read_settings()["recipe"] == "paper"


def test_a_small_job_needs_no_ray_and_writes_the_same_rows(
    finished_job, run_cli, tiny_settings, corpus_path, tmp_path, monkeypatch
):
    monkeypatch.delattr("actors.cluster.connection.connect")
    result = run_cli("generate", input=corpus_path, output=tmp_path, limit=9, **tiny_settings)
    assert result.exit_code == 0, result.output
    assert get_candidates(read_rows(tmp_path)) == get_candidates(read_rows(finished_job.output))[:8]
    assert Run(tmp_path).read_failures() == Run(finished_job.output).read_failures()


def test_an_interrupted_small_job_resumes_on_ray(run_cli, tiny_settings, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pga.execution.shard_processor.ShardProcessor.process", interrupt)
    monkeypatch.setattr("actors.data.executor.RayExecutor.run", lambda *_: sys.exit("on Ray"))
    options = tiny_settings | {"dataset": "sample", "output": tmp_path}
    assert run_cli("generate", **options).exit_code == 130
    assert run_cli("generate", **options).output.split()[-2:] == ["on", "Ray"]


def test_help_imports_nothing_heavy():
    script = "import sys, jobs.cli; sys.exit(bool({'torch', 'ray', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.large
def test_the_default_recipe_runs_with_the_shipped_heads_at_the_default_precision(
    run_script, tmp_path
):
    """The second job reads the weights that the first one cached, and must write the same rows."""
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HF_HUB_CACHE": HF_HUB_CACHE}
    for name in ("uncached", "cached"):
        result = run_script("generate", env=env, dataset="sample", output=tmp_path / name)
        assert result.returncode == 0, result.stderr
    settings = Run(tmp_path / "cached").read_settings()
    assert settings["recipe"] == "default"
    assert settings["precision"] == resolve_precision("auto", get_default_device())
    rows = read_rows(tmp_path / "cached")
    assert rows == read_rows(tmp_path / "uncached")

    assert len(rows) == 3
    for row in rows:
        assert len({tuple(candidate["plan"]) for candidate in row["candidates"]}) == 16
        assert len({candidate["text"] for candidate in row["candidates"]}) == 16
        assert min(candidate["faithfulness"] for candidate in row["candidates"]) > 0.8
        assert row["summary"].split()[:5] == row["document"].split()[:5]
        # Corrupt weights or kernels find no deletion grammatical, so every sentence stays whole.
        sentences = {text for item in row["candidates"] for text in split_sentences(item["text"])}
        assert sum(text not in row["document"] for text in sentences) >= 3
