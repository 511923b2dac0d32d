import gzip
import json
from datetime import date

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pga.core.document import Edu
from pga.core.errors import ErrorCode, PgaError
from pga.readers.columns import Columns
from pga.readers.corpus import Corpus
from pga.runs.run import Run
from pga.runs.schema import documents_to_table
from tests.readers.input_files import format_table, read_documents, read_ids, read_rows, write_files
from tests.tiny import write_jsonl

ROWS = [
    {"id": "007", "document": "Caf\u00e9 one.\u2028Two.", "reference": "One."},
    {"id": "b", "document": "Three.", "reference": None},
]
EXPECTED_ROWS = [tuple(row.values()) for row in ROWS]
JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS).encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", JSON_LINES),
        ("a.jsonl.gz", gzip.compress(JSON_LINES, mtime=0)),
        ("A.JSONL", b"\xef\xbb\xbf" + JSON_LINES.replace(b"\n", b"\r\n\r\n")),
        (
            "a.json",
            JSON_LINES.rstrip().replace(b"document", b"Article").replace(b"reference", b"summary"),
        ),
    ],
    ids=["plain", "gzip", "windows", "default column names"],
)
def test_json_lines_variants_yield_same_rows(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_rows(tmp_path / name) == EXPECTED_ROWS
    assert read_rows(tmp_path) == EXPECTED_ROWS


def test_hugging_face_datasets_preserve_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    rows_by_split = {"train": ROWS[:1], "test": ROWS}
    saved_path = str(tmp_path / "saved")
    datasets.DatasetDict(
        {split: datasets.Dataset.from_list(rows) for split, rows in rows_by_split.items()}
    ).save_to_disk(saved_path)
    repo_path = tmp_path / "repo"
    repo_path.mkdir()
    for split, rows in rows_by_split.items():
        write_jsonl(repo_path / f"{split}.jsonl", rows)

    for source in ({"input": saved_path}, {"input": repo_path}, {"dataset": str(repo_path)}):
        splits = sorted(document.split for document in read_documents(**source))
        assert splits == ["test", "test", "train"]
        assert read_rows(**source, split="test") == EXPECTED_ROWS
        with pytest.raises(PgaError, match="dev"):
            read_rows(**source, split="dev")


def test_corpus_reads_from_s3(s3_url):
    write_files(s3_url, {"in/a.jsonl": JSON_LINES, "input-with-same-prefix.jsonl": "{}"})
    assert read_rows(f"{s3_url}/in/a.jsonl") == EXPECTED_ROWS
    assert read_rows(f"{s3_url}/in") == EXPECTED_ROWS


def test_invalid_rows_fail_individually_with_line_and_code(tmp_path):
    cases = [
        ('{"id": 1}', "missing", ErrorCode.INVALID_INPUT),
        ('{"text": " "}', "empty", ErrorCode.INVALID_INPUT),
        ("{broken", "not valid JSON", ErrorCode.INVALID_JSON),
        ("[1]", "not a JSON object", ErrorCode.INVALID_INPUT),
        ('{"text": 5}', "type int", ErrorCode.INVALID_INPUT),
        ('{"text": "\\ud800"}', "surrogate", ErrorCode.INVALID_INPUT),
    ]
    lines = [line for line, _, _ in cases] + ['{"text": "Good."}']
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    with Corpus(str(tmp_path / "a.jsonl")).materialize() as corpus:
        *failed_documents, valid_document = corpus.read_documents(range(corpus.document_count))

    for index, (document, (_, cause, code)) in enumerate(zip(failed_documents, cases, strict=True)):
        assert document.error.startswith(f"a.jsonl line {index + 1}:")
        assert cause in document.error
        assert document.error_code == code
    assert failed_documents[0].id == "1"
    assert (valid_document.id, valid_document.error) == ("row-7", None)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            b'{"body": "x"}',
            {},
            "no column for the text .* it has 'body'. Name one with `text_column`",
        ),
        (JSON_LINES, {"columns": Columns(reference="gold")}, "no column 'gold'"),
        (b'{"text": "x"}', {"required_fields": ("reference",)}, "no column for the reference"),
        (b'{"text": "x", "article": "y"}', {}, "line 1: both 'text' and 'article'"),
        (JSON_LINES + JSON_LINES, {}, "'007' is on both a.jsonl line 1 and a.jsonl line 3"),
        (b"", {}, "it is empty"),
        (b'{"text": ""}', {}, "no usable row .*line 1: the text is empty"),
        (b'{\n"text": "x"\n}', {}, "no usable row .* JSON must be an array of objects"),
    ],
)
def test_corpus_level_errors_name_their_cause(tmp_path, content, options, message):
    (tmp_path / "a.jsonl").write_bytes(content)
    with pytest.raises(PgaError, match=message) as raised:
        read_rows(tmp_path / "a.jsonl", **options)
    assert raised.value.code == ErrorCode.INVALID_INPUT


