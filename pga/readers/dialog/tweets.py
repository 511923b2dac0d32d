"""Kaggle's Customer Support on Twitter (twcs.csv), and the TweetSumm records that refer to it."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pga.core.document import Document, Label, Turn
from pga.core.errors import ErrorCode, PgaError
from pga.readers.dialog.messages import MessageBuffer, build_dialogs, factorize_column, get_row
from pga.readers.dialog.speakers import IGNORED, Speakers
from pga.readers.record import Record
from pga.readers.values import parse_id, parse_text

TWCS_COLUMNS = {"tweet_id", "author_id", "inbound", "created_at", "text", "in_response_to_tweet_id"}
TWEETSUMM_COLUMNS = {"conversation_id", "tweet_ids_sentence_offset"}
DOWNLOAD_ADVICE = (
    "Put twcs.csv, from https://www.kaggle.com/thoughtvector/customer-support-on-twitter, in one "
    "directory with the .jsonl files of https://github.com/guyfe/Tweetsumm. Use that directory as "
    "$PGA_DATA/tweetsumm, or pass it as `input` with `dataset=tweetsumm`."
)

_AGENT_SENTENCE = re.compile(r"\W*(the )?agent\b", re.IGNORECASE)


class TweetSummEntry(NamedTuple):
    """One TweetSumm dialog, which has the ids of its tweets but not their text."""

    location: str
    dialog_id: str
    split: str | None
    tweet_ids: list[str | None]
    labels: list[Label]

    @classmethod
    def from_record(cls, record: Record) -> "TweetSummEntry":
        tweets = record.values["tweet_ids_sentence_offset"]
        annotations = record.values.get("annotations") or ()
        return cls(
            location=record.location,
            dialog_id=parse_text(record.values["conversation_id"]) or "",
            split=record.split,
            tweet_ids=[_parse_tweet_id(tweet["tweet_id"]) for tweet in tweets],
            labels=[
                _split_summary(annotation["abstractive"])
                for annotation in annotations
                if annotation["abstractive"]
            ],
        )


class TweetTable:
    """Accumulates the rows of twcs.csv. Either method that yields dialogs empties the table."""

    def __init__(self, speakers: Speakers) -> None:
        self._speakers = speakers
        self._buffer = MessageBuffer(
            ["id", "parent_id", "author", "inbound", "time", "text", "location", "split"]
        )

    @property
    def is_empty(self) -> bool:
        return self._buffer.is_empty

    def add_record(self, record: Record) -> None:
        values = record.values
        tweet_id = _parse_tweet_id(values["tweet_id"])
        inbound = str(values["inbound"]).strip().lower()  # "true" if a customer wrote the tweet
        if not tweet_id or inbound not in ("true", "false"):
            raise ValueError("tweet_id is missing, or inbound is not True or False")
        author = str(values["author_id"])
        text = parse_text(values["text"]) or ""
        if self._speakers.ignored and self._speakers.get_perspective(author) == IGNORED:
            text = ""  # The row is retained, because it connects its replies to the thread.
        self._buffer.append_row(
            tweet_id,
            _parse_tweet_id(values["in_response_to_tweet_id"]),
            author,
            inbound,
            parse_text(values["created_at"]),
            text,
            record.location,
            record.split,
        )

    def iter_thread_dialogs(self) -> Iterator[Document]:
        """Yield the dialogs that the reply links form."""
        table = self._buffer.pop_table()
        is_customer = pc.equal(table["inbound"], "true").to_numpy()
        dialog_codes = _assign_dialog_codes(table, is_customer)
        return build_dialogs(table, dialog_codes, is_agent=~is_customer)

    def iter_tweetsumm_dialogs(self, entries: Sequence[TweetSummEntry]) -> Iterator[Document]:
        """Yield the dialog of each entry, with the text of its tweets."""
        if self.is_empty:
            raise PgaError(
                f"TweetSumm's files contain only the ids of tweets. {DOWNLOAD_ADVICE}",
                ErrorCode.NOT_FOUND,
            )
        table = self._buffer.pop_table()
        tweet_ids = [tweet_id for entry in entries for tweet_id in entry.tweet_ids]
        is_referenced = pc.is_in(table["id"], pa.array(tweet_ids, pa.large_string()))
        turn_by_tweet_id = {
            row["id"]: Turn("customer" if row["inbound"] == "true" else "agent", row["text"])
            for row in table.filter(is_referenced).to_pylist()
        }
        for entry in entries:
            dialog = Document(entry.dialog_id, "", split=entry.split, labels=entry.labels)
            try:
                dialog.turns = [turn_by_tweet_id[tweet_id] for tweet_id in entry.tweet_ids]
            except KeyError as error:
                message = f"{entry.location}: the table of tweets has no tweet_id {error.args[0]}"
                dialog.mark_failed(message, ErrorCode.INVALID_INPUT)
            yield dialog


def get_default_location() -> str:
    data_directory = os.environ.get("PGA_DATA")
    if not data_directory:
        raise PgaError(
            f"TweetSumm is not on the hub, and PGA_DATA is not set. {DOWNLOAD_ADVICE}",
            ErrorCode.NOT_FOUND,
        )
    return f"{data_directory.rstrip('/')}/tweetsumm"


def _parse_tweet_id(value: Any) -> str | None:
    return parse_id(value) or None


def _split_summary(sentences: list[str]) -> Label:
    """The agent's part begins at the first later sentence about the agent, or else the second."""
    agent_start = 1
    for index, sentence in enumerate(sentences):
        if index > 0 and _AGENT_SENTENCE.match(sentence):
            agent_start = index
            break
    return Label(
        customer=parse_text(" ".join(sentences[:agent_start])),
        agent=parse_text(" ".join(sentences[agent_start:])),
    )


