"""Runs store the fingerprint, so the expected values in this file must never change."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pga.readers.columns import Columns
from pga.readers.corpus import Corpus
from pga.readers.dialog.corpus import DialogCorpus
from tests.tiny import write_jsonl

TEXT = "Café, one. Two."
ARTICLE = {"id": "007", "text": TEXT, "reference": "One.", "split": "test"}
EDUS = {"edus": [[0, 5], [6, 10], [11, 15]], "sentences": [[0, 10], [11, 15]]}
CANDIDATES = ["Plain.", {"text": "Planned.", "plan": [0, 2], "plan_score": -0.25, "beam": 3}]
TURNS = [{"speaker": "user", "text": "Où?"}, {"speaker": "agent", "text": "Here."}]
LABELS = [{"customer": "Asks.", "agent": "Answers."}, {"agent": "Replies."}]

# Each case is the input and the first 16 digits of its fingerprint.
ARTICLE_CASES = {
    "plain": ([ARTICLE, {"text": "No id."}], "ef7e49d43eaaa7ea"),
    "failed row": ([ARTICLE, {"id": "b", "text": ""}], "7c02dbde047d0272"),
    "edus": ([ARTICLE | EDUS], "bdac691fe0879ac6"),
    "plans": ([ARTICLE | EDUS | {"plans": [[2, 0], [1]]}], "80f1c6c1343f1ec6"),
}
DIALOG_CASES = {
    "turns": ({"id": "a", "turns": TURNS}, "96a1a685ffbc9d07"),
    "labels": ({"id": "a", "turns": TURNS, "summaries": LABELS}, "f33472093104b709"),
}
TIMESTAMPS = [datetime(2020, 1, 2), datetime(2020, 1, 2, 3, 4, 5), datetime(2020, 1, 2, 3, 4, 0, 6)]
PASSTHROUGH_CASES = {
    "string": (pa.array(["é", None]), "bc97725da6a5328a"),
    "integer": (pa.array([1, 2**64 - 1], pa.uint64()), "d815b84ac88aecc0"),
    "float": (pa.array([0.1, 1e20, float("nan")]), "2c171af338d6c410"),
    "bool": (pa.array([True, False]), "ffa507697c947f5e"),
    "bytes": (pa.array([b"\x00\xff'", b"'\"\n"]), "efef80f92315f24e"),
    "decimal": (pa.array([Decimal("1.50"), Decimal("-0.000000001")]), "7f1c728daa15faa1"),
    "date": (pa.array([date(2020, 1, 2)]), "cf88bdb49b3ee7d6"),
    "time": (pa.array([time(0, 0), time(3, 4, 5), time(3, 4, 0, 6)]), "070bb1a455085310"),
    "timestamp": (pa.array(TIMESTAMPS), "fe1243a37ddf70cd"),
    "timestamp with zone": (pa.array(TIMESTAMPS, pa.timestamp("us", "UTC")), "4af17e3f2b90fc84"),
    "timestamp with offset": (
        pa.array(TIMESTAMPS, pa.timestamp("us", "+02:00")),
        "cb0cd237e7b7af48",
    ),
    "repeated local time": (
        pa.array([1603589400], pa.timestamp("s", "Europe/Paris")),
        "914428a9b188e720",
    ),
    "nanosecond timestamp": (pa.array(TIMESTAMPS, pa.timestamp("ns")), "ef8086697a6a57c5"),
    "duration": (
        pa.array([timedelta(0), timedelta(days=-1, seconds=2, microseconds=3)]),
        "e2df85373ac69e8a",
    ),
    "nanosecond duration": (pa.array([1500], pa.duration("ns")), "8d802497a0de50f7"),
    "uuid": (pa.array([bytes(range(16))], pa.uuid()), "2385509749f85dfe"),
    "nested": (pa.array([{"b": [date(2020, 1, 2)], "a": {"c": 1}}]), "3001389523535725"),
    "map": (pa.array([[("b", 1), ("a", 2)]], pa.map_(pa.string(), pa.int64())), "c593b6e34ac7f16c"),
}


def get_fingerprint(corpus):
    with corpus.materialize() as materialized_corpus:
        return materialized_corpus.fingerprint


@pytest.mark.parametrize(("rows", "expected"), ARTICLE_CASES.values(), ids=ARTICLE_CASES)
def test_article_fingerprint_is_stable(tmp_path, rows, expected):
    corpus = Corpus(write_jsonl(tmp_path / "a.jsonl", rows), with_edus=True, with_plans=True)
    assert get_fingerprint(corpus).startswith(expected)


def test_candidate_fingerprint_is_stable(tmp_path):
    row = ARTICLE | EDUS | {"candidates": CANDIDATES, "plans": [1], "url": "u"}
    corpus = Corpus(
        write_jsonl(tmp_path / "a.jsonl", [row]),
        columns=Columns(passthrough=("url",)),
        required_fields=("candidates",),
        with_edus=True,
        with_plans=True,
    )
    assert get_fingerprint(corpus).startswith("f10669b0d9507813")


@pytest.mark.parametrize(("row", "expected"), DIALOG_CASES.values(), ids=DIALOG_CASES)
def test_dialog_fingerprint_is_stable(tmp_path, row, expected):
    corpus = DialogCorpus(write_jsonl(tmp_path / "a.jsonl", [row]))
    assert get_fingerprint(corpus).startswith(expected)


@pytest.mark.parametrize(("column", "expected"), PASSTHROUGH_CASES.values(), ids=PASSTHROUGH_CASES)
def test_passthrough_fingerprint_is_stable(tmp_path, column, expected):
    path = str(tmp_path / "a.parquet")
    pq.write_table(pa.table({"text": [TEXT] * len(column), "extra": column}), path)
    corpus = Corpus(path, columns=Columns(passthrough=("extra",)))
    assert get_fingerprint(corpus).startswith(expected)


def test_fingerprint_depends_on_documents_and_not_on_format(tmp_path):
    rows = [ARTICLE, ARTICLE | {"id": "b", "reference": None}]
    parquet_path = str(tmp_path / "a.parquet")
    pq.write_table(pa.Table.from_pylist(rows), parquet_path)
    jsonl_path = write_jsonl(tmp_path / "a.jsonl", rows)
    edited_path = write_jsonl(tmp_path / "b.jsonl", [rows[0], rows[1] | {"text": "Edited."}])

    fingerprint = get_fingerprint(Corpus(jsonl_path))
    assert get_fingerprint(Corpus(parquet_path)) == fingerprint
    assert get_fingerprint(Corpus(edited_path)) != fingerprint
