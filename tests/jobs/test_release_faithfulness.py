import json
import random
import shutil

import pyarrow.parquet as pq
import pytest

from benchmarks.nitf import make_nitf_article, write_month_archive
from pga.core.document import Candidate
from pga.readers.corpus import Corpus
from pga.text.faithfulness import score_faithfulness
from tests.scored_runs import (
    COPIED,
    INVENTED,
    SOURCE,
    VERIFIER_MODELS,
    make_document,
    remove_score_fields,
    save_run,
    save_unscored_run,
)

FORMATS = ("hub", "brio", "preferences")


def read_rows(directory):
    paths = sorted(directory.rglob("*.parquet"))
    return [row for path in paths for row in pq.read_table(path).to_pylist()]


def read_config(directory):
    return json.loads((directory / "release.json").read_text())["configs"]["default"]


def read_pairs(directory):
    return [(row["chosen"], row["rejected"]) for row in read_rows(directory)]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "release"


@pytest.fixture
def run(tmp_path):
    documents = [
        make_document("a", {"Dropped.": 0.2, "The ferry left.": 0.7, "Rain fell.": 0.75}),
        make_document("b", {"Dropped.": 0.1, "Dropped too.": 0.6}, split="test"),
    ]
    return save_run(tmp_path / "run", documents, models=VERIFIER_MODELS, candidates=3)


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_applies_and_records_the_threshold(run_cli, run, output, format):
    result = run_cli("release", run, format=format, output=output, min_faithfulness=0.7)
    config = read_config(output)
    assert (config["rows"], config["settings"]["min_faithfulness"]) == ({"train": 1}, 0.7)
    assert config["faithfulness"] == {
        "scorer": "verifier@abc",
        "excluded_candidates": 3,
        "excluded_documents": 1,
    }
    reports = [result.output]
    if format == "brio":
        content = (output / "diverse/train/0.json").read_text()
    else:
        content = str(read_rows(output))
        reports.append((output / "README.md").read_text())
    assert "Rain fell." in content and "Dropped" not in content
    assert all("below 0.7: 3" in text and "no other candidate: 1" in text for text in reports)
    result = run_cli("release", run, format=format, output=output, min_faithfulness=0.5)
    assert "holds other files" in result.output


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("threshold", "message"),
    [(0.8, "the highest score is 0.75"), (1.1, "from 0 to 1"), ("nan", "from 0 to 1")],
)
def test_a_rejected_threshold_writes_nothing(run_cli, run, output, format, threshold, message):
    result = run_cli("release", run, format=format, output=output, min_faithfulness=threshold)
    assert result.exit_code == 1 and message in result.output
    assert not output.exists()


def test_a_hub_row_has_its_new_summary_and_the_stored_support(run_cli, run, output):
    run_cli("release", run, output=output, min_faithfulness=0.7)
    [row] = read_rows(output)
    assert row["summary"] == row["candidates"][0]["text"] == "The ferry left."
    assert row["candidates"][0]["support"] == [
        {"start": 0, "end": 15, "faithfulness": 0.7, "source_spans": [{"start": 0, "end": 9}]}
    ]
    card = (output / "README.md").read_text()
    assert "`source_spans`" in card and "/private" not in card


def test_a_second_release_keeps_the_higher_threshold_and_adds_counts(run_cli, run, tmp_path):
    for index, threshold in enumerate([0.5, 0.7, 0.3]):
        output = tmp_path / str(index)
        run_cli("release", run, output=output, min_faithfulness=threshold)
        run = str(output)
    config = read_config(output)
    assert config["settings"]["min_faithfulness"] == 0.7
    assert config["faithfulness"]["excluded_candidates"] == 3


def test_an_unscored_run_gets_lexical_scores_and_merges_with_a_scored_one(
    run_cli, output, tmp_path
):
    runs = [
        save_unscored_run(tmp_path / "unscored", {"a": [INVENTED, COPIED]}),
        save_run(tmp_path / "scored", [make_document("b", {COPIED: 0.25})]),
    ]
    assert run_cli("release", *runs, output=output).exit_code == 0
    candidates = [candidate for row in read_rows(output) for candidate in row["candidates"]]
    lexical_scores = [result.score for result in score_faithfulness(SOURCE, [INVENTED, COPIED])]
    assert [candidate["faithfulness"] for candidate in candidates] == [*lexical_scores, 0.25]
    assert candidates[1]["support"][0]["source_spans"]


def test_rewriting_a_release_deletes_only_stale_data_files(run_cli, run, output):
    run_cli("release", run, output=output)
    expected_rows = read_rows(output)
    shutil.copy(next(output.rglob("*.parquet")), output / "data/train/part-00009.parquet")
    (output / "data/notes.txt").touch()
    run_cli("release", run, output=output)
    assert read_rows(output) == expected_rows and (output / "data/notes.txt").exists()


