import pyarrow as pa
import pytest

from pga.core.document import Candidate, Turn
from pga.runs.schema import build_passthrough_schema
from pga.text.faithfulness import score_faithfulness
from tests.scored_runs import (
    COPIED,
    INVENTED,
    SOURCE,
    make_document,
    read_csv_rows,
    save_run,
    save_unscored_run,
)


@pytest.fixture
def run(tmp_path):
    documents = [
        make_document("unchanged", {"A": 0.7, "B": 0.9}),
        make_document("excluded", {"C": 0.1, "D": 0.6}),
        make_document("replaced", {"E": 0.2, "F": 0.8, "G": 0.9}),
    ]
    return save_run(tmp_path / "run", documents)


def test_the_best_ranked_passing_candidate_is_exported(run_cli, run, tmp_path):
    result = run_cli("export", run, output=tmp_path / "a.csv", min_faithfulness=0.7)
    rows = read_csv_rows(tmp_path / "a.csv")
    assert [(row["id"], row["summary"], row["faithfulness"]) for row in rows] == [
        ("unchanged", "A", "0.7"),
        ("excluded", "", ""),
        ("replaced", "F", "0.8"),
    ]
    assert rows[1]["failure"] == "faithfulness is below 0.7: the most faithful summary scores 0.6"
    for text in ("below 0.7: 3", "lower-ranked candidate: 1", "failure column: 1"):
        assert text in result.output


@pytest.mark.parametrize(
    ("threshold", "message"),
    [(0.95, "the highest score is 0.9"), *((value, "from 0 to 1") for value in (-1, 70, "nan"))],
)
def test_a_rejected_threshold_writes_no_file(run_cli, run, tmp_path, threshold, message):
    result = run_cli("export", run, output=tmp_path / "a.csv", min_faithfulness=threshold)
    assert result.exit_code == 1 and message in result.output
    assert "--min-faithfulness" in result.output and not (tmp_path / "a.csv").exists()


@pytest.mark.parametrize(("threshold", "expected"), [(None, INVENTED), (0.9, COPIED)])
def test_a_run_without_stored_scores_gets_lexical_ones(run_cli, tmp_path, threshold, expected):
    run = save_unscored_run(tmp_path / "run", {"a": [INVENTED, COPIED]})
    run_cli("export", run, output=tmp_path / "a.csv", min_faithfulness=threshold)
    [row] = read_csv_rows(tmp_path / "a.csv")
    assert row["summary"] == expected
    assert float(row["faithfulness"]) == score_faithfulness(SOURCE, [expected])[0].score


def test_each_perspective_of_a_dialog_must_pass(run_cli, tmp_path):
    def make_dialog(document_id, *agent_texts):
        dialog = make_document(document_id, {}, turns=[Turn("agent", SOURCE)])
        dialog.candidates = [Candidate(COPIED, perspective="customer")]
        dialog.candidates += [Candidate(text, perspective="agent") for text in agent_texts]
        return dialog

    agent_text = "The council paid for repairs."
    dialogs = [make_dialog("a", INVENTED, agent_text), make_dialog("b", INVENTED)]
    run = save_run(tmp_path / "run", dialogs, "dialog")
    run_cli("export", run, output=tmp_path / "a.csv", min_faithfulness=0.9)
    replaced, excluded = read_csv_rows(tmp_path / "a.csv")
    assert (replaced["agent"], replaced["summary"]) == (agent_text, f"{COPIED} {agent_text}")
    assert (excluded["customer"], excluded["summary"]) == ("", "") and excluded["failure"]


def test_a_passthrough_column_named_faithfulness_is_not_overwritten(run_cli, tmp_path):
    document = make_document("a", {"A": 0.7}, passthrough_columns={"faithfulness": "high"})
    schema = build_passthrough_schema([pa.field("faithfulness", pa.string())], None)
    run = save_run(tmp_path / "run", [document], passthrough_schema=schema)
    run_cli("export", run, output=tmp_path / "a.csv")
    [row] = read_csv_rows(tmp_path / "a.csv")
    assert (row["faithfulness"], row["summary_faithfulness"]) == ("high", "0.7")
