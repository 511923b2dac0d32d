import json
from dataclasses import replace

import pyarrow as pa
import pytest

from pga import Summarizer
from pga.runs.run import Run
from pga.runs.schema import table_to_documents
from tests import tiny

TEXTS = {f"doc-{index}": tiny.make_article(index, sentence_count=3) for index in range(3)}


@pytest.fixture
def rerank(run_cli, tiny_settings):
    def run_rerank(output, **options):
        models = {name: tiny_settings[name] for name in ("abstractor", "segmenter", "precision")}
        result = run_cli("rerank", output=output, **models, **options)
        assert result.exit_code == 0, result.output
        return table_to_documents(pa.concat_tables(Run(output).iter_tables()))

    return run_rerank


def test_a_reranked_run_equals_one_generated_with_that_reranker(
    rerank, tiny_settings, bart, tmp_path
):
    generated = Summarizer(**tiny_settings).summarize(TEXTS | {"blank": ""})
    run_url = tiny.save_run(tmp_path / "run", generated)
    reranked = rerank(tmp_path / "reranked", input=run_url, reranker=bart)
    assert [failure.id for failure in Run(tmp_path / "reranked").read_failures()] == ["blank"]

    expected_documents = Summarizer(**tiny_settings, reranker=bart).summarize(TEXTS)
    for actual, expected in zip(reranked, expected_documents, strict=True):
        assert actual.edus == expected.edus
        assert actual.candidates == [
            replace(candidate, score=pytest.approx(candidate.score))
            for candidate in expected.candidates
        ]


def test_external_candidates_are_ranked_and_bad_rows_fail_individually(rerank, run_cli, tmp_path):
    candidate_lists = [
        ["old book", "the ferry rose", "", "the ferry"],
        [],
        "text",
        [{"text": "a", "plan": [1]}],
    ]
    rows = [{"text": tiny.make_article(0), "candidates": items} for items in candidate_lists]
    corpus_path = tiny.write_jsonl(tmp_path / "sets.jsonl", rows)
    [document] = rerank(tmp_path / "out", input=corpus_path, samples=0)
    assert [candidate.beam for candidate in document.candidates] == [1, 3, 0, 2]
    assert "".join(document.edu_texts()) == document.text
    causes = ["the row has no candidates", "not a list", "EDU index that is out of range"]
    for cause, failure in zip(causes, Run(tmp_path / "out").read_failures(), strict=True):
        assert cause in failure.reason

    corpus_path = tiny.write_jsonl(tmp_path / "a.jsonl", [{"text": "a"}])
    assert "no column 'candidates'" in run_cli("rerank", input=corpus_path).output


def test_faithfulness_is_recomputed_and_no_row_or_candidate_is_dropped(rerank, verifier, tmp_path):
    text = "The ferry carried the farmers. The town paid for it."
    unrelated = {"text": "Volcanoes erupted overnight.", "faithfulness": 1.0, "support": "stale"}
    rows = [
        {"text": text, "candidates": [unrelated, {"text": "The town paid for it."}, {"text": ""}]},
        {"text": text, "candidates": [unrelated]},
    ]
    corpus_path = tiny.write_jsonl(tmp_path / "sets.jsonl", rows)

    def get_scores(document):
        return {candidate.beam: candidate.faithfulness for candidate in document.candidates}

    mixed, invented = rerank(tmp_path / "lexical", input=corpus_path, samples=0)
    near_zero = pytest.approx(0, abs=0.01)
    assert (get_scores(mixed), get_scores(invented)) == ({0: near_zero, 1: 1, 2: 0}, {0: near_zero})

    verified, _ = rerank(tmp_path / "verified", input=corpus_path, samples=0, verifier=verifier)
    assert get_scores(verified)[0] != get_scores(mixed)[0]
    assert Run(tmp_path / "verified").read_settings()["models"]["verifier"]["name"] == verifier


def test_evaluation_on_ray_equals_evaluation_in_process(run_cli, tmp_path):
    documents = [
        tiny.make_candidate_set(
            str(seed), tiny.make_article(seed, 1), (tiny.make_article(seed + 1, 1), (0,)), seed=seed
        )
        for seed in range(150)
    ]
    run_url = tiny.save_run(tmp_path / "run", documents, shard_size=50)
    in_process = json.loads(run_cli("evaluate", run_url, "--json").stdout)
    on_ray = json.loads(run_cli("evaluate", run_url, "--json", gpus=0).stdout)
    assert in_process == on_ray
    assert in_process["rows"] == 150
