import csv

import pyarrow as pa
import pytest

from pga.runs.schema import build_passthrough_schema
from tests.tiny import make_candidate_set, save_run


@pytest.fixture
def run_url(tmp_path):
    summaries = ['=HYPERLINK("x")', 'Caf\u00e9, "new"\nline', " @home", "-5"]
    documents = [
        make_candidate_set(f"00{index}", None, (text, (0,))) for index, text in enumerate(summaries)
    ]
    for document in documents:
        document.passthrough_columns = {"+URL": f"page {document.id}"}
        document.candidates[0].faithfulness = 0.5
    documents.insert(1, make_candidate_set("bad", None, error="the text is empty"))
    passthrough_schema = build_passthrough_schema([pa.field("+URL", "string")], None)
    return save_run(tmp_path / "run", documents, passthrough_schema=passthrough_schema)


def test_every_document_has_a_row_and_no_text_becomes_a_formula(run_cli, run_url, tmp_path):
    csv_path = tmp_path / "a.csv"
    result = run_cli("export", run_url, output=csv_path)
    assert (result.exit_code, result.output) == (0, f"The summaries are in {csv_path}\n")
    assert csv_path.read_bytes().startswith(b"\xef\xbb\xbf")
    with csv_path.open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["id", "split", "'+URL", "summary", "faithfulness", "truncated", "failure"],
            ["000", "", "page 000", '\'=HYPERLINK("x")', "0.5", "false", ""],
            ["001", "", "page 001", 'Caf\u00e9, "new"\nline', "0.5", "false", ""],
            ["002", "", "page 002", "' @home", "0.5", "false", ""],
            ["003", "", "page 003", "-5", "0.5", "false", ""],
            ["bad", "", "", "", "", "", "the text is empty"],
        ]


def test_export_never_overwrites_a_different_file(run_cli, run_url, tmp_path):
    csv_path = tmp_path / "articles.csv"
    csv_path.write_text("text\nMine")
    output = run_cli("export", run_url, output=csv_path).output
    assert "exists. Delete it, or choose another --output" in output
    assert csv_path.read_text() == "text\nMine"
