import json

import pandas as pd
import pytest

from pga.core.document import Label
from pga.core.errors import ErrorCode, PgaError
from pga.readers.dialog.columns import DialogColumns
from pga.readers.dialog.corpus import DialogCorpus
from pga.readers.dialog.labels import LabelTable
from pga.readers.dialog.speakers import Speakers
from tests import chats, tiny

SPEAKERS = Speakers(agents=("dana",), customers=("*",), ignored=("bot *",))


def read_dialogs(path, content=None, **options):
    if content is not None:
        path.write_text(content)
    return list(DialogCorpus(str(path), **options).iter_documents())


def describe_dialogs(dialogs):
    """Map each dialog's id to its error, or else to its turns, such as "c: Hi" and "a: Hello"."""
    return {
        dialog.id: dialog.error or [f"{turn.speaker[0]}: {turn.text}" for turn in dialog.turns]
        for dialog in dialogs
    }


def format_message_table(reply_time, other_time):
    """The first row is the agent's reply in dialog 007, which has the time `reply_time`."""
    return f"""ID,Ticket ID,Author,Sent At,Body
1,007,Dana,{reply_time},Done
2,8,Li,{other_time},Hello
3,007,Sam,{other_time},"My order, please"
4,007,Bot 2,{other_time},Please wait
5,8,Dana,{other_time},
"""


def format_twcs(*tweets):
    """Each tweet is (id, author, parent id). A numeric author is a customer."""
    lines = [chats.TWCS_HEADER]
    for tweet_id, author, parent_id in tweets:
        inbound = str(author).isdigit()
        created_at = f"Tue Oct 31 22:{tweet_id:02}:00 +0000 2017"
        lines.append(f"{tweet_id},{author},{inbound},{created_at},t{tweet_id},,{parent_id}\n")
    return "".join(lines)


def make_tweetsumm_row(dialog_id, tweet_ids, summaries=()):
    return {
        "conversation_id": dialog_id,
        "tweet_ids_sentence_offset": [{"tweet_id": tweet_id} for tweet_id in tweet_ids],
        "annotations": [{"abstractive": summary} for summary in summaries],
    }


def test_json_lines_have_turns_and_any_number_of_labels(tmp_path):
    turns = [{"role": "User", "content": "Help"}, {"role": "assistant", "content": "Yes"}]
    summaries = [{"customer": "Asks.", "agent": "Helps."}, {"customer": " ", "agent": "Agrees."}]
    rows = [
        {"conversation_id": "007", "messages": turns, "summaries": summaries},
        {"turns": turns, "customer": "A name", "labels": ["a tag"], "summary": "Whole."},
        {"id": 3, "ticket_id": 9, "turns": turns, "customer_summary": "Asks."},
    ]
    dialogs = read_dialogs(tiny.write_jsonl(tmp_path / "a.jsonl", rows))

    assert describe_dialogs(dialogs) == {
        dialog_id: ["c: Help", "a: Yes"] for dialog_id in ("007", "row-2", "3")
    }
    assert [dialog.labels for dialog in dialogs] == [
        [Label("Asks.", "Helps."), Label(None, "Agrees.")],
        [],
        [Label("Asks.", None)],
    ]
    assert dialogs[0].reference == "Asks. Helps."


@pytest.mark.parametrize(
    "invalid_line",
    [
        "{",
        "{}",
        '{"id": 9}',
        '{"turns": []}',
        '{"turns": "hi"}',
        '{"turns": [3]}',
        '{"turns": [{"speaker": "agent"}]}',
        '{"turns": [{"speaker": "agent", "text": [1]}]}',
        '{"turns": [{"speaker": "agent", "text": "a"}], "summaries": ["whole"]}',
    ],
)
@pytest.mark.parametrize("index", [0, 1])
def test_invalid_line_fails_individually(tmp_path, invalid_line, index):
    lines = [json.dumps(chats.make_row(1))]
    lines.insert(index, invalid_line)
    dialogs = read_dialogs(tmp_path / "a.jsonl", "\n".join(lines))

    assert dialogs[index].error.startswith(f"a.jsonl line {index + 1}:")
    expected_code = ErrorCode.INVALID_JSON if invalid_line == "{" else ErrorCode.INVALID_INPUT
    assert dialogs[index].error_code == expected_code
    assert [dialog.id for dialog in dialogs if not dialog.error] == ["chat-1"]


