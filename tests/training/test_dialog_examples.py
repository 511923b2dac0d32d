from dataclasses import replace

import pytest

from pga import PgaError
from pga.core.document import Label, Turn
from pga.core.errors import ErrorCode
from pga.stages.dialog.heuristics import Heuristic
from pga.training.dialog.examples import build_labelled_examples, build_weak_examples
from pga.training.dialog.sampling import sample_dialogs, sample_one_label
from pga.training.dialog.splits import DialogSplits
from tests import chats

DIALOG = chats.parse_dialog(
    "c: hi there",
    "a: how can I help you",
    "c: @shop my order is late",
    "a: it will come on Monday, we hope",
    "c: that is far too late for me",
)


def make_splits(dialogs, *, weak_size=1000, notes=None, **other_dialogs):
    notes = [] if notes is None else notes
    return DialogSplits.from_dialogs(
        dialogs, weak_size=weak_size, seed=0, notes=notes, **other_dialogs
    )


@pytest.mark.parametrize(
    ("heuristic_name", "perspective", "expected_label"),
    [
        ("lead", "customer", "my order is late"),
        ("long", "customer", "that is far too late for me"),
        ("lead", "agent", "how can I help you"),
        ("long", "agent", "it will come on Monday, we hope"),
    ],
)
def test_weak_label_is_heuristic_utterance(heuristic_name, perspective, expected_label):
    silent_dialog = chats.parse_dialog("c: x" if perspective == "agent" else "a: x")
    heuristic = Heuristic.from_name(heuristic_name)
    masked_heuristic = Heuristic.from_name(f"{heuristic_name}-masked")
    [example] = build_weak_examples([DIALOG, silent_dialog], perspective, heuristic)
    [masked_example] = build_weak_examples([DIALOG], perspective, masked_heuristic)
    assert example.reference == masked_example.reference == expected_label
    assert example.turns == DIALOG.turns
    unmasked_turns = [turn for turn in DIALOG.turns if expected_label not in turn.text]
    assert [turn for turn in masked_example.turns if turn.text] == unmasked_turns


def test_user_heuristic_is_loaded_from_file(tmp_path):
    path = tmp_path / "custom.py"
    path.write_text("def last(turns, side):\n    return turns[-1].text\nbad = lambda *_: 3\n")
    heuristic = Heuristic.from_name(f"{path}:last")
    [example] = build_weak_examples([DIALOG], "customer", heuristic)
    assert example.reference == DIALOG.turns[-1].text

    with pytest.raises(PgaError, match="must return a string"):
        Heuristic.from_name(f"{path}:bad").select_utterance(DIALOG.turns, "agent")
    with pytest.raises(PgaError, match="absent"):
        Heuristic.from_name(f"{path}:absent")
    with pytest.raises(PgaError, match="longest"):
        Heuristic.from_name("longest")

    path.write_text("def last(turns, side):\n    return None\n")
    assert Heuristic.from_name(f"{path}:last").name != heuristic.name


def test_silent_or_unlabelled_perspective_has_no_example():
    labels = [Label(customer="Asks.", agent="Made up."), Label(customer=None, agent="x")]
    dialog = replace(chats.parse_dialog("c: hello"), labels=labels)
    [example] = build_labelled_examples([dialog], "customer")
    assert example.reference == "Asks."
    assert build_labelled_examples([dialog], "agent") == []


def test_samples_are_nested_and_differ_by_seed():
    labels = [Label(text, text) for text in "abc"]
    dialogs = [replace(chats.make_dialog(seed), labels=labels) for seed in range(99)]

    def draw_sample(count, seed):
        sample = sample_one_label(sample_dialogs(dialogs, count, seed), seed)
        return [(dialog.id, *dialog.labels) for dialog in sample]

    assert draw_sample(16, seed=0) == draw_sample(64, seed=0)[:16]
    assert draw_sample(16, seed=0) != draw_sample(16, seed=1)
    assert {label.agent for _, label in draw_sample(16, seed=0)} == set("abc")


def test_weak_pool_excludes_held_out_dialogs_under_any_id():
    split_names = ["train", "train", "test"]
    dialogs = [chats.make_dialog(seed, split=split_names[seed % 3]) for seed in range(24)]
    extra_turn = Turn("agent", "and one more reply")
    copies = [
        replace(dialog, id=f"tweet {dialog.id}", turns=[*dialog.turns, extra_turn], labels=[])
        for dialog in dialogs
    ]
    new_dialogs = [chats.make_dialog(seed, labelled=False) for seed in range(50, 55)]
    splits = make_splits(dialogs, unlabeled=copies + new_dialogs)
    assert (len(splits.train), len(splits.validation), len(splits.test)) == (14, 2, 8)
    expected_first_turns = {dialog.turns[0] for dialog in splits.train + new_dialogs}
    assert {dialog.turns[0] for dialog in splits.weak_pool} == expected_first_turns
    assert not any(dialog.labels or dialog.reference for dialog in splits.weak_pool)

    assert len(make_splits(dialogs, unlabeled=new_dialogs, weak_size=6).weak_pool) == 6
    with pytest.raises(PgaError, match="also held out") as raised:
        make_splits(dialogs[:2], validation=dialogs)
    assert raised.value.code == ErrorCode.INVALID_INPUT


def test_weak_pool_excludes_held_out_split_of_unlabeled_input():
    split_names = ["test", None, "train"]
    unlabeled = [chats.make_dialog(seed, split=name) for seed, name in enumerate(split_names)]
    weak_pool = make_splits([], unlabeled=unlabeled).weak_pool
    assert {dialog.id for dialog in weak_pool} == {"chat-1", "chat-2"}


def test_canned_message_does_not_make_dialogs_copies():
    dialogs = [chats.make_dialog(seed) for seed in range(9)]
    for dialog in dialogs:
        dialog.turns.insert(0, Turn("customer", "Hi, I would like to talk to a person please"))
    notes = []
    splits = make_splits(dialogs, validation=dialogs[:1], notes=notes)
    assert len(splits.train) == len(splits.weak_pool) == 8
    assert notes == ["Not trained on, as copies of held-out dialogs: 1"]


def test_weak_pool_has_no_duplicates():
    dialogs = [
        chats.parse_dialog(f"c: where is order {number}", "a: on its way") for number in range(6)
    ]
    weak_pool = make_splits([], unlabeled=dialogs * 50, weak_size=4).weak_pool
    assert len({tuple(dialog.turns) for dialog in weak_pool}) == len(weak_pool) == 4