def test_filtered_brio_sets_have_the_size_that_releases_most_candidates(run_cli, output, tmp_path):
    documents = [
        make_document(str(index), {f"Text {rank}.": float(rank < size) for rank in range(6)})
        for index, size in enumerate([6, 6, 5, 4, 2])
    ]
    run = save_run(tmp_path / "run", documents, candidates=6)
    run_cli("release", run, format="brio", output=output, min_faithfulness=0.5)
    assert read_config(output)["left_out"] == {"with fewer than 4 candidates": 1}


@pytest.mark.parametrize("threshold", [None, 0.9], ids=["unscored", "filtered"])
def test_a_release_without_licensed_text_can_be_joined(run_cli, tmp_path, monkeypatch, threshold):
    monkeypatch.setenv("PGA_DATA", str(tmp_path))
    article = make_nitf_article("0", f"{COPIED} " + "Licensed " * 200, "Private " * 100)
    write_month_archive(tmp_path / "nyt", 2006, 1, [article])
    with Corpus(dataset="nyt").materialize() as corpus:
        [document] = corpus.read_documents([0])
    document.candidates = [Candidate(INVENTED), Candidate(COPIED)]
    run = save_run(tmp_path / "run", [document], passthrough_schema=corpus.passthrough_schema)
    textless, joined = tmp_path / "textless", tmp_path / "joined"

    run_cli("release", run, output=textless, min_faithfulness=threshold)
    [released_row] = read_rows(textless)
    assert released_row["candidates"][-1]["support"][0]["source_spans"]
    assert "Licensed" not in str(released_row) and "Private" not in str(released_row)
    expected_config = read_config(textless)
    if threshold is None:
        remove_score_fields(textless)

    assert run_cli("join", str(textless), output=joined).exit_code == 0
    [joined_row] = read_rows(joined)
    assert joined_row["document"] == document.text
    assert joined_row["candidates"] == released_row["candidates"]
    for key in ("settings", "faithfulness"):
        assert read_config(joined)[key] == expected_config[key]


@pytest.mark.parametrize("pair_by", ["rouge", "score"])
def test_a_pair_that_prefers_the_less_faithful_text_is_replaced(run_cli, output, tmp_path, pair_by):
    # Best first, by both ROUGE and the re-ranker's score.
    best, middle, worst = COPIED, "The ferry left.", "Rain fell."
    documents = [
        make_document("within-margin", {best: 0.85, middle: 0.9, worst: 0.9}),
        make_document("replaced", {best: 0.2, middle: 0.9, worst: 0.8}),
        make_document("excluded", {best: 0.2, middle: 0.5, worst: 0.8}),
    ]
    run = save_run(tmp_path / "run", documents)
    result = run_cli("release", run, format="preferences", output=output, pair_by=pair_by)
    assert read_pairs(output) == [(best, worst), (middle, worst)]
    assert "prefer the less faithful text: 1" in result.output


def test_pairs_by_faithfulness_need_no_reference_and_a_clear_gap(run_cli, output, tmp_path):
    document = make_document("a", {"A": 0.5, "B": 0.1, "C": 0.9, "D": 0.55}, reference=None)
    run = save_run(tmp_path / "run", [document])
    run_cli("release", run, format="preferences", output=output, pair_by="faithfulness", pairs=2)
    assert read_pairs(output) == [("C", "B")]
    assert "ordered by their faithfulness" in (output / "README.md").read_text()


@pytest.mark.parametrize("pair_by", ["rouge", "score", "faithfulness"])
def test_no_pair_of_random_sets_prefers_the_less_faithful_text(run_cli, output, tmp_path, pair_by):
    rng = random.Random(0)
    scores_by_id = {
        str(index): {" ".join(rng.sample(SOURCE.split(), 6)): rng.random() for _ in range(8)}
        for index in range(10)
    }
    run = save_run(tmp_path / "run", [make_document(*item) for item in scores_by_id.items()])
    run_cli("release", run, format="preferences", output=output, pair_by=pair_by, pairs=4)
    rows = read_rows(output)
    texts = [(row["id"], row[side]) for row in rows for side in ("chosen", "rejected")]
    assert len(set(texts)) == len(texts) > 2 * len(scores_by_id)
    for row in rows:
        scores = scores_by_id[row["id"]]
        assert row["faithfulness_chosen"] == scores[row["chosen"]] >= scores[row["rejected"]] - 0.1
        assert row["score_chosen"] > row["score_rejected"]
