import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pga.core.errors import ErrorCode, PgaError
from pga.readers import files
from pga.readers.corpus import Corpus
from pga.readers.formats import json_array
from tests.readers.input_files import (
    format_table,
    read_documents,
    read_ids,
    read_rows,
    read_texts,
    write_files,
)

EXPECTED_ROWS = [("007", 'Café, "one";\ntwo.', "One."), ("b", "Three.", None)]
OBJECTS = [dict(zip(("id", "text", "summary"), row, strict=True)) for row in EXPECTED_ROWS]
TABLE_ROWS = [("ID", " Article", "Highlights"), *EXPECTED_ROWS]
CSV = 'id,text,summary\n007,"Café, ""one"";\ntwo.",One.\nb,Three.,\n'
EQUIVALENT_FILES = {
    "a.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons.csv.gz": format_table(TABLE_ROWS, ";"),
    "hint.csv": "sep=;\n" + format_table(TABLE_ROWS, ";"),
    "a.tsv": format_table(TABLE_ROWS, "\t"),
    "blank.csv": "\n,,\n" + CSV.replace("b,", "\n,,\nb,") + ",,\n",
    "concatenated.csv": CSV.replace("b,", '\ufeff"id",text,summary\nb,'),
    "spaced.csv": 'id, text, summary\n007, "Café, ""one"";\ntwo.", One.\nb, Three.,',
    "a.json": json.dumps(OBJECTS),
    "indented.json.gz": "\ufeff\n" + json.dumps(OBJECTS, indent=2).replace("\n", "\r\n"),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_table_variants_yield_same_rows(tmp_path, name):
    write_files(tmp_path, {name: EQUIVALENT_FILES[name]})
    assert read_rows(tmp_path / name) == EXPECTED_ROWS


@given(texts=st.lists(st.text('a ,;"\n[]{}\\é').filter(str.strip), min_size=1, max_size=5))
def test_any_text_round_trips_through_csv_tsv_and_json_array(tmp_path_factory, texts):
    rows = [("text", "n"), *((text, 1) for text in texts)]
    directory = write_files(
        tmp_path_factory.mktemp("round_trip"),
        {
            "a.csv": format_table(rows),
            "b.tsv": format_table(rows, "\t"),
            "c.json": json.dumps([{"text": text} for text in texts], indent=1),
        },
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_array, "_CHUNK_CHARACTERS", 3)
        assert read_texts(directory) == 3 * texts


def test_malformed_csv_rows_fail_individually(tmp_path):
    lines = ["id,text", '1,"Never closed', "2,Good.", '3,"Good, too."', "4,One, two", "5", "6,End."]
    documents = read_documents(write_files(tmp_path, {"a.csv": "\n".join(lines)}))

    assert [document.id for document in documents if not document.error] == ["2", "3", "6"]
    failed_documents = [document for document in documents if document.error]
    expected_prefixes = [
        "a.csv line 2: a quote is not closed",
        "a.csv line 5: the row has 3 fields and ",
        "a.csv line 6: the row has 1 fields and ",
    ]
    for document, prefix in zip(failed_documents, expected_prefixes, strict=True):
        assert document.error.startswith(prefix)
        assert document.error_code == ErrorCode.PARSE_ERROR


def test_continuation_lines_of_malformed_field_are_not_documents(tmp_path):
    lines = [
        'id,text,"a',
        'note"',
        '1,"A 5" nail.',
        "Two, and, more.",
        'Three, too, yes."',
        "2,ok,",
    ]
    malformed, valid = read_documents(write_files(tmp_path, {"a.csv": "\n".join(lines)}))
    assert malformed.error.startswith("a.csv lines 3 to 5: a quote")
    assert valid.text == "ok"


@pytest.mark.parametrize(
    "content_by_name",
    [{"a.csv": 'text\nA, b.\n"C; d."'}, {"b.source": "A, b.\rC; d.\r"}],
    ids=["single-column CSV", "carriage returns only"],
)
def test_delimiter_and_line_feed_are_optional(tmp_path, content_by_name):
    assert read_texts(write_files(tmp_path, content_by_name)) == ["A, b.", "C; d."]


def test_unquoted_tsv_preserves_literal_quotes(tmp_path):
    texts = ['"No," she said.', '"Open', "Plain.", 'Closed."']
    write_files(tmp_path, {"a.tsv": "text\tn\n" + "".join(f"{text}\t1\n" for text in texts)})
    assert read_texts(tmp_path) == texts


@pytest.mark.parametrize(
    ("content_by_name", "message"),
    [
        ({"a.csv": "Export of May,,\n\n" + CSV}, "a.csv line 1 looks like a title.* line 3"),
        ({"a.csv": "Article,\n" + CSV}, "a.csv line 1 looks like a title"),
        ({"a.csv": "id,text\n" + '2","cut\n' * 500}, "too many stray quotes"),
        ({"a.csv": "text,Article\na,b"}, "a.csv line 1: both 'text' and 'Article'"),
        ({"a.csv": "text,text\na,b"}, "a.csv line 1: both 'text' and 'text'.* Rename"),
        ({"a.csv": "n;body\n1;a"}, "a.csv line 1 has no column for the text .* 'n', 'body'"),
        ({"a.csv": CSV + "007,x,y"}, "'007' is on both a.csv line 2 and a.csv line 5"),
        ({"a.source": "a\nb\n", "a.target": "a\n"}, "not aligned: a.target has no line 2"),
        ({"a.target": "a\n"}, "a.target has no .source file"),
        ({"a.xlsx": "a"}, "has no .jsonl, .* file"),
    ],
)
def test_ambiguous_file_error_names_file_and_line(tmp_path, content_by_name, message):
    with pytest.raises(PgaError, match=message):
        read_rows(write_files(tmp_path, content_by_name))


@pytest.mark.parametrize(
    ("name", "content", "line_number"),
    [
        ("a.csv", CSV.encode("cp1252"), 2),
        ("a.csv", CSV.encode("utf-16-le"), 1),
        ("a.jsonl", '{"text": "a"}'.encode("utf-16"), 1),
        ("a.jsonl", b'{"text": "a"}\n{"text": "caf\xe9"}', 2),
        ("x/a.txt", b"a\n\xe9", 2),
    ],
)
def test_invalid_utf8_error_names_file_and_line(tmp_path, name, content, line_number):
    with pytest.raises(PgaError, match=f"{name} line {line_number} is not UTF-8") as raised:
        read_rows(write_files(tmp_path, {name: content}))
    assert raised.value.code == ErrorCode.PARSE_ERROR


def test_truncated_gzip_file_is_rejected(tmp_path):
    content = "\n".join(map(json.dumps, OBJECTS)).encode()
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(content)[:-12])
    with pytest.raises(PgaError, match="Check that the file is complete") as raised:
        read_rows(tmp_path / "a.jsonl.gz")
    assert raised.value.code == ErrorCode.CORRUPT_DATA


