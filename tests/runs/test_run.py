import hashlib
import json

import datasets
import pandas as pd
import pytest

from pga.core.document import Candidate, Document, Edu
from pga.core.errors import ErrorCode, PgaError
from pga.runs.identity import get_default_output
from pga.runs.run import Run

UNVERSIONED_CONFIG = {
    "seed": 0,
    "precision": "int8",
    "models": {"abstractor": {"name": "a", "revision": "1"}},
}
CONFIG = UNVERSIONED_CONFIG | {"recipe_version": 1}


@pytest.fixture(params=["local", "s3"])
def run(request, tmp_path):
    if request.param == "s3":
        return Run(request.getfixturevalue("s3_url"))
    return Run(tmp_path / "run")


def make_document(document_id, **fields):
    candidate = Candidate("Sum.", plan=(0,), score=0.5)
    return Document(document_id, "Text.", edus=[Edu(0, 5, 0)], candidates=[candidate], **fields)


def test_finish_accounts_for_every_document(run):
    run.begin(CONFIG)
    run.write_shard(1, [Document("c", "", error="empty")], "generate", {"Stage": 1})
    assert [receipt.shard_index for receipt in run.read_receipts()] == [1]
    with pytest.raises(PgaError, match="1 of 3 documents") as error_info:
        run.finish(3)
    assert error_info.value.code == ErrorCode.UNFINISHED
    assert run.read_manifest() is None

    for _ in range(2):  # Writing a shard is idempotent.
        run.write_shard(0, [make_document("a"), make_document("b")], "generate", {"Stage": 2})
    manifest = run.finish(3)
    assert manifest["rows"] == 2
    assert manifest["failed"] == 1
    assert manifest["seconds"] == {"Stage": 3}
    [(file_name, file_entry)] = manifest["files"].items()
    assert run.store.list_names("data") == [file_name]
    assert file_entry["sha256"] == hashlib.sha256(run.store.read(file_name)).hexdigest()
    expected_failure = {"id": "c", "split": None, "reason": "empty"}
    assert json.loads(run.store.read("failures.jsonl")) == expected_failure


def test_check_compatible_accepts_only_same_identity(run):
    assert run.check_compatible(CONFIG) is None
    run.begin(CONFIG)
    renamed_model = {"models": {"abstractor": {"name": "moved", "revision": "1"}}}
    assert run.check_compatible(CONFIG | renamed_model | {"precision": "auto"}) == "int8"

    for change, message in (
        ({"seed": 1}, "seed was 0, now 1"),
        ({"precision": "fp32"}, "precision was int8, now fp32"),
        ({"models": {"abstractor": {"name": "a", "revision": "2"}}}, "abstractor.revision was 1"),
    ):
        with pytest.raises(PgaError, match=message) as error_info:
            run.check_compatible(CONFIG | change)
        assert error_info.value.code == ErrorCode.OUTPUT_CONFLICT


def test_check_compatible_rejects_directory_with_other_files(run):
    run.store.write("notes.txt", b"notes")
    with pytest.raises(PgaError, match="not a run") as error_info:
        run.check_compatible(CONFIG)
    assert error_info.value.code == ErrorCode.OUTPUT_CONFLICT


def test_settings_without_recipe_version_have_version_1(tmp_path):
    run = Run(tmp_path)
    run.store.write_json("settings.json", {"format_version": 1, **UNVERSIONED_CONFIG})
    assert run.check_compatible(CONFIG) == "int8"
    with pytest.raises(PgaError, match=r"recipe version 1, .* version 2"):
        run.check_compatible(CONFIG | {"recipe_version": 2})


@pytest.mark.parametrize(
    ("kind", "can_export"), [("generate", True), ("dialog", True), ("prepare", False)]
)
def test_recipe_version_mismatch_precedes_other_differences(tmp_path, kind, can_export):
    run = Run(tmp_path)
    run.begin(CONFIG | {"kind": kind, "recipe_version": 2})
    with pytest.raises(PgaError, match=r"version 2, .* version 3.*algorithm changed") as error_info:
        run.begin(CONFIG | {"kind": kind, "recipe_version": 3, "seed": 1})
    assert error_info.value.code == ErrorCode.RECIPE_VERSION_MISMATCH
    assert "Choose another `output`" in str(error_info.value)
    assert ("`pga export`" in str(error_info.value)) == can_export


def test_reading_ignores_recipe_version(tmp_path):
    run = Run(tmp_path)
    run.begin(CONFIG | {"kind": "generate", "recipe_version": 99})
    run.write_shard(0, [make_document("a")], "generate", {})
    run.finish(1)
    assert run.read_candidate_settings()["recipe_version"] == 99


def test_data_directory_loads_in_pandas_and_datasets(tmp_path):
    run = Run(tmp_path / "run")
    run.write_shard(0, [make_document("a")], "generate", {})
    run.write_shard(1, [make_document("b", reference="Gold.")], "generate", {})
    assert pd.read_parquet(tmp_path / "run/data")["id"].tolist() == ["a", "b"]
    dataset = datasets.Dataset.from_parquet(
        str(tmp_path / "run/data/*"), cache_dir=str(tmp_path / "cache")
    )
    assert dataset[1] == {
        "id": "b",
        "document": "Text.",
        "split": None,
        "reference": "Gold.",
        "truncated": False,
        "edus": [{"start": 0, "end": 5, "sentence": 0}],
        "summary": "Sum.",
        "candidates": [
            {
                "text": "Sum.",
                "plan": [0],
                "plan_score": None,
                "score": 0.5,
                "beam": 0,
                "faithfulness": None,
                "support": [],
            }
        ],
    }


def test_missing_bucket_error_names_url(s3):
    with pytest.raises(PgaError, match=r"s3://no-such-bucket/run: .*NoSuchBucket") as error_info:
        Run("s3://no-such-bucket/run").check_compatible(CONFIG)
    assert error_info.value.code == ErrorCode.STORAGE_ERROR


def test_default_output_depends_on_config(monkeypatch):
    monkeypatch.setenv("PGA_OUTPUT", "s3://bucket/runs/")
    output = get_default_output("my news", CONFIG)
    assert output.startswith("s3://bucket/runs/my-news-")
    assert get_default_output("my news", CONFIG) == output
    assert get_default_output("my news", CONFIG | {"seed": 1}) != output


def test_default_output_includes_recipe_version_unless_1():
    output = get_default_output("news", CONFIG)
    assert output == "runs/news-4f3ec893"
    assert get_default_output("news", UNVERSIONED_CONFIG) == output
    assert get_default_output("news", CONFIG | {"recipe_version": 2}) != output