@pytest.mark.parametrize(
    "malformed_line", ["2,agent,Yes, it is", '2,agent,"It is "lost" again"', "2,agent"]
)
def test_malformed_message_fails_whole_dialog(tmp_path, malformed_line):
    lines = [
        "chat_id,speaker,text",
        "2,customer,Is it lost",
        malformed_line,
        "1,user,Hi",
        "1,agent,Hello",
    ]
    descriptions = describe_dialogs(read_dialogs(tmp_path / "a.csv", "\n".join(lines)))
    assert descriptions["2"] == "a.csv line 3: a message of the dialog cannot be read"
    assert descriptions["1"] == ["c: Hi", "a: Hello"]


def test_malformed_message_does_not_fail_same_id_in_other_split(tmp_path):
    header = "ID,speaker,text,chat_id\n"
    (tmp_path / "train.csv").write_text(header + "1,user,Hi,2\n2,agent,Yes, it is,2\n3")
    (tmp_path / "test.csv").write_text(header + "1,user,Hi,2\n2,user,Hi,2\n3,user,Hi,3")
    valid_keys = {dialog.key for dialog in read_dialogs(tmp_path) if not dialog.error}
    assert valid_keys == {("test", "2"), ("test", "3")}


@pytest.mark.parametrize(
    ("earlier_time", "later_time"),
    [
        ("2024-01-31 23:59:59.5", "2024-02-01T00:00"),
        ("2024-01-31T12:00+02:00", "2024-01-31T11:00Z"),
        ("31/01/2024 23:59", "01/02/2024 00:01"),
        ("1/31/2024 9:05 AM", "1/31/2024 1:00 PM"),
        ("9:59", "10:01"),
        ("2024-01-01 11:00:00 UTC", "2024-01-01 1:00 PM"),
        ("31/01/2024 09:59:30", "31/01/2024 10:00"),
        ("999", "1000"),
        ("Wed Nov 01 09:00:00 +0000 2017", "Thu Nov 02 08:00:00 +0000 2017"),
    ],
)
def test_messages_are_grouped_and_sorted_by_time(tmp_path, earlier_time, later_time):
    table = format_message_table(later_time, earlier_time)
    dialogs = read_dialogs(tmp_path / "a.csv", table, speakers=SPEAKERS)
    assert describe_dialogs(dialogs) == {
        "007": ["c: My order, please", "a: Done"],
        "8": ["c: Hello"],
    }


def test_messages_without_times_keep_row_order(tmp_path):
    frame = pd.DataFrame({"k": [1, 2, 1], "who": ["agent", "user", "user"], "what": list("abc")})
    frame.to_parquet(tmp_path / "a.parquet")
    columns = DialogColumns(text="what", id="k", speaker="who")
    dialogs = read_dialogs(tmp_path / "a.parquet", columns=columns)
    assert describe_dialogs(dialogs) == {"1": ["a: a", "c: c"], "2": ["c: b"]}


@pytest.mark.parametrize("invalid_time", ["soon", ""])
def test_invalid_time_fails_one_dialog(tmp_path, invalid_time):
    table = format_message_table(invalid_time, "2024-01-01")
    descriptions = describe_dialogs(read_dialogs(tmp_path / "a.csv", table, speakers=SPEAKERS))
    assert descriptions["007"].startswith(f"a.csv line 2: the time {invalid_time!r}")
    assert descriptions["8"] == ["c: Hello"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            format_message_table("1", "2"),
            {},
            "line 2: the speaker 'Dana' is unknown.*'Li', 'Sam', 'Bot 2'",
        ),
        (format_message_table("01/02/2024", "02/01/2024"), {"speakers": SPEAKERS}, "day or its"),
        ("id,speaker,text\n1,user,a\n2,agent,b\n3,user,c\n", {}, "`id_column`"),
        (format_message_table("0:01", "23:59"), {"speakers": SPEAKERS}, "past midnight"),
        ("id,speaker,text\n1,,a\n", {"speakers": SPEAKERS}, "speaker '' is unknown"),
        ("id,who,text\n1,user,a\n", {}, "no column for the speaker.*`speaker_column`"),
        ("id,speaker,text\n1,user,a\n", {"columns": DialogColumns(time="at")}, "no column 'at'"),
        ("id,speaker,text\n1,user,a\n", {"split": "test"}, "no split 'test'"),
        ("id,speaker,text\n", {}, "no usable dialog"),
    ],
)
def test_ambiguous_input_is_rejected(tmp_path, content, options, message):
    with pytest.raises(PgaError, match=message):
        read_dialogs(tmp_path / "a.csv", content, **options)


def test_duplicate_id_is_rejected(tmp_path):
    with pytest.raises(PgaError, match="'chat-1' is twice"):
        read_dialogs(tiny.write_jsonl(tmp_path / "a.jsonl", [chats.make_row(1)] * 2))