def test_valid_documents_report_failed_count_in_notes(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": ""}, {"text": "x"}, {"text": 1}])
    notes = []
    assert [document.id for document in Corpus(path).iter_valid_documents(notes)] == ["row-2"]
    assert notes == [
        "Rows that cannot be used: 2 (the first is a.jsonl line 1: the text is empty)."
    ]


def test_input_edus_are_made_contiguous(tmp_path):
    text = "Ab, cd. Ef.\n"
    rows = [
        {"text": text, "edus": [[0, 3], [4, 7], [8, 11]], "sentences": [[0, 7], [8, 11]]},
        {"text": text, "edus": [[4, 99]]},
    ]
    valid, out_of_bounds = read_documents(write_jsonl(tmp_path / "a.jsonl", rows), with_edus=True)
    assert valid.edus == [Edu(0, 4, 0), Edu(4, 8, 0), Edu(8, 12, 1)]
    assert "not ascending character spans" in out_of_bounds.error


def test_edus_and_plans_are_read_from_csv(tmp_path):
    text = "Ab,\n cd.  Ef."
    edus = json.dumps(["Ab,", "cd.", "Ef."])
    rows = [
        ("text", "EDUs", "sentences", "plans"),
        (text, edus, json.dumps(["Ab, cd.", "Ef."]), "[[2, 0], [1]]"),
        (text, "", "", ""),
        (text, edus, "", "[3]"),
        (text, "", "", "[0]"),
        (text, '["Ab,", "Ef."]', "", ""),
    ]
    write_files(tmp_path, {"a.csv": format_table(rows)})
    planned, plain, *failed_documents = read_documents(tmp_path, with_edus=True, with_plans=True)

    assert planned.edu_texts() == ["Ab,\n ", "cd.  ", "Ef."]
    assert planned.get_sentence_indices() == [0, 0, 1]
    assert [plan.edus for plan in planned.plans] == [(0, 2), (1,)]
    assert (plain.edus, plain.plans, plain.error) == ([], [], None)
    causes = ["out of range", "no edus", "item 2 does not match"]
    for document, cause in zip(failed_documents, causes, strict=True):
        assert cause in document.error


def test_materialized_corpus_reads_any_range(tmp_path):
    rows = [{"id": index, "text": "x"} for index in range(700)]
    with Corpus(write_jsonl(tmp_path / "a.jsonl", rows), limit=600).materialize() as corpus:
        assert corpus.document_count == 600
        for indices in (range(1), range(250, 520), range(256, 512), range(599, 600)):
            documents = corpus.read_documents(indices)
            assert [int(document.id) for document in documents] == list(indices)


def test_passthrough_columns_have_one_type_across_shards(tmp_path):
    rows = [
        {"text": "x", "N": index, "mixed": index, "late": None, "empty": {}} for index in range(300)
    ]
    rows[-1] |= {"N": 0.5, "mixed": "many", "late": [True]}
    write_jsonl(tmp_path / "a.jsonl", rows)
    pq.write_table(pa.table({"text": ["x"], "day": [date(2020, 1, 2)]}), tmp_path / "b.parquet")
    names = ("n", "mixed", "late", "empty", "day")
    with Corpus(str(tmp_path), columns=Columns(passthrough=names)).materialize() as corpus:
        shards = [
            documents_to_table(
                corpus.read_documents(indices), "generate", corpus.passthrough_schema
            )
            for indices in corpus.get_shard_ranges(99)
        ]

    output_rows = pa.concat_tables(shards).select(names).to_pylist()
    assert [list(output_rows[index].values()) for index in (1, 299, 300)] == [
        [1.0, "1", None, "{}", None],
        [0.5, "many", [True], "{}", None],
        [None, None, None, None, date(2020, 1, 2)],
    ]


@pytest.mark.parametrize(
    ("name", "message"), [("url", "no column 'url'"), ("Summary", "'summary' is reserved")]
)
def test_missing_or_reserved_passthrough_column_is_rejected(tmp_path, name, message):
    path = write_jsonl(tmp_path / "a.jsonl", ROWS)
    with pytest.raises(PgaError, match=message):
        read_rows(path, columns=Columns(passthrough=(name,)))


def test_directory_infers_splits_and_excludes_nested_runs(tmp_path):
    (tmp_path / "test").mkdir()
    for name in ("test/a", "test_1", "testimony", "train"):
        write_jsonl(tmp_path / f"{name}.jsonl", [{"id": name, "text": "x"}])
    Run(tmp_path / "runs/earlier").begin({})

    assert read_ids(tmp_path) == ["test/a", "test_1", "testimony", "train"]
    assert read_ids(tmp_path, split="test", default_split="train") == ["test/a", "test_1"]
    assert read_ids(tmp_path, default_split="train") == ["testimony", "train"]
