"""The ways to write one source sentence in a summary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import NamedTuple, Self

from pga.core.document import Document
from pga.text.grounding.deletions import (
    Deletion,
    apply_deletions,
    find_optional_deletions,
    find_required_deletions,
    is_english,
    remove_spans,
)
from pga.text.grounding.sentences import SourceSentence

# The abstractor's minimum probability of ending the sentence before a tail, and of continuing it
# after an aside. Ungrammatical results score below these.
MIN_TAIL_PROBABILITY = 0.15
MIN_ASIDE_PROBABILITY = 0.004
_MIN_TRUNCATION_PROBABILITY = 0.02
# These bound the number of combinations, however long the sentence is.
_MAX_TAILS = 5
_MAX_ASIDES = 3
_MIN_PROBABILITY = 1e-6  # keeps logarithms finite


class Compression(NamedTuple):
    """A source sentence, less zero or more spans."""

    sentence_index: int  # into the result of `get_source_sentences`
    text: str
    edus: tuple[int, ...]  # those of which it keeps at least half
    log_prob: float  # of the abstractor's choice to delete or keep each span
    is_whole: bool  # whether it has every word of the source sentence


@dataclass(frozen=True)
class CompressibleSentence:
    """A source sentence after its required deletions, with its optional ones."""

    sentence_index: int
    text: str
    is_whole: bool
    edu_spans: dict[int, tuple[int, int]]  # by EDU index: offsets into `text`
    deletions: list[Deletion]

    @classmethod
    def from_source(cls, document: Document, sentence: SourceSentence, sentence_index: int) -> Self:
        source_text = document.text[sentence.start : sentence.end]
        required_deletions = find_required_deletions(source_text)
        edu_ends = []
        for edu_index in sentence.edus:
            prefix = document.text[sentence.start : document.edus[edu_index].end]
            edu_ends.append(len(remove_spans(prefix, required_deletions)))
        text = apply_deletions(source_text, required_deletions)
        return cls(
            sentence_index=sentence_index,
            text=text,
            is_whole=not required_deletions,
            edu_spans=dict(zip(sentence.edus, pairwise([0, *edu_ends]), strict=True)),
            deletions=find_optional_deletions(text) if is_english(document.truncated_text) else [],
        )

    def get_compressions(self, probabilities: Sequence[float]) -> list[Compression]:
        """Return every combination of the likely deletions, the most probable first.

        `probabilities` are the abstractor's, for each of `self.deletions`.
        """
        probability_of = dict(zip(self.deletions, probabilities, strict=True))
        ranked = sorted(self.deletions, key=lambda deletion: -probability_of[deletion])
        tails = [
            deletion
            for deletion in ranked
            if deletion.end == len(self.text) and probability_of[deletion] >= MIN_TAIL_PROBABILITY
        ][:_MAX_TAILS]
        asides = [
            deletion
            for deletion in ranked
            if deletion.end < len(self.text) and probability_of[deletion] >= MIN_ASIDE_PROBABILITY
        ][:_MAX_ASIDES]

        compressions = []
        for tail in [[], *([tail] for tail in tails)]:
            for aside_count in range(len(asides) + 1):
                for chosen_asides in combinations(asides, aside_count):
                    chosen = sorted([*chosen_asides, *tail])
                    if all(first.end < second.start for first, second in pairwise(chosen)):
                        log_prob = _compute_log_prob(chosen, [*asides, *tails], probability_of)
                        compressions.append(self._compress(chosen, log_prob))
        return sorted(compressions, key=lambda compression: -compression.log_prob)

    def get_truncations(self, probabilities: Sequence[float]) -> list[Compression]:
        """Return the results of a lower threshold for tails, the most probable first."""
        truncations = [
            self._compress([deletion], math.log(probability))
            for deletion, probability in zip(self.deletions, probabilities, strict=True)
            if deletion.end == len(self.text) and probability >= _MIN_TRUNCATION_PROBABILITY
        ]
        return sorted(truncations, key=lambda compression: -compression.log_prob)

    def get_excerpt(self, max_characters: int) -> Compression:
        """Return a prefix, of whole words if possible, with an ellipsis that marks the cut."""
        prefix = self.text[: max_characters + 1].rpartition(" ")[0] or self.text[:max_characters]
        compression = self._compress([Deletion(len(prefix), len(self.text))], -math.inf)
        return compression._replace(text=prefix.rstrip(",;:") + "...")

    def _compress(self, deletions: list[Deletion], log_prob: float) -> Compression:
        remaining_fractions = {}
        for edu_index, (start, end) in self.edu_spans.items():
            deleted_length = sum(
                max(0, min(end, deletion.end) - max(start, deletion.start))
                for deletion in deletions
            )
            remaining_fractions[edu_index] = (end - start - deleted_length) / max(end - start, 1)
        min_fraction = min(0.5, max(remaining_fractions.values()))
        return Compression(
            sentence_index=self.sentence_index,
            text=apply_deletions(self.text, deletions),
            edus=tuple(
                index for index, fraction in remaining_fractions.items() if fraction >= min_fraction
            ),
            log_prob=log_prob,
            is_whole=self.is_whole and not deletions,
        )


def _compute_log_prob(
    chosen: list[Deletion], offered: list[Deletion], probability_of: dict[Deletion, float]
) -> float:
    """A deletion that starts inside a chosen one is never reached, so it does not count."""
    log_prob = 0.0
    for deletion in offered:
        if deletion in chosen:
            log_prob += math.log(probability_of[deletion])
        elif not any(start <= deletion.start < end for start, end in chosen):
            log_prob += math.log(max(1 - probability_of[deletion], _MIN_PROBABILITY))
    return log_prob
