"""The EDUs that best match a summary by ROUGE: oracle plans, soft labels and derived plans.

A summary's derived plan is the set of EDUs that best matches it. An oracle plan is that of the
reference. Adherence is the overlap of a candidate's derived plan with the plan that it was given.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pga.core.jit import cached_jit
from pga.text.overlap import PackedTexts, compute_packed_rouge_n, pack_texts
from pga.text.sentences import split_sentences

MAX_PLAN_EDUS = 20

# A smaller gain is a rounding error, so the earlier EDU wins the tie.
_MIN_SCORE_GAIN = 1e-12


class OracleLabels(NamedTuple):
    """The planner's training targets for one document."""

    plan: tuple[int, ...]
    soft_labels: list[float]  # each EDU's highest ROUGE against one sentence of the reference


class Adherence(NamedTuple):
    """How well a summary's derived plan matches the plan it was generated from, from 0 to 1."""

    recall: float
    precision: float
    f1: float


def derive_plans(edus: Sequence[str], summaries: Sequence[str]) -> list[tuple[int, ...]]:
    """Return, for each summary, the EDUs that greedily maximize mean ROUGE-1 and ROUGE-2 F1."""
    packed_edus, *packed_summaries = pack_texts(edus, *([summary] for summary in summaries))
    plans = []
    for packed_summary in packed_summaries:
        target = _index_target(packed_edus, packed_summary)
        plans.append(tuple(_select_edus_greedily(packed_edus, target, MAX_PLAN_EDUS).tolist()))
    return plans


def compute_edu_frequencies(edus: Sequence[str], summaries: Sequence[str]) -> np.ndarray:
    """Return, for each EDU, the fraction of `summaries` whose derived plan contains it."""
    edu_indices = [edu_index for plan in derive_plans(edus, summaries) for edu_index in plan]
    return np.bincount(edu_indices, minlength=len(edus)) / max(len(summaries), 1)


def compute_adherence(plan: Sequence[int], derived_plan: Sequence[int]) -> Adherence:
    match_count = len(set(plan).intersection(derived_plan))
    return Adherence(
        recall=match_count / len(plan),
        precision=match_count / len(derived_plan),
        f1=2 * match_count / (len(plan) + len(derived_plan)),
    )


def compute_oracle(edus: Sequence[str], reference: str) -> OracleLabels:
    """Return the soft labels, and the better of the greedy plan and the sentence-aligned plan."""
    packed_edus, packed_reference, packed_sentences = pack_texts(
        edus, [reference], split_sentences(reference)
    )
    # [edus, sentences]
    sentence_scores = compute_packed_rouge_n(packed_edus, packed_sentences).mean(2)
    target = _index_target(packed_edus, packed_reference)

    def score_plan(plan: np.ndarray) -> float:
        return _compute_score(_count_matches(packed_edus, plan, target), target)

    greedy_plan = _select_edus_greedily(packed_edus, target, MAX_PLAN_EDUS)
    aligned_plan = np.unique(sentence_scores.argmax(0)[:MAX_PLAN_EDUS])
    best_plan = max(greedy_plan, aligned_plan, key=score_plan)
    return OracleLabels(tuple(best_plan.tolist()), sentence_scores.max(1).tolist())


class _TargetIndex(NamedTuple):
    """The n-grams of a target summary, and the matching n-gram for each word of the EDUs.

    An n-gram's id is its first index in `ngrams`, or `len(ngrams)` if the target lacks it.
    """

    ngrams: np.ndarray  # the target's unigrams and encoded bigrams, sorted
    ngram_counts: np.ndarray  # by n-gram id: its count in the target
    unigram_ids: np.ndarray  # by EDU word: its n-gram id
    bigram_ids: np.ndarray  # by EDU word: the n-gram id of the bigram that ends with it
    word_count: int  # of the target


class _MatchCounts(NamedTuple):
    """The length of a plan's text, and how many of its n-grams match the target."""

    word_count: int
    unigram_matches: int
    bigram_matches: int


@cached_jit("pga.text")
def _encode_bigram(first_id: Any, second_id: Any) -> Any:
    """Encode scalars or arrays. Adding 1 makes every bigram differ from every unigram."""
    return ((first_id + 1) << 32) + second_id


@cached_jit("pga.text")
def _get_ngram_id(ngrams: np.ndarray, ngram: int) -> int:
    index = int(np.searchsorted(ngrams, ngram))
    if index < len(ngrams) and ngrams[index] == ngram:
        return index
    return len(ngrams)


