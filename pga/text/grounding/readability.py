"""Penalties for a summary that does not read well without its source.

They are subtracted from a ROUGE F1 that runs from 0 to 1. See "Grounded generation" in
docs/architecture.md.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pga.text.grounding.compressions import Compression
from pga.text.grounding.references import (
    Dependency,
    addresses_reader,
    find_dependency,
    find_subject_name,
    get_content_stems,
    has_demonstrative,
    iter_definite_phrases,
    iter_names,
)
from pga.text.grounding.sentences import SourceSentence, is_inside_quotation

# For each sentence.
_INELIGIBLE_PENALTY = 0.3  # a heading, a caption or part of a quotation
_QUOTATION_PENALTY = 0.02
_ADDRESSES_READER_PENALTY = 0.03
_WHOLE_SENTENCE_PENALTY = 0.025
_SHORT_SENTENCE_PENALTY = 0.02
_MIN_CONTENT_WORDS = 5
# For each word. The main points of a text tend to come first, so early words earn a bonus, which
# is halved after `_POSITION_SCALE` sentences.
_WORD_PENALTY = 0.0022
_FIRST_SENTENCE_WORD_BONUS = 0.0035
_POSITION_SCALE = 3

# For a summary that does not start with the lead, which is the first self-contained sentence.
_MISSING_LEAD_PENALTY = 0.08
_MIN_LEAD_WORDS = 9
_MAX_LEAD_RANK = 6
# For a reference whose antecedent is not in the summary.
_DANGLING_PRONOUN_PENALTY = 0.2
_DEMONSTRATIVE_PENALTY = 0.04
_DEFINITE_SUBJECT_PENALTY = 0.04
_DEFINITE_PHRASE_PENALTY = 0.015
_SHORT_NAME_PENALTY = 0.03

# For two sentences: times the fraction of the shorter one's content words that both have, less
# the fraction that sentences on one topic share anyway.
_REPETITION_PENALTY = 0.35
_FREE_OVERLAP = 0.22


class _Reference(NamedTuple):
    """A phrase of one compression that needs an antecedent somewhere earlier in the summary."""

    compression_index: int
    penalty: float
    is_antecedent: np.ndarray  # [compressions]


class ReadabilityModel:
    """Scores any summary that is a sequence of the given compressions of one document."""

    def __init__(
        self, text: str, sentences: Sequence[SourceSentence], compressions: Sequence[Compression]
    ) -> None:
        self._sentences = sentences
        self._source_texts = [text[sentence.start : sentence.end] for sentence in sentences]
        self._compressions = compressions
        self._sentence_indices = np.array([item.sentence_index for item in compressions])
        self._stems = [get_content_stems(item.text) for item in compressions]
        self._subject_names = [find_subject_name(item.text) for item in compressions]

        running_indices = [index for index, item in enumerate(sentences) if item.is_running_text]
        self._previous_indices = dict(zip(running_indices[1:], running_indices, strict=False))
        self._ranks = np.searchsorted(running_indices, self._sentence_indices)
        self._lead_index = next(filter(self._can_be_lead, running_indices[:_MAX_LEAD_RANK]), None)

        # [1 + compressions, compressions]: row 0 for starting with one, row 1 + i for following i.
        self._transition_penalties = np.stack(
            [self._get_transition_penalties(index) for index in range(len(compressions))], 1
        )
        self._repetition_penalties = _compute_repetition_penalties(self._stems)

        references = list(self._iter_references())
        self._is_antecedent = np.zeros((len(compressions), len(references)), np.float32)
        self._reference_penalties = np.zeros((len(references), len(compressions)), np.float32)
        for index, reference in enumerate(references):
            self._is_antecedent[:, index] = reference.is_antecedent
            self._reference_penalties[index, reference.compression_index] = reference.penalty

    def compute_next_penalties(self, selected: np.ndarray, last_indices: np.ndarray) -> np.ndarray:
        """Return [summaries, compressions]: the penalty for appending each compression.

        `selected` is [summaries, compressions], with 1 for those that a summary has.
        `last_indices` is each summary's last compression, or -1 if it is empty.
        """
        is_unresolved = selected @ self._is_antecedent == 0
        return (
            self._transition_penalties[last_indices + 1]
            + selected @ self._repetition_penalties
            + is_unresolved.astype(np.float32) @ self._reference_penalties
        )

    def compute_penalty(self, summary: Sequence[int]) -> float:
        """Return the total for a non-empty sequence of indices into the compressions."""
        prefixes = np.zeros((len(summary), len(self._compressions)), np.float32)
        prefixes[:, summary] = np.tri(len(summary), k=-1)
        penalties = self.compute_next_penalties(prefixes, np.array([-1, *summary[:-1]]))
        return float(penalties[np.arange(len(summary)), summary].sum())

    def _can_be_lead(self, sentence_index: int) -> bool:
        text = self._source_texts[sentence_index]
        return (
            self._sentences[sentence_index].is_eligible
            and len(text.split()) >= _MIN_LEAD_WORDS
            and not addresses_reader(text)
            and (sentence_index == 0 or find_dependency(text) is not Dependency.PREVIOUS_SENTENCE)
        )

    def _get_sentence_penalty(self, index: int) -> float:
        """Return the part that does not depend on the rest of the summary."""
        compression = self._compressions[index]
        text = compression.text
        word_bonus = _FIRST_SENTENCE_WORD_BONUS / (1 + self._ranks[index] / _POSITION_SCALE)
        return (
            _INELIGIBLE_PENALTY * (not self._sentences[compression.sentence_index].is_eligible)
            + _QUOTATION_PENALTY * (is_inside_quotation(text[:2]) or ": " in text)
            + _ADDRESSES_READER_PENALTY * addresses_reader(text)
            + _WHOLE_SENTENCE_PENALTY * compression.is_whole
            + _SHORT_SENTENCE_PENALTY * (len(self._stems[index]) < _MIN_CONTENT_WORDS)
            + (_WORD_PENALTY - word_bonus) * len(text.split())
        )

    def _get_transition_penalties(self, index: int) -> np.ndarray:
        sentence_index, text, *_ = self._compressions[index]
        penalties = np.full(1 + len(self._compressions), self._get_sentence_penalty(index))
        if self._lead_index not in (None, sentence_index):
            penalties[0] += _MISSING_LEAD_PENALTY

        is_predecessor = self._get_predecessor_mask(sentence_index)
        dependency = find_dependency(text)
        # "The man" in the lead has no antecedent that a summary could omit.
        if dependency is Dependency.PERSON and sentence_index != self._lead_index:
            is_resolved = self._get_antecedent_mask(sentence_index)
            penalties += _DANGLING_PRONOUN_PENALTY * ~np.append(False, is_resolved)
        elif dependency is not Dependency.NONE and not text.startswith("The "):
            penalties += _DANGLING_PRONOUN_PENALTY * ~np.append(False, is_predecessor)
        elif has_demonstrative(text) or dependency is not Dependency.NONE:
            penalties += _DEMONSTRATIVE_PENALTY * ~np.append(False, is_predecessor)
        return penalties.astype(np.float32)

    def _get_predecessor_mask(self, sentence_index: int) -> np.ndarray:
        """Return which compressions come from the running sentence before `sentence_index`."""
        return self._sentence_indices == self._previous_indices.get(sentence_index, -1)

    def _get_antecedent_mask(self, sentence_index: int) -> np.ndarray:
        """Return after which compressions a pronoun has the referent that it has in the source."""
        is_resolved = np.zeros(len(self._compressions), bool)
        # Follow a run of sentences about "he" back to the one that names the person.
        while sentence_index in self._previous_indices:
            is_resolved |= self._get_predecessor_mask(sentence_index)
            sentence_index = self._previous_indices[sentence_index]
            source_text = self._source_texts[sentence_index]
            if find_dependency(source_text) is not Dependency.PERSON:
                if name := find_subject_name(source_text):
                    is_resolved |= np.array([name == other for other in self._subject_names])
                break
        return is_resolved

    def _iter_references(self) -> Iterator[_Reference]:
        # By word: the first sentence that has it, and the first that has it in a longer name.
        first_mentions: dict[str, int] = {}
        introductions: dict[str, int] = {}
        for sentence_index, source_text in enumerate(self._source_texts):
            for stem in get_content_stems(source_text):
                first_mentions.setdefault(stem, sentence_index)
            for name in iter_names(source_text):
                for word in name if len(name) > 1 else ():
                    introductions.setdefault(word, sentence_index)

        for index, (sentence_index, text, *_) in enumerate(self._compressions):
            if sentence_index == self._lead_index:
                continue
            for phrase in iter_definite_phrases(text):
                was_mentioned = any(
                    first_mentions.get(stem, 0) < sentence_index for stem in phrase.stems
                )
                if phrase.is_subject or phrase.names_event or was_mentioned:
                    is_antecedent = np.array([bool(phrase.stems & other) for other in self._stems])
                    is_antecedent |= self._get_predecessor_mask(sentence_index)
                    if phrase.names_event or not was_mentioned:
                        is_antecedent |= self._sentence_indices == self._lead_index
                    penalty = (
                        _DEFINITE_SUBJECT_PENALTY if phrase.is_subject else _DEFINITE_PHRASE_PENALTY
                    )
                    yield _Reference(index, penalty, is_antecedent)

            names = list(iter_names(text))
            full_name_words = {word for name in names if len(name) > 1 for word in name}
            for word in sorted({name[0] for name in names} - full_name_words):
                if introductions.get(word, sentence_index) < sentence_index:
                    is_antecedent = np.array([word in other.text for other in self._compressions])
                    yield _Reference(index, _SHORT_NAME_PENALTY, is_antecedent)


def _compute_repetition_penalties(stems: Sequence[frozenset[str]]) -> np.ndarray:
    """Return [compressions, compressions]: the penalty for a summary that has both."""
    stem_ids = {stem: index for index, stem in enumerate(frozenset().union(*stems))}
    has_stem = np.zeros((len(stems), len(stem_ids)), np.float32)
    for index, sentence_stems in enumerate(stems):
        has_stem[index, [stem_ids[stem] for stem in sentence_stems]] = 1
    stem_counts = has_stem.sum(1)
    overlaps = has_stem @ has_stem.T / np.minimum.outer(stem_counts, stem_counts).clip(1)
    return _REPETITION_PENALTY * (overlaps - _FREE_OVERLAP).clip(0)
