import pytest
from hypothesis import given
from hypothesis import strategies as st

from pga.core.errors import ErrorCode
from pga.pipeline.run_stages import run_stages
from pga.stages.dialog.excerpt import build_excerpt, select_edus
from pga.stages.dialog.transcript import Transcriber
from pga.text.tokenizer import Tokenizer
from tests import chats, tiny

TOKENIZER = Tokenizer(tiny.make_bart_tokenizer())


def transcribe_lines(*lines):
    dialog = chats.parse_dialog(*lines)
    run_stages([Transcriber()], [dialog], batch_size=1)
    return dialog


def get_agent_excerpt(dialog, max_tokens):
    edu_indices = select_edus(dialog, "agent", TOKENIZER, max_tokens)
    text = build_excerpt(dialog, edu_indices).text
    assert TOKENIZER.encode(text, max_tokens).is_complete
    return text


def test_turn_is_one_line_without_handles_or_short_links():
    dialog = transcribe_lines(
        "c: @shop @12 Late &amp; wet.\nAgent: Refund!", "a: @1 https://t.co/a", "a: No"
    )
    assert dialog.text == "Customer: Late & wet. Agent: Refund!\nAgent: No\n"
    assert dialog.edu_texts() == ["Customer: Late & wet. ", "Agent: Refund!\n", "Agent: No\n"]
    assert dialog.get_sentence_indices() == [0, 0, 2]


def test_dialog_without_words_fails():
    dialog = transcribe_lines("c: @shop")
    assert dialog.error == "it has no message with any words"
    assert dialog.error_code == ErrorCode.INVALID_INPUT


@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=4))
def test_edus_partition_the_transcript(texts):
    dialog = transcribe_lines(*(f"c: {text}" for text in texts))
    assert "".join(dialog.edu_texts()) == dialog.text
    assert all(line.startswith("Customer: ") for line in dialog.text.splitlines())


def test_excerpt_of_a_long_dialog_omits_the_middle_turns():
    dialog = transcribe_lines(*(f"{'ca'[index % 2]}: turn {index}" for index in range(100)))
    lines = get_agent_excerpt(dialog, max_tokens=200).splitlines()
    turn_indices = [int(line.split()[-1]) for line in lines]
    leading_count = next(
        line_index for line_index, turn_index in enumerate(turn_indices) if line_index != turn_index
    )
    trailing_count = len(turn_indices) - leading_count
    assert turn_indices[leading_count:] == list(range(100 - trailing_count, 100))
    assert min(leading_count, trailing_count) >= 5
    assert get_agent_excerpt(dialog, max_tokens=5000) == dialog.text


def test_excerpt_includes_a_speaker_who_has_only_a_middle_turn():
    customer_lines = ["c: the ferry rose"] * 50
    dialog = transcribe_lines(*customer_lines, "a: paid", *customer_lines)
    assert "Agent: paid" in get_agent_excerpt(dialog, max_tokens=100)


@pytest.mark.parametrize(
    "middle_text", ["the ferry rose. " * 300, "river " * 900], ids=["sentences", "one_sentence"]
)
def test_excerpt_of_an_oversized_turn_keeps_the_start_and_end(middle_text):
    dialog = transcribe_lines("c: money", f"a: bird {middle_text} winter")
    text = get_agent_excerpt(dialog, max_tokens=200)
    assert text.startswith("Customer: money\nAgent: bird")
    assert text.endswith("winter\n")