def test_text_file_ids_are_relative_paths(tmp_path):
    story = "\ufeffOne.\r\n\r\nTwo.\r\n\r\n@highlight\r\n\r\nA\r\n\r\n@highlight\r\n\r\nB"
    write_files(
        tmp_path, {"val/1.story": story, "train crash.story.gz": "Three.", "README.txt": "No."}
    )
    with Corpus(str(tmp_path)).materialize() as corpus:
        rows = [
            (document.id, document.split, document.text, document.reference)
            for document in corpus.read_documents(range(2))
        ]
    assert rows == [
        ("train crash", None, "Three.", None),
        ("val/1", "validation", "One.\n\nTwo.", "A\nB"),
    ]
    assert corpus.notes == (f"Files skipped in {tmp_path}: 1 .txt.",)
    assert read_rows(f"{tmp_path}/*.txt") == [("README", "No.", None)]


def test_source_and_target_are_aligned_by_line_feeds_only(tmp_path):
    write_files(
        tmp_path, {"test.source": "One\rtwo.\r\n\nThree.\n\n\n", "test.target.gz": "A\n\nB"}
    )
    expected_rows = [("row-1", "One\rtwo.", "A"), ("row-2", "Three.", "B")]
    assert read_rows(tmp_path, split="test") == expected_rows
    assert read_rows(tmp_path / "test.target.gz") == expected_rows


def test_oversized_source_line_fails_individually(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_RECORD_CHARACTERS", 20)
    write_files(tmp_path, {"a.source": "x" * 50 + "\nShort.\n", "a.target": "A\nB\n"})
    oversized, valid = read_documents(tmp_path)
    assert oversized.error_code == ErrorCode.INPUT_TOO_LARGE
    assert (valid.text, valid.reference) == ("Short.", "B")


@pytest.mark.parametrize("storage", ["local", "s3"])
def test_globs_and_directories_list_files_in_order(tmp_path, s3_url, storage):
    parquet_buffer = io.BytesIO()
    pq.write_table(pa.table({"id": ["p"], "text": ["x"]}), parquet_buffer)
    csv_names = ("a.csv", "a/b.csv.gz", "a/c/d.csv", "[e].csv")
    content_by_name = {name: f"id,text\n{name},x" for name in csv_names}
    content_by_name |= {"p.parquet": parquet_buffer.getvalue(), ".hidden/a.csv": "x"}
    root = write_files(s3_url if storage == "s3" else tmp_path, content_by_name)

    expected_ids_by_suffix = {
        "": ["[e].csv", "a/b.csv.gz", "a/c/d.csv", "a.csv", "p"],
        "/*.csv": ["[e].csv", "a.csv"],
        "/**/*.csv": ["[e].csv", "a/c/d.csv", "a.csv"],
        "/a/*": ["a/b.csv.gz", "a/c/d.csv"],
        "/[e].csv": ["[e].csv"],
    }
    for suffix, expected_ids in expected_ids_by_suffix.items():
        assert read_ids(root + suffix) == expected_ids, suffix


def test_only_documents_over_size_limit_fail(tmp_path):
    lengths = [2_000_000, 10_000_001, 65_000_000, 1]
    write_files(tmp_path, {"a.csv": "text\n" + "".join("x" * length + "\n" for length in lengths)})
    documents = read_documents(tmp_path)

    assert [len(document.text) for document in documents] == [2_000_000, 0, 0, 1]
    for document, line_number in zip(documents[1:3], (3, 4), strict=True):
        cause = "the row is over the limit of 10,000,000 characters"
        assert document.error == f"a.csv line {line_number}: {cause}"
        assert document.error_code == ErrorCode.INPUT_TOO_LARGE
