from dataclasses import replace

import pyarrow as pa

from pga.core.document import Candidate, Document, Edu, Label, Origin, Plan, SentenceSupport, Turn
from pga.core.errors import ErrorCode
from pga.runs.schema import (
    build_passthrough_schema,
    documents_to_table,
    get_origin,
    load_pickled_passthrough_columns,
    table_to_documents,
)

DIALOG = Document(
    "a",
    "Hello.",
    edus=[Edu(0, 6, 0)],
    candidates=[Candidate("Sum.", (0,), -1.0, 0.5, 2, perspective="agent", prefixed=True)],
    turns=[Turn("agent", "Hello.")],
    labels=[Label(None, "Greets.")],
)


def test_dialog_row_uses_stored_field_names():
    [row] = documents_to_table([DIALOG], "dialog").to_pylist()
    assert row["edus"] == [{"start": 0, "end": 6, "sentence": 0}]
    assert row["turns"] == [{"speaker": "agent", "text": "Hello."}]
    assert row["labels"] == [{"customer": None, "agent": "Greets."}]
    assert row["candidates"] == [
        {
            "text": "Sum.",
            "plan": [0],
            "plan_score": -1.0,
            "score": 0.5,
            "beam": 2,
            "perspective": "agent",
            "prefixed": True,
        }
    ]


def test_faithfulness_is_stored_only_in_article_runs():
    support = (SentenceSupport(0, 4, 0.5, ((0, 2), (3, 6))),)
    article = Document(
        "a", "Hello.", candidates=[Candidate("Sum.", faithfulness=0.5, support=support)]
    )
    table = documents_to_table([article], "generate")
    assert table_to_documents(table) == [article]
    [candidate] = table.to_pylist()[0]["candidates"]
    spans = [{"start": 0, "end": 2}, {"start": 3, "end": 6}]
    assert candidate["faithfulness"] == 0.5
    assert candidate["support"] == [
        {"start": 0, "end": 4, "faithfulness": 0.5, "source_spans": spans}
    ]

    cache_table = documents_to_table([article], "cache")
    [candidate] = cache_table.to_pylist()[0]["candidates"]
    assert list(candidate) == ["text", "plan", "plan_score", "score", "beam"]
    assert table_to_documents(cache_table)[0].candidates == [Candidate("Sum.")]


def test_input_rows_round_trip():
    dialog = replace(DIALOG, plans=[Plan((0,), None)])
    failed_document = Document("b", "", error="empty", error_code=ErrorCode.INVALID_INPUT)
    table = documents_to_table(
        [replace(dialog, passthrough_columns={"topic": 1}), failed_document], "input"
    )
    documents = table_to_documents(table)
    assert documents == [dialog, failed_document]
    assert documents[1].error_code is ErrorCode.INVALID_INPUT
    assert load_pickled_passthrough_columns(table) == [{"topic": 1}, {}]


def test_origin_metadata_uses_stored_keys():
    schema = build_passthrough_schema([pa.field("topic", pa.string())], "xsum")
    assert schema.metadata == {b"pga": b'{"dataset": "xsum", "kept": ["topic"]}'}
    assert get_origin(schema) == Origin("xsum", ("topic",))