def test_tweets_are_threaded_by_customer(tmp_path):
    branching_thread = [(3, 100, "2.0"), (2, "shop", 1), (1, 100, ""), (4, "shop", 1)]
    announcement = [(10, "shop", ""), (11, 200, 10), (12, 300, 10)]
    company_replies = [(13, "shop", 11), (14, "shop", 13)]
    missing_parent = [(20, "shop", 99), (21, 400, 20)]
    cycle = [(30, "shop", 31), (31, "shop", 30)]
    table = format_twcs(*branching_thread, *announcement, *company_replies, *missing_parent, *cycle)
    descriptions = describe_dialogs(read_dialogs(tmp_path / "twcs.csv", table))

    cycle_turns = descriptions.pop("30", []) + descriptions.pop("31", [])
    assert sorted(cycle_turns) == ["a: t30", "a: t31"]
    assert descriptions == {
        "1": ["c: t1", "a: t2", "c: t3", "a: t4"],
        "10": ["a: t10"],
        "11": ["c: t11", "a: t13", "a: t14"],
        "12": ["c: t12"],
        "20": ["a: t20", "c: t21"],
    }


def test_tweetsumm_is_joined_to_tweets(tmp_path, monkeypatch):
    monkeypatch.setenv("PGA_DATA", str(tmp_path))
    with pytest.raises(PgaError, match=r"kaggle\.com"):
        list(DialogCorpus(dataset="tweetsumm").iter_documents())

    directory = tmp_path / "tweetsumm"
    directory.mkdir()
    summaries = [["Asks.", "Helps."], None, ["Asks.", "Is upset.", "The agent helps."]]
    rows = [make_tweetsumm_row("x", [1, 2], summaries), make_tweetsumm_row("y", [1, 7])]
    tiny.write_jsonl(directory / "final_valid_tweetsum.jsonl", rows)
    with pytest.raises(PgaError, match="only the ids"):
        read_dialogs(directory)

    (directory / "twcs.csv").write_text(format_twcs((2, "shop", 1), (1, 100, ""), (3, 200, "")))
    complete, incomplete = DialogCorpus(dataset="tweetsumm", split="validation").iter_documents()
    assert describe_dialogs([complete]) == {"x": ["c: t1", "a: t2"]}
    assert complete.labels == [
        Label("Asks.", "Helps."),
        Label("Asks. Is upset.", "The agent helps."),
    ]
    assert incomplete.error.endswith("has no tweet_id 7")
    assert list(describe_dialogs(read_dialogs(directory, with_tweetsumm=False))) == ["1", "3"]


def test_label_table_is_joined_by_id(tmp_path):
    rows = [chats.make_row(seed, labelled=False) for seed in (1, 2)]
    tiny.write_jsonl(tmp_path / "a.jsonl", rows)
    labels_path = tmp_path / "labels.csv"
    labels_path.write_text(
        "\ufeffID;Customer;Agent\r\nchat-2;A;B\r\nchat-2;C;\r\nchat-1;;\r\nx;D;E\r\n"
    )
    label_table = LabelTable(str(labels_path))
    dialogs = read_dialogs(tmp_path, labels=label_table)
    assert [dialog.labels for dialog in dialogs] == [[], [Label("A", "B"), Label("C", None)]]

    notes = []
    label_table.check_unused_labels(notes)
    assert "such as 'x'" in notes[0]
    with pytest.raises(PgaError, match="No dialog has"):
        LabelTable(str(labels_path)).check_unused_labels(notes)

    labels_path.write_text("id,customer,answer\nx,D,E\n")
    with pytest.raises(PgaError, match="no column 'agent'"):
        LabelTable(str(labels_path))


def test_newest_first_export_with_inline_labels_is_reordered(tmp_path):
    table = """chatId,role,date,time,text,split,Customer Summary
1,agent,2024-01-02,00:00,d,Dev,Asks.
1,user,2024-01-02,00:00,c,Dev,Asks.
1,agent,2024-01-01,23:59,b,Dev,
1,user,2024-01-01,23:59,a,Dev,
2,assistant,2024-01-01,10:00,Welcome,,
"""
    speakers = Speakers(agents=("*",), ignored=("assist*",))
    dialog, empty_dialog = read_dialogs(tmp_path / "a.csv", table, speakers=speakers)

    assert describe_dialogs([dialog]) == {"1": ["c: a", "a: b", "c: c", "a: d"]}
    assert (dialog.split, dialog.labels) == ("validation", [Label("Asks.", None)])
    assert empty_dialog.error == "a.csv line 6: the dialog has no message"
