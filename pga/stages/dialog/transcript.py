"""Renders a dialog's turns as the text that a model reads."""

import re
from collections.abc import Iterable
from xml.sax.saxutils import unescape

from pga.core.document import Document, Edu, Turn
from pga.core.errors import ErrorCode
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage
from pga.text.sentences import split_sentences

# A tweet's leading @handles, and Twitter's short links, which do not reveal their targets.
_TWEET_NOISE_PATTERN = re.compile(r"^\s*(?:@\w+(?:\s+|$))+|https://t\.co/\w+")
# Splits a long sentence into chunks of up to 300 characters, so that truncation can keep a part.
_CHUNK_PATTERN = re.compile(r".{1,300}(?:\s|$)|.{300}")


def clean_utterance(text: str) -> str:
    """Remove tweet noise, and collapse whitespace so that one message cannot imitate two turns."""
    return " ".join(unescape(_TWEET_NOISE_PATTERN.sub("", text)).split())


def has_utterance(turns: Iterable[Turn], perspective: str | None) -> bool:
    """Return whether `perspective`, or any speaker if it is None, has a non-empty utterance."""
    return any(clean_utterance(turn.text) for turn in turns if perspective in (None, turn.speaker))


def concatenate_edus(
    edu_texts: Iterable[str], turn_indices: Iterable[int]
) -> tuple[str, list[Edu]]:
    """Return the joined text, and the span of each EDU in it."""
    text = ""
    edus = []
    for edu_text, turn_index in zip(edu_texts, turn_indices, strict=True):
        edus.append(Edu(len(text), len(text) + len(edu_text), turn_index))
        text += edu_text
    return text, edus


def transcribe_dialog(dialog: Document) -> None:
    """Set the text, with a line for each turn. An EDU is a sentence, and has its turn's index."""
    edu_texts = []
    turn_indices = []
    for turn_index, turn in enumerate(dialog.turns):
        for edu_text in _split_turn(turn):
            edu_texts.append(edu_text)
            turn_indices.append(turn_index)
    dialog.text, dialog.edus = concatenate_edus(edu_texts, turn_indices)
    if not dialog.edus:
        dialog.mark_failed("it has no message with any words", ErrorCode.INVALID_INPUT)


def _split_turn(turn: Turn) -> list[str]:
    """Return the texts of the turn's EDUs, which concatenate to one line: "Speaker: utterance"."""
    chunks = [
        chunk.strip()
        for sentence in split_sentences(clean_utterance(turn.text))
        for chunk in _CHUNK_PATTERN.findall(sentence)
    ]
    if not chunks:
        return []
    chunks[0] = f"{turn.speaker.title()}: {chunks[0]}"
    return [*(f"{chunk} " for chunk in chunks[:-1]), f"{chunks[-1]}\n"]


class Transcriber(Stage):
    name = "Transcriber"

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for dialog in documents:
            transcribe_dialog(dialog)