def _find_roots(parent_indices: np.ndarray) -> np.ndarray:
    """Return each row's root, by pointer jumping. A root is a row that is its own parent."""
    ancestor_indices = parent_indices
    # The iteration count is bounded, because replies may form a cycle.
    for _ in range(len(parent_indices).bit_length()):
        next_ancestor_indices = ancestor_indices[ancestor_indices]
        if np.array_equal(ancestor_indices, next_ancestor_indices):
            break
        ancestor_indices = next_ancestor_indices
    return ancestor_indices


def _check_unique_tweet_ids(table: pa.Table) -> None:
    first_occurrences = pc.index_in(table["id"], table["id"]).to_numpy()
    duplicate_indices = np.flatnonzero(first_occurrences != np.arange(len(table)))
    if duplicate_indices.size:
        row = get_row(table, duplicate_indices[0])
        raise PgaError(
            f"{row['location']} repeats the tweet_id {row['id']}. Delete the duplicates.",
            ErrorCode.INVALID_INPUT,
        )


def _assign_dialog_codes(table: pa.Table, is_customer: np.ndarray) -> np.ndarray:
    """Return the code of each tweet's dialog, which is one customer's part of a reply tree.

    A company's tweet belongs to the customer of its nearest customer ancestor. Without one, it
    belongs to the tree's only customer, or is a separate announcement if there are several.
    All arrays have the shape [tweet_count].
    """
    _check_unique_tweet_ids(table)
    tweet_count = len(table)
    row_indices = np.arange(tweet_count)
    parent_indices = pc.index_in(table["parent_id"], table["id"]).fill_null(-1).to_numpy()
    parent_indices = np.where(parent_indices < 0, row_indices, parent_indices)
    root_indices = _find_roots(parent_indices)
    # With customer tweets as roots, this is the nearest customer tweet, or else the tree's root.
    nearest_indices = _find_roots(np.where(is_customer, row_indices, parent_indices))

    # Author codes start at 1, so that 0 means no customer.
    author_codes = factorize_column(table["author"]) + 1
    # These three arrays are indexed by root. A tree has one customer if its min equals its max.
    min_customer_codes = np.full(tweet_count, tweet_count + 1)
    max_customer_codes = np.zeros(tweet_count, int)
    np.minimum.at(min_customer_codes, root_indices[is_customer], author_codes[is_customer])
    np.maximum.at(max_customer_codes, root_indices[is_customer], author_codes[is_customer])
    only_customer_codes = np.where(min_customer_codes == max_customer_codes, max_customer_codes, 0)

    customer_codes = np.where(
        is_customer[nearest_indices],
        author_codes[nearest_indices],
        only_customer_codes[root_indices],
    )
    # Encode each (root, customer) pair as one integer.
    return factorize_column(pa.array(root_indices * (tweet_count + 1) + customer_codes))
