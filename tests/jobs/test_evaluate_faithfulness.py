import json
from statistics import fmean

import pytest

from pga.core.document import Candidate, Label, Turn
from pga.evaluation.runner import LocalMetricRunner
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.text.faithfulness import score_faithfulness
from tests.scored_runs import (
    COPIED,
    INVENTED,
    SOURCE,
    VERIFIER_MODELS,
    make_document,
    save_run,
    save_unscored_run,
)

REPEATED = f"{COPIED} {COPIED}"
TEXTS_BY_ID = {"a": [REPEATED, INVENTED], "b": [INVENTED]}


def compute_lexical_mean(*texts):
    return fmean(result.score for result in score_faithfulness(SOURCE, texts))


@pytest.fixture
def evaluate(run_cli):
    def invoke(*arguments, **options):
        result = run_cli("evaluate", *arguments, "--json", **options)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout, parse_constant=pytest.fail), result.stderr

    return invoke


def save_verified_run(directory, models=VERIFIER_MODELS, reference=COPIED):
    documents = [
        make_document("a", {REPEATED: 0.2, INVENTED: 0.8}, reference),
        make_document("b", {INVENTED: 0.4}, reference),
    ]
    return save_run(directory, documents, models=models)


def test_evaluate_reports_stored_faithfulness_and_the_text_measures(run_cli, evaluate, tmp_path):
    run = save_verified_run(tmp_path / "run")
    values, _ = evaluate(run)
    expected = {
        "faithfulness": 0.3,
        "candidate_faithfulness": 0.45,
        "novel_1grams": 50,
        "novel_2grams": 50,
        "novel_3grams": 50,
        "copied_sentences": 50,
        "repetition": 50,
    }
    assert {name: values[name] for name in expected} == pytest.approx(expected)
    assert values["intervals"]["faithfulness"] == pytest.approx([0.2, 0.4])
    assert values["signatures"]["faithfulness"].startswith("scorer:verifier@abc|scores:stored")
    printed = run_cli("evaluate", run).stdout
    assert all(text in printed for text in ("ROUGE-1", "0.300", "novel 3-grams %", "repetition %"))


def test_stored_scores_do_not_depend_on_the_corpus_that_workers_read(
    evaluate, tmp_path, monkeypatch
):
    class MaterializingRunner(LocalMetricRunner):
        def iter_shard_metrics(self, documents, metrics):
            with MaterializedCorpus.open_temporary("", documents) as corpus:
                yield from super().iter_shard_metrics(iter(corpus.read_documents([0, 1])), metrics)

    run = save_verified_run(tmp_path / "run")
    expected = evaluate(run)
    monkeypatch.setattr("pga.evaluation.runner.LocalMetricRunner", MaterializingRunner)
    assert evaluate(run) == expected


def test_a_run_without_stored_scores_gets_lexical_ones(evaluate, tmp_path):
    values, notices = evaluate(save_unscored_run(tmp_path / "run", TEXTS_BY_ID))
    assert values["faithfulness"] == pytest.approx(compute_lexical_mean(REPEATED, INVENTED))
    assert values["signatures"]["faithfulness"].startswith("scorer:lexical|scores:computed")
    assert not notices


def test_scores_of_different_scorers_are_never_compared(run_cli, evaluate, tmp_path):
    run = save_verified_run(tmp_path / "run")
    for baseline in (
        save_unscored_run(tmp_path / "unscored", TEXTS_BY_ID),
        save_verified_run(tmp_path / "lexical", models={}),
    ):
        values, notices = evaluate(run, against=baseline)
        assert values["faithfulness"] == pytest.approx(compute_lexical_mean(REPEATED, INVENTED))
        assert values["against"]["faithfulness"]["difference"] == 0
        assert "not comparable" in notices

    assert run_cli("report", run, baseline, output=tmp_path / "report.html").exit_code == 0
    html = (tmp_path / "report.html").read_text()
    for text in ("not comparable", "<figcaption>Novel n-grams", '"row">repetition %</th><td>50.00'):
        assert text in html

    values, notices = evaluate(run, against=save_verified_run(tmp_path / "same"))
    assert (values["against"]["faithfulness"]["score"], notices) == (pytest.approx(0.3), "")


def test_a_run_without_references_is_evaluated_without_rouge(run_cli, evaluate, tmp_path):
    run = save_verified_run(tmp_path / "run", reference=None)
    values, notices = evaluate(run)
    assert (values["rows"], values["left_out"], values["repetition"]) == (2, {}, 50)
    assert "rouge1" not in values and "ROUGE is omitted" in notices
    assert "0.300" in run_cli("evaluate", run).stdout
    assert "has a reference to score against" in run_cli("evaluate", run, "--perl").output


def test_a_dialog_takes_the_lower_score_of_its_perspectives(evaluate, tmp_path):
    dialog = make_document("a", {}, turns=[Turn("agent", SOURCE)], labels=[Label("x", "y")])
    dialog.candidates = [
        Candidate(COPIED, perspective="customer"),
        Candidate(INVENTED, perspective="agent"),
    ]
    values, _ = evaluate(save_run(tmp_path / "run", [dialog], "dialog"))
    assert values["faithfulness"] == compute_lexical_mean(INVENTED)
    assert values["copied_sentences"] == 50


def write_files(directory, **lines_by_name):
    for name, lines in lines_by_name.items():
        (directory / name).write_text("\n".join(lines) + "\n")
    return {name: directory / name for name in lines_by_name}


def test_prediction_files_need_sources_for_all_but_repetition(evaluate, tmp_path):
    paths = write_files(
        tmp_path, predictions=[REPEATED, INVENTED], references=[COPIED] * 2, against=["", ""]
    )
    values, notices = evaluate(**paths)
    assert values["repetition"] == 50 and "faithfulness" not in values
    assert "--sources" in notices

    paths |= write_files(tmp_path, sources=[SOURCE] * 2)
    values, _ = evaluate(**paths)
    assert values["faithfulness"] == pytest.approx(compute_lexical_mean(REPEATED, INVENTED))
    assert values["novel_2grams"] == 50 and "novel_2grams" not in values["against"]

    values, _ = evaluate(**paths | {"references": None})
    assert values["novel_2grams"] == 50 and "rouge1" not in values


@pytest.mark.parametrize(
    ("sources", "message"), [([SOURCE], "has 2 lines, but"), (["", SOURCE], "line 1 is empty")]
)
def test_misaligned_sources_are_rejected(run_cli, tmp_path, sources, message):
    result = run_cli("evaluate", **write_files(tmp_path, predictions=["a", "b"], sources=sources))
    assert result.exit_code == 1 and message in result.output
