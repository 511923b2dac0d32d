"""Tokenization that keeps each token's character offset in the original text."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import tokenizers

# The tokens that open and close an EDU of the plan.
MARKERS = ("<e>", "</e>")

# Byte-level BPE's symbols for a space and a line break.
_BPE_WHITESPACE = "ĠĊ"
# Some vocabularies have this token for a line break.
_LINE_BREAK_TOKEN = "<n>"
_WORD = re.compile(r"\S+")
# Bounds how much of a huge document is read to fill a token limit.
_MAX_CHARACTERS_PER_TOKEN = 64


@dataclass
class TokenizedText:
    """The tokens of a text or of its prefix, without special tokens."""

    ids: list[int]
    start_offsets: np.ndarray  # of each token's first non-whitespace character
    end_offset: int  # the tokens cover `text[:end_offset]`
    is_complete: bool  # False if the text was truncated

    def count_tokens_before(self, offsets: Any) -> np.ndarray:
        """Return how many tokens start before a character offset, or before each of several."""
        return np.searchsorted(self.start_offsets, offsets)


class Tokenizer:
    """Wraps a transformers tokenizer for arbitrary input text.

    It encodes any run of whitespace as one space, and a literal `</s>` or `<e>` as plain text.
    """

    def __init__(self, hf_tokenizer: Any, lowercase: bool = False) -> None:
        self._decoding_tokenizer = hf_tokenizer.backend_tokenizer
        added_token_ids = {
            token.content: token_id
            for token_id, token in self._decoding_tokenizer.get_added_tokens_decoder().items()
        }

        special_token_ids = hf_tokenizer("")["input_ids"]
        self.prefix_ids: list[int] = special_token_ids[:-1]
        self.eos_token_id: int = special_token_ids[-1]
        self.marker_ids: list[int] | None = None
        if all(marker in added_token_ids for marker in MARKERS):
            self.marker_ids = [added_token_ids[marker] for marker in MARKERS]

        self._encoding_tokenizer = _copy_without_added_tokens(
            self._decoding_tokenizer, set(added_token_ids)
        )
        if lowercase:
            normalizers = (
                [self._encoding_tokenizer.normalizer] if self._encoding_tokenizer.normalizer else []
            )
            normalizers.append(tokenizers.normalizers.Lowercase())
            self._encoding_tokenizer.normalizer = tokenizers.normalizers.Sequence(normalizers)

    @cached_property
    def word_continuation_ids(self) -> list[int]:
        """The tokens that continue a word. N-gram blocking of these would misspell names."""
        vocabulary = self._decoding_tokenizer.get_vocab(with_added_tokens=False)
        return [
            token_id
            for token, token_id in vocabulary.items()
            if token[0].isalnum() and token[0] not in _BPE_WHITESPACE
        ]

    def add_special_tokens(self, ids: list[int]) -> list[int]:
        return [*self.prefix_ids, *ids, self.eos_token_id]

    def encode(self, text: str, max_tokens: int) -> TokenizedText:
        """Tokenize as much of `text` as fits in `max_tokens` after `add_special_tokens`."""
        max_text_tokens = self._get_max_text_tokens(max_tokens)
        scan_start = len(text) - len(text.lstrip())
        scan_end = scan_start + max_text_tokens * _MAX_CHARACTERS_PER_TOKEN
        words = list(islice(_WORD.finditer(text, scan_start, scan_end), max_text_tokens + 1))

        joined_words = " ".join(word[0] for word in words)
        encoding = self._encoding_tokenizer.encode(joined_words, add_special_tokens=False)
        joined_offsets = [start for start, _ in encoding.offsets]
        start_offsets = _get_original_offsets(words).take(joined_offsets, mode="clip")

        if len(start_offsets) > max_text_tokens:
            end_offset = int(start_offsets[max_text_tokens])
            # Several tokens can share one character, which must not be split.
            token_count = int(np.searchsorted(start_offsets, end_offset))
            return TokenizedText(
                ids=encoding.ids[:token_count],
                start_offsets=start_offsets[:token_count],
                end_offset=end_offset,
                is_complete=False,
            )

        last_word_end = words[-1].end() if words else 0
        is_complete = _WORD.search(text, last_word_end) is None
        end_offset = len(text) if is_complete else last_word_end
        return TokenizedText(encoding.ids, start_offsets, end_offset, is_complete)

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the token ids of generated texts, without truncation or whitespace collapsing."""
        encodings = self._encoding_tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def needs_truncation(self, texts: Sequence[str], max_tokens: int) -> list[bool]:
        """Return, for each text, whether `encode` would truncate it."""
        max_text_tokens = self._get_max_text_tokens(max_tokens)
        max_characters = max_text_tokens * _MAX_CHARACTERS_PER_TOKEN
        # Every word has at least one token, so a text with too many words needs no tokenizing.
        short_texts = {}
        for index, text in enumerate(texts):
            words = text.split(maxsplit=max_text_tokens)
            if len(words) <= max_text_tokens:
                short_texts[index] = " ".join(words)[:max_characters]

        is_too_long = [True] * len(texts)
        ids_by_text = self.encode_batch(list(short_texts.values()))
        for index, ids in zip(short_texts, ids_by_text, strict=True):
            is_too_long[index] = len(ids) > max_text_tokens
        return is_too_long

    def decode(self, ids: list[int]) -> str:
        """Return the text of `ids`, without markers and special tokens."""
        marker_ids = self.marker_ids or ()
        text_ids = [token_id for token_id in ids if token_id not in marker_ids]
        text = self._decoding_tokenizer.decode(text_ids, skip_special_tokens=True)
        if self._decoding_tokenizer.token_to_id(_LINE_BREAK_TOKEN):
            text = text.replace(_LINE_BREAK_TOKEN, "\n")
        return text.strip()

    def _get_max_text_tokens(self, max_tokens: int) -> int:
        """Subtract the prefix and the EOS token."""
        return max_tokens - len(self.prefix_ids) - 1


def _get_original_offsets(words: list[re.Match[str]]) -> np.ndarray:
    """Return the offset in the original text of each character of the space-joined `words`.

    A space maps to the first character of the next word.
    """
    word_starts, word_ends = np.array([word.span() for word in words], np.int64).reshape(-1, 2).T
    # A segment is a word with its leading space. The first segment's space is dropped at the end.
    segment_lengths = word_ends - word_starts + 1
    segment_starts = segment_lengths.cumsum() - segment_lengths
    offsets_in_segment = np.arange(segment_lengths.sum()) - segment_starts.repeat(segment_lengths)
    offsets_in_word = (offsets_in_segment - 1).clip(0)
    return (word_starts.repeat(segment_lengths) + offsets_in_word)[1:]


def _copy_without_added_tokens(
    tokenizer: tokenizers.Tokenizer, added_tokens: set[str]
) -> tokenizers.Tokenizer:
    """Return a copy that never emits `added_tokens`, truncates or pads."""
    state = json.loads(tokenizer.to_str())
    state["added_tokens"] = []
    state["truncation"] = None
    state["padding"] = None
    if state["model"]["type"] == "Unigram":
        # A Unigram vocabulary also lists them as ordinary pieces. A leading space keeps their ids
        # but stops them from matching, since no pre-tokenized word contains a space.
        state["model"]["vocab"] = [
            [f" {piece}" if piece in added_tokens else piece, score]
            for piece, score in state["model"]["vocab"]
        ]
    return tokenizers.Tokenizer.from_str(json.dumps(state))
