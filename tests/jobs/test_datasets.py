import json

import pytest

from benchmarks.nitf import make_nitf_article, write_month_archive
from pga import Summarizer
from pga.config.settings import GenerationSettings
from pga.hub.resolver import resolve_model
from pga.models.seq2seq import Seq2SeqModel
from pga.readers.corpus import Corpus
from pga.readers.record import Record
from pga.runs.run import Run
from tests import tiny
from tests.jobs.conftest import ROOT
from tests.jobs.test_generate import read_rows


@pytest.fixture
def nyt_environment(tmp_path, s3_url, monkeypatch):
    articles = [
        make_nitf_article(str(seed), tiny.make_article(seed, 40), tiny.make_article(seed, 16))
        for seed in range(4)
    ]
    write_month_archive(tmp_path / "nyt", 2004, 12, articles[:3])
    write_month_archive(tmp_path / "nyt", 2007, 6, articles[3:])
    monkeypatch.setenv("PGA_DATA", str(tmp_path))
    monkeypatch.setenv("PGA_OUTPUT", s3_url)
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize("models", ["tiny", pytest.param("default", marks=pytest.mark.large)])
def test_the_nyt_job_reads_the_archives_and_writes_to_s3(
    nyt_environment, ray_head, run_script, run_cli, tiny_settings, s3_url, models
):
    options = tiny_settings if models == "tiny" else {}
    result = run_script("generate", ray_head.submit_command, ray_head.env, dataset="nyt", **options)
    assert result.returncode == 0, result.stdout + result.stderr
    run_name = Run(s3_url).store.list_names()[0].split("/")[0]
    run_url = f"{s3_url}/{run_name}"
    keys = [(row["id"], row["split"]) for row in read_rows(run_url)]
    assert keys[2:] == [("2", "train"), ("3", "test")]
    assert Run(run_url).read_settings()["max_length"] == (128 if models == "tiny" else 256)
    release_result = run_cli("release", run_url, output=f"{s3_url}/release")
    assert "licensed text is left out" in release_result.output


def test_input_edus_plans_and_passthrough_columns_are_stored(run_cli, tiny_settings, tmp_path):
    plans = [[0], [1, 3], [2], [0, 2], [1]]
    rows = [
        tiny.make_gold_row(0) | {"plans": plans, "edus": [[0, 9], [9, 30], [30, 60], [60, 99]]},
        {"id": "1", "text": tiny.make_article(1), "year": 1999},
        tiny.make_gold_row(2, sentence_count=40) | {"plans": [[39]]},
    ]
    corpus_path = tiny.write_jsonl(tmp_path / "a.jsonl", rows)
    generated = tmp_path / "generated"
    reranked = tmp_path / "reranked"
    # Naming a segmenter or a planner would override the columns, so replace the shipped heads.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "pga.models.registry.resolve_shipped_model",
            lambda kind: resolve_model(tiny_settings[kind]),
        )
        options = tiny_settings | {"segmenter": None, "planner": None}
        run_cli("generate", input=corpus_path, output=generated, keep_column="year", **options)
    planned_row, plain_row = read_rows(generated)
    assert [edu["end"] for edu in planned_row["edus"]] == [9, 30, 60, 99]
    assert sorted(candidate["plan"] for candidate in planned_row["candidates"]) == sorted(plans)
    assert len(plain_row["candidates"]) == 4
    assert "EDUs remain after truncation" in Run(generated).read_failures()[0].reason

    options = {name: tiny_settings[name] for name in ("segmenter", "abstractor", "precision")}
    run_cli("rerank", input=generated, output=reranked, samples=0, **options)
    assert [row["year"] for row in read_rows(reranked)] == [None, 1999]


def test_a_dry_run_counts_truncated_documents_and_loads_no_model(
    run_cli, tiny_settings, tmp_path, monkeypatch
):
    texts = [tiny.make_article(seed, sentence_count=seed) for seed in range(1, 20)]
    documents = Summarizer(**tiny_settings).summarize(texts)
    truncated_count = sum(document.truncated for document in documents)
    corpus_path = tiny.write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in ["", *texts]])
    monkeypatch.delattr(Seq2SeqModel, "load_hf_model")
    monkeypatch.delattr("actors.cluster.connection.connect")
    options = tiny_settings | {"input": corpus_path}

    output = run_cli("generate", "--dry-run", output=tmp_path / "run", **options).output
    assert truncated_count > 0
    assert f"Documents: 20\nTo be truncated to fit the models: {truncated_count}\n" in output
    assert f"id: row-2\n  text: {texts[0]}\n" in output
    assert "line 1: the text is empty" in output
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]

    result = run_cli("generate", "--dry-run", output=f"{corpus_path}/run", **options)
    assert result.exit_code == 1 and "Cannot write in" in result.output


def test_a_preset_selects_hub_dataset_and_decoding_settings(tiny_settings, monkeypatch):
    def read_hub_dataset(*arguments):
        yield Record("", {"document": json.dumps(arguments)}, "test")

    monkeypatch.setattr("pga.readers.corpus.read_hub_dataset", read_hub_dataset)
    [document] = Corpus(dataset="xsum", split="test").iter_documents()
    assert json.loads(document.text) == ["EdinburghNLP/xsum", None, "test"]
    assert GenerationSettings(preset="xsum").abstractor == "google/pegasus-xsum"
    config = Summarizer(preset="xsum", min_length=5, **tiny_settings).pipeline.get_config()
    keys = ("beams", "min_length", "max_length", "length_penalty")
    assert [config[key] for key in keys] == [8, 5, 62, 0.6]
