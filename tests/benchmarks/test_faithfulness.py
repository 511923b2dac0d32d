import json

import pytest

from benchmarks import faithfulness
from benchmarks.auc import compute_auc
from tests import tiny


def test_auc_counts_a_tie_as_half():
    assert compute_auc([0.9, 0.5, 0.5, 0.1], [1, 1, 0, 0]) == 3.5 / 4


def test_the_benchmark_resumes_only_from_its_own_checkpoint(
    tmp_path, verifier, capsys, monkeypatch
):
    rows = [
        {"document": tiny.make_article(seed), "summary": summary, "label": label}
        for seed in range(10)
        for label, summary in enumerate(["Volcanoes erupted.", tiny.make_article(seed, 1)])
    ]
    input_path = tiny.write_jsonl(tmp_path / "labels.jsonl", rows)
    checkpoint = tmp_path / "scores.json"
    faithfulness.main(input_path, checkpoint=checkpoint)
    output = capsys.readouterr().out
    assert json.loads(output)["auc"] == 1

    monkeypatch.delattr(faithfulness, "run_stages")
    faithfulness.main(input_path, checkpoint=checkpoint)
    assert capsys.readouterr().out == output
    with pytest.raises(SystemExit, match="another input or verifier"):
        faithfulness.main(input_path, verifier, checkpoint)
