import json
from pathlib import Path

import pytest

from tests.tiny import make_candidate_set, save_run

# Candidates that match all, and half, of the reference's arguments.
SAME = ("the ferry rose high", (0,))
HALF = ("the ferry fell low", (1,))
REFERENCE = SAME[0]


@pytest.fixture
def runs(tmp_path):
    system = [make_candidate_set(name, REFERENCE, SAME, HALF) for name in "abc"]
    system += [
        make_candidate_set("only-system", REFERENCE, HALF),
        make_candidate_set("unreferenced", None, SAME),
        make_candidate_set("failed", None, error="the text is empty"),
    ]
    baseline = [
        make_candidate_set("only-baseline", REFERENCE, SAME),
        make_candidate_set("unreferenced", None, SAME),
    ]
    baseline += [
        make_candidate_set(name, REFERENCE, candidate)
        for name, candidate in zip("cba", [SAME, HALF, HALF], strict=True)
    ]
    return save_run(tmp_path / "system", system), save_run(
        tmp_path / "baseline", baseline, "top-beam"
    )


def parse_json(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_a_run_is_scored_and_paired_by_id_and_excluded_rows_are_named(run_cli, runs):
    system, baseline = runs
    result = run_cli("evaluate", system, "--json", "--perl", against=baseline)
    values = parse_json(result)
    assert (values["rows"], values["rouge1"], values["rougeL"]) == (3, 100, 100)
    assert values["perl_rouge1"] == 100
    assert values["signatures"].keys() == values["intervals"].keys()
    assert values["against"]["rouge1"]["difference"] == pytest.approx(100 / 3)
    assert values["analysis"]["candidates"]["first"]["rouge1"] == 50
    assert values["left_out"] == {
        "no reference": ["unreferenced"],
        f"failed in {system}": ["failed"],
        f"not in {system}": ["only-baseline"],
        f"not in {baseline}": ["only-system"],
    }
    assert all(ids[0] in result.stderr for ids in values["left_out"].values())
    printed = run_cli("evaluate", system, against=baseline).stdout
    assert all(text in printed for text in ("66.67", "+33.33", "Adherence", "rouge-score:"))
    Path(system, "data/_SUCCESS").touch()
    unpaired = parse_json(run_cli("evaluate", system, "--json"))
    assert (
        unpaired["intervals"]["rouge1"][0]
        < unpaired["rouge1"]
        == 87.5
        < unpaired["intervals"]["rouge1"][1]
    )


def test_a_run_on_s3_is_scored_by_split(run_cli, s3_url):
    rows = [
        make_candidate_set("a", REFERENCE, candidate, split=split)
        for split, candidate in [("train", SAME), ("test", HALF)]
    ]
    save_run(s3_url, rows)
    assert parse_json(run_cli("evaluate", s3_url, "--json", split="test"))["rouge1"] == 50
    assert "no row in the split 'dev'" in run_cli("evaluate", s3_url, split="dev").output


def write_files(directory, **contents):
    for name, content in contents.items():
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return {name: directory / name for name in contents}


def test_plain_files_are_scored_line_by_line(run_cli, tmp_path):
    paths = write_files(
        tmp_path,
        predictions="\ufeffthe ferry\u2028rose\r\n\r\nthe wall\r\nold book\r\n\r\n\r\n",
        references="the ferry rose\nthe town\n\nold book",
        against="a\nb\nc\nd\n",
    )
    values = parse_json(run_cli("evaluate", "--json", **paths))
    assert (values["rows"], values["rouge2"]) == (3, pytest.approx(200 / 3))
    assert values["against"]["rouge2"]["difference"] == values["rouge2"]
    assert values["left_out"] == {"no reference": ["line 3"]}


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ("a\nb\n", "a\nb\nc\n", "has 2 lines, but"),
        ("a\n", "\n", "holds no reference"),
        ("", "", "holds no reference"),
        ("caf\xe9".encode("latin-1"), "a", "not UTF-8"),
        ("a".encode("utf-16-le"), "a", "not UTF-8"),
    ],
)
def test_bad_files_are_named(run_cli, tmp_path, predictions, references, message):
    result = run_cli(
        "evaluate", **write_files(tmp_path, predictions=predictions, references=references)
    )
    assert result.exit_code == 1
    assert message in result.output


def test_runs_that_cannot_be_scored_or_paired_are_rejected(run_cli, runs, tmp_path):
    def get_error_output(*arguments, **options):
        result = run_cli("evaluate", *arguments, **options)
        assert result.exit_code == 1
        return result.output

    other = save_run(tmp_path / "other", [make_candidate_set("a", "another story", SAME)])
    disjoint = save_run(tmp_path / "apart", [make_candidate_set("z", REFERENCE, SAME)])
    assert "reference of 'a' differs" in get_error_output(runs[0], against=other)
    assert "No id is in every run" in get_error_output(runs[0], against=disjoint)
    assert "is not a run" in get_error_output(str(tmp_path))
    assert "Give either a run" in get_error_output(runs[0], predictions="p.txt")
    Path(runs[0], "data/part-000001.parquet").write_bytes(b"PAR1")
    assert "part-000001.parquet in" in get_error_output(runs[0])
    Path(runs[0], "data/part-000001.parquet").unlink()
    assert "data/part-000001" in get_error_output(runs[0])
    Path(runs[0], "manifest.json").unlink()
    assert "is not finished" in get_error_output(runs[0])
    assert "is not finished" in run_cli("rerank", input=runs[0]).output
