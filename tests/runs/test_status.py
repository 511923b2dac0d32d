import json

from typer.testing import CliRunner

from jobs.cli import app
from pga.core.document import Candidate, Document
from pga.runs.run import Run


def test_status_groups_failures_by_cause_and_detects_corruption(tmp_path, monkeypatch):
    def run_status(*flags):
        return CliRunner().invoke(app, ["status", str(tmp_path), *flags], catch_exceptions=False)

    run = Run(tmp_path)
    run.begin({"kind": "generate", "recipe_version": 1, "input": {"documents": 6}})
    for shard_index, timestamp in enumerate([1000, 1010]):
        monkeypatch.setattr("time.time", lambda timestamp=timestamp: timestamp)
        documents = [
            Document(f"a{shard_index}", "Text.", candidates=[Candidate("Sum.")]),
            Document(f"b{shard_index}", "Text.", error=f"a.csv line {shard_index}: it failed"),
        ]
        run.write_shard(shard_index, documents, "generate", {})
    assert run_status().output.splitlines() == [
        "Not finished: 2 written, 2 failed and 2 left of 6 documents",
        "The last shard was written 0:00:00 ago.",
        "At 0.20 per second, 0:00:10 is left.",
        "        2  it failed",
    ]
    assert json.loads(run_status("--json", "--verify").output) == {
        "finished": False,
        "documents": 6,
        "rows": 2,
        "failed": 2,
        "left": 2,
        "reasons": {"it failed": 2},
        "documents_a_second": 0.2,
        "seconds_left": 10,
        "seconds_since_a_shard": 0,
        "damaged": [],
    }

    monkeypatch.undo()  # By the real clock, the run stopped long ago.
    assert json.loads(run_status("--json").output)["seconds_left"] is None
    assert "Every checksum matches" in run_status("--verify").output

    run.store.write("data/part-000001.parquet", b"corrupt")
    result = run_status("--verify")
    assert result.exit_code == 1
    assert "part-000001" in result.output
