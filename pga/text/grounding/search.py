"""Searches for diverse sequences of compressions that agree with the samples and read well."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from pga.text.grounding.compressions import Compression
from pga.text.grounding.readability import ReadabilityModel
from pga.text.overlap import get_stems

_BEAM_WIDTH = 512
# The search ends at the depth whose best summary scores this far below the best so far.
_STOP_MARGIN = 0.1
# Subtracted in full from an empty summary, and not at all from one of the minimum length.
_TOO_SHORT_PENALTY = 2.0
# The expected number of n-gram matches of a word whose EDU has a salience probability of 1.
_SALIENCE_WEIGHT = 0.3
_SALIENCE_WEIGHT_WITHOUT_SAMPLES = 1.5
_DEFAULT_REFERENCE_WORDS = 60
# A summary whose EDUs overlap those of a selected one by the F1 score f is penalized by
# `_DIVERSITY_WEIGHT * f / (_DIVERSITY_OFFSET - f)`.
_DIVERSITY_WEIGHT = 0.02
_DIVERSITY_OFFSET = 1.15

NGram = str | tuple[str, str]


class TokenLimits(NamedTuple):
    """The bounds on the sum of a summary's `token_counts`. Only the maximum always holds."""

    minimum: int
    maximum: int


class _Summaries(NamedTuple):
    selected: np.ndarray  # [summaries, compressions], with 1 for those that a summary has
    scores: np.ndarray


