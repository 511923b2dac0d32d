"""Invented support dialogs, in the vocabulary of the tiny models."""

import random

from pga.core.document import Document, Label, Turn
from tests import tiny

TWCS_HEADER = (
    "tweet_id,author_id,inbound,created_at,text,response_tweet_id,in_response_to_tweet_id\n"
)


def make_row(seed, labelled=True):
    """Each perspective's summary is the first three words of its first turn."""
    rng = random.Random(seed)
    speakers = ["customer", "agent"] * rng.randint(1, 2)
    turns = [
        {"speaker": speaker, "text": " ".join(rng.choices(tiny.WORDS, k=8))} for speaker in speakers
    ]
    row = {"id": f"chat-{seed}", "turns": turns}
    if labelled:
        summary = {turn["speaker"]: " ".join(turn["text"].split()[:3]) for turn in turns[:2]}
        row["summaries"] = [summary]
    return row


def make_dialog(seed, labelled=True, **fields):
    row = make_row(seed, labelled)
    labels = [Label(**summary) for summary in row.get("summaries", ())]
    return Document(
        row["id"],
        "",
        reference=labels[0].get_text(None) if labels else None,
        turns=[Turn(**turn) for turn in row["turns"]],
        labels=labels,
        **fields,
    )


def parse_dialog(*lines):
    """Build a dialog from lines such as "c: hello" (customer) and "a: hi" (agent)."""
    turns = [Turn("customer" if line[0] == "c" else "agent", line[3:]) for line in lines]
    return Document("chat", "", turns=turns)
