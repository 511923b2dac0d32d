import json

import pytest

from pga.core.errors import ErrorCode, PgaError
from pga.readers.files import InputFile
from pga.readers.formats import json_array
from pga.storage.factory import open_store
from tests.readers.input_files import read_documents, read_texts, write_files

STRICT_VALUES = [
    "0.1",
    "1E2",
    "-0.0",
    "1e-400",
    "9223372036854775807",
    r'"\ud83d\ude00 \u0000"',
    '{"item": [1, {"item": null}], "a": 1, "a": true}',
]
# The json module accepts these, but ijson rejects or alters them.
LENIENT_VALUES = [
    "NaN",
    "-Infinity",
    "1e400",
    "123456789012345678901234567890",
    '"a\tb\nc"',
    r'"\ud83d"',
    r'"\ud83d\n"',
    r'"\ud83d\u0041"',
    r'"\ud83d\ud83d\ude00"',
    r'"\ude00"',
]


def read_items(directory, content):
    write_files(directory, {"a.json": content})
    return list(json_array.iter_array_items(InputFile(open_store(directory), "a.json")))


@pytest.mark.parametrize("value", STRICT_VALUES + LENIENT_VALUES)
def test_items_equal_json_module_result_at_any_chunk_size(tmp_path, monkeypatch, value):
    content = f'[{{"a": 1}}, {{"a": {value}}}, {{"a": 3}}]'
    # Unlike ==, repr compares NaN as equal, and distinguishes floats from ints and Decimals.
    expected = repr(json.loads(content, strict=False))
    for chunk_size in range(1, len(content) + 1):
        monkeypatch.setattr(json_array, "_CHUNK_CHARACTERS", chunk_size)
        assert repr(read_items(tmp_path, content)) == expected, chunk_size


def test_in_memory_limit_applies_only_to_non_strict_json(tmp_path, monkeypatch):
    monkeypatch.setattr(json_array, "_MAX_IN_MEMORY_CHARACTERS", 10)
    assert len(read_items(tmp_path, f"[{', '.join(STRICT_VALUES)}]")) == len(STRICT_VALUES)
    with pytest.raises(PgaError, match=r"a\.json is not strict JSON at or after item 3 ") as raised:
        read_items(tmp_path, '[{}, {}, {"a": NaN}]')
    assert raised.value.code == ErrorCode.INVALID_JSON


def test_array_may_be_empty_or_have_trailing_comma(tmp_path):
    write_files(tmp_path, {"a.json": " [ ]\n", "b.json": '[{"text": "x,]"},\n]\n'})
    assert read_texts(tmp_path) == ["x,]"]


def test_invalid_items_fail_individually(tmp_path):
    write_files(tmp_path, {"a.json": r'[{"text": "a"}, 5, {"text": "\ud83d"}, {"text": "b"}]'})
    first, number, surrogate, last = read_documents(tmp_path)
    assert (first.text, last.text) == ("a", "b")
    assert number.error == "a.json item 2: the row is not a JSON object"
    assert surrogate.error.startswith("a.json item 3: character 0 is half of a surrogate pair")


def test_syntax_error_after_limit_is_not_reached(tmp_path):
    write_files(tmp_path, {"a.json": '[{"text": "a"}, {"text": "b"}, {"text": c'})
    assert read_texts(tmp_path, limit=2) == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"text": "a"},\n{"text": b},\n{}]', "a.json line 3 cannot be read"),
        ('[{"text": "a"},\n{"text": "b"}', "a.json line 2 cannot be read"),
        ('[{"text": "a"}]\n[{"text": "b"}]', "a.json line 2 .*Extra data"),
        ('[{"text": "a"}]\n"unterminated', "a.json line 2 .*Extra data"),
        ('[{"text": "a"}, {"id": ' + "9" * 5000 + "}]", "a.json cannot be read .* item 2"),
        ('[{"a": ' + "[" * 200_000 + "]" * 200_000 + "}]", "a.json cannot be read .* item 1"),
    ],
    ids=["syntax", "truncated", "second array", "trailing string", "too many digits", "nesting"],
)
def test_malformed_array_error_has_location(tmp_path, content, message):
    with pytest.raises(PgaError, match=message) as raised:
        read_documents(write_files(tmp_path, {"a.json": content}))
    assert raised.value.code == ErrorCode.INVALID_JSON


def test_item_over_size_limit_stops_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(json_array, "_CHUNK_CHARACTERS", 16)
    monkeypatch.setattr(json_array, "MAX_RECORD_CHARACTERS", 100)
    small_items = [{"text": "x" * 80}] * 3
    assert read_items(tmp_path, json.dumps(small_items)) == small_items
    with pytest.raises(PgaError, match=r"a\.json item 4 is over the limit") as raised:
        read_items(tmp_path, json.dumps([*small_items, {"text": "x" * 300}]))
    assert raised.value.code == ErrorCode.INPUT_TOO_LARGE