@cached_jit("pga.text")
def _index_target(edus: PackedTexts, summary: PackedTexts) -> _TargetIndex:
    word_ids = summary.word_ids
    ngrams = np.sort(np.concatenate((word_ids, _encode_bigram(word_ids[:-1], word_ids[1:]))))
    ngram_counts = np.bincount(np.searchsorted(ngrams, ngrams), minlength=len(ngrams) + 1)
    unigram_ids = np.array([_get_ngram_id(ngrams, word_id) for word_id in edus.word_ids], np.int64)
    edu_bigrams = _encode_bigram(np.roll(edus.word_ids, 1), edus.word_ids)
    bigram_ids = np.array([_get_ngram_id(ngrams, bigram) for bigram in edu_bigrams], np.int64)
    return _TargetIndex(ngrams, ngram_counts, unigram_ids, bigram_ids, len(word_ids))


@cached_jit("pga.text")
def _count_matches(edus: PackedTexts, plan: np.ndarray, target: _TargetIndex) -> _MatchCounts:
    """Count the clipped n-gram matches of the EDUs of `plan`, concatenated into one text."""
    remaining_counts = target.ngram_counts.copy()
    previous_position = -1
    word_count = 0
    unigram_matches = 0
    bigram_matches = 0
    for edu_index in plan:
        for position in range(edus.offsets[edu_index], edus.offsets[edu_index + 1]):
            bigram_id = target.bigram_ids[position]
            if previous_position < 0:
                bigram_id = len(target.ngrams)
            elif previous_position != position - 1:
                # This bigram joins two EDUs that are not adjacent in the document.
                bigram = _encode_bigram(edus.word_ids[previous_position], edus.word_ids[position])
                bigram_id = _get_ngram_id(target.ngrams, bigram)
            unigram_id = target.unigram_ids[position]
            unigram_matches += remaining_counts[unigram_id] > 0
            bigram_matches += remaining_counts[bigram_id] > 0
            remaining_counts[unigram_id] -= 1
            remaining_counts[bigram_id] -= 1
            word_count += 1
            previous_position = position
    return _MatchCounts(word_count, unigram_matches, bigram_matches)


@cached_jit("pga.text")
def _compute_score(counts: _MatchCounts, target: _TargetIndex) -> float:
    """Return the mean of ROUGE-1 and ROUGE-2 F1. The mean's 1/2 cancels F1's factor of 2."""
    unigram_count = counts.word_count + target.word_count
    bigram_count = unigram_count - 2
    unigram_score = counts.unigram_matches / max(unigram_count, 1)
    bigram_score = counts.bigram_matches / max(bigram_count, 1)
    return unigram_score + bigram_score


@cached_jit("pga.text")
def _select_edus_greedily(edus: PackedTexts, target: _TargetIndex, max_edus: int) -> np.ndarray:
    """Add the EDU that raises the score most, until none does. Return ascending EDU indices."""
    edu_count = len(edus.offsets) - 1
    word_counts = np.zeros(edu_count, np.int64)
    max_unigram_gains = np.zeros(edu_count, np.int64)
    # The two bigrams that join an EDU to its neighbors in the plan can match too.
    max_bigram_gains = np.full(edu_count, 2, np.int64)
    for edu_index in range(edu_count):
        for position in range(edus.offsets[edu_index], edus.offsets[edu_index + 1]):
            word_counts[edu_index] += 1
            max_unigram_gains[edu_index] += target.unigram_ids[position] < len(target.ngrams)
            max_bigram_gains[edu_index] += target.bigram_ids[position] < len(target.ngrams)

    best_plan = np.zeros(0, np.int64)
    best_score = -1.0
    for _ in range(max_edus):
        plan = best_plan
        counts = _count_matches(edus, plan, target)
        # `plan` with one more EDU at `insert_index`, which advances to keep the indices sorted.
        candidate_plan = np.append(np.zeros(1, np.int64), plan)
        insert_index = 0
        for edu_index in range(edu_count):
            candidate_plan[insert_index] = edu_index
            if insert_index < len(plan) and plan[insert_index] == edu_index:
                insert_index += 1
                continue
            # This upper bound prunes most EDUs without counting their matches.
            upper_bound = _MatchCounts(
                word_count=counts.word_count + word_counts[edu_index],
                unigram_matches=counts.unigram_matches + max_unigram_gains[edu_index],
                bigram_matches=counts.bigram_matches + max_bigram_gains[edu_index],
            )
            if _compute_score(upper_bound, target) <= best_score:
                continue
            score = _compute_score(_count_matches(edus, candidate_plan, target), target)
            if score > best_score + _MIN_SCORE_GAIN:
                best_score = score
                best_plan = candidate_plan.copy()
        if len(best_plan) == len(plan):
            break
    return best_plan