@dataclass
class SummarySearch:
    """A beam search that appends one sentence at each step, in the order of the source.

    It maximizes the expected mean of ROUGE-1 and ROUGE-2 F1, less the readability penalties.
    """

    compressions: Sequence[Compression]  # no two have the same text or the same set of EDUs
    token_counts: np.ndarray  # [compressions]
    edu_saliences: np.ndarray  # [EDUs], from 0 to 1
    samples: Sequence[str]
    readability: ReadabilityModel
    limits: TokenLimits

    def find_summaries(self, summary_count: int) -> list[list[int]]:
        """Return up to `summary_count` distinct lists of indices into `compressions`."""
        summaries_by_depth = list(self._iter_summaries())
        selected = np.concatenate([summaries.selected for summaries in summaries_by_depth])
        scores = np.concatenate([summaries.scores for summaries in summaries_by_depth])

        has_edu = np.zeros((len(self.compressions), len(self.edu_saliences)), np.float32)
        for index, compression in enumerate(self.compressions):
            has_edu[index, compression.edus] = 1
        plans = selected @ has_edu
        plan_sizes = plans.sum(1)

        results = []
        max_overlaps = np.zeros(len(scores))
        for _ in range(min(summary_count, len(scores))):
            similarity_penalties = max_overlaps / (_DIVERSITY_OFFSET - max_overlaps)
            best = (scores - _DIVERSITY_WEIGHT * similarity_penalties).argmax()
            results.append(np.flatnonzero(selected[best]).tolist())
            scores[best] = -np.inf
            overlaps = 2 * (plans @ plans[best]) / (plan_sizes + plan_sizes[best])
            max_overlaps = np.maximum(max_overlaps, overlaps)
        return results

    def _iter_summaries(self) -> Iterator[_Summaries]:
        """Yield the best summaries of one sentence, then those of two, and so on."""
        word_counts = np.array([len(get_stems(item.text)) for item in self.compressions])
        matches, shared_matches = self._compute_expected_matches(word_counts)
        sample_lengths = [len(get_stems(sample)) for sample in self.samples]
        reference_length = max(fmean(sample_lengths or [_DEFAULT_REFERENCE_WORDS]), 1)
        sentence_indices = np.array([item.sentence_index for item in self.compressions])

        # The beam starts with the empty summary.
        selected = np.zeros((1, len(self.compressions)), np.float32)
        last_indices = np.array([-1])
        last_sentences = np.array([-1])
        beam_matches = np.zeros(1)
        beam_penalties = np.zeros(1)
        best_score = -np.inf
        while True:
            # These are [beams, compressions], for each beam extended by each compression.
            total_matches = beam_matches[:, None] + matches - selected @ shared_matches
            total_words = (selected @ word_counts)[:, None] + word_counts
            total_tokens = (selected @ self.token_counts)[:, None] + self.token_counts
            penalties = self.readability.compute_next_penalties(selected, last_indices)
            penalties = penalties + beam_penalties[:, None]
            scores = total_matches / (total_words + reference_length) - penalties

            is_valid = sentence_indices > last_sentences[:, None]
            is_valid &= total_tokens <= self.limits.maximum
            valid_indices = np.flatnonzero(is_valid)
            if not len(valid_indices):
                return
            order = np.argsort(-scores.flat[valid_indices], kind="stable")
            top_indices = valid_indices[order[:_BEAM_WIDTH]]

            parents, last_indices = np.divmod(top_indices, len(self.compressions))
            selected = selected[parents]
            selected[np.arange(len(selected)), last_indices] = 1
            last_sentences = sentence_indices[last_indices]
            beam_matches = total_matches.flat[top_indices]
            beam_penalties = penalties.flat[top_indices]

            missing_tokens = (self.limits.minimum - total_tokens.flat[top_indices]).clip(0)
            missing_fractions = missing_tokens / max(self.limits.minimum, 1)
            final_scores = scores.flat[top_indices] - _TOO_SHORT_PENALTY * missing_fractions
            yield _Summaries(selected, final_scores)
            best_score = max(best_score, final_scores.max())
            if final_scores.max() < best_score - _STOP_MARGIN and len(selected) == _BEAM_WIDTH:
                return

    def _compute_expected_matches(self, word_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each compression's n-gram matches with a sample, and those that two would share.

        The shapes are [compressions] and [compressions, compressions].
        """
        # By n-gram and occurrence index: the fraction of the samples that have that occurrence.
        frequencies = Counter[tuple[NGram, int]]()
        for sample in self.samples:
            frequencies.update(_iter_occurrences(sample))
        occurrences = [
            [occurrence for occurrence in _iter_occurrences(item.text) if occurrence in frequencies]
            for item in self.compressions
        ]
        sample_count = max(len(self.samples), 1)
        matches = np.array([sum(map(frequencies.__getitem__, items)) for items in occurrences])

        ngram_ids: dict[NGram, int] = {}
        ids_by_compression = [
            [ngram_ids.setdefault(ngram, len(ngram_ids)) for ngram, _ in items]
            for items in occurrences
        ]
        has_ngram = np.zeros((len(self.compressions), len(ngram_ids)), np.float32)
        for index, ids in enumerate(ids_by_compression):
            has_ngram[index, ids] = 1
        # In a second sentence, an n-gram matches only the samples that have it twice.
        repeat_losses = np.array(
            [frequencies[ngram, 0] - frequencies[ngram, 1] for ngram in ngram_ids]
        )
        shared_matches = (has_ngram * repeat_losses.astype(np.float32)) @ has_ngram.T

        saliences = np.array(
            [self.edu_saliences[list(item.edus)].mean() for item in self.compressions]
        )
        salience_weight = _SALIENCE_WEIGHT if self.samples else _SALIENCE_WEIGHT_WITHOUT_SAMPLES
        salience_matches = salience_weight * saliences * word_counts
        return matches / sample_count + salience_matches, shared_matches / sample_count


def _iter_occurrences(text: str) -> Iterator[tuple[NGram, int]]:
    """Yield each unigram and bigram with the number of times that it occurred before."""
    stems = get_stems(text)
    counts = Counter[NGram]()
    ngrams: list[NGram] = [*stems, *pairwise(stems)]
    for ngram in ngrams:
        yield ngram, counts[ngram]
        counts[ngram] += 1
