from collections import Counter
from itertools import pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pga.engine.engine import Engine
from pga.engine.request import Request
from pga.engine.search.rewards import Rewards
from tests.engine.harness import CPU, get_limits
from tests.tiny import make_random_model

SOURCE = [3, 4, 5, 3]
reference_lists = st.lists(st.lists(st.integers(3, 5), max_size=6), min_size=1, max_size=3)


def run_search(
    engine,
    reward_tables,
    *,
    length,
    num_beams,
    epsilon_cutoff=1e-30,
    no_repeat_ngram_size=0,
    repeatable_token_ids=(),
):
    [encoder_output] = engine.model.encode([SOURCE])
    requests = [
        Request(encoder_output, length, length, rewards=rewards) for rewards in reward_tables
    ]
    return engine.rewarded_beam_search(
        requests,
        get_limits(requests),
        num_beams=num_beams,
        epsilon_cutoff=epsilon_cutoff,
        no_repeat_ngram_size=no_repeat_ngram_size,
        repeatable_token_ids=repeatable_token_ids,
    )


def make_model_without_forced_tokens(vocab_size, seed=0):
    return make_random_model(
        "bart", vocab_size, seed=seed, forced_bos_token_id=None, forced_eos_token_id=None
    )


def compute_mean_overlap(sequence, references):
    def count_matches(get_ngrams):
        ngram_counts = Counter(get_ngrams(sequence))
        return sum(
            (ngram_counts & Counter(get_ngrams(reference))).total() for reference in references
        )

    unigram_count = count_matches(list)
    bigram_count = count_matches(pairwise)
    trigram_count = count_matches(lambda tokens: pairwise(pairwise(tokens)))
    return (0.25 * unigram_count + 0.35 * bigram_count + 0.4 * trigram_count) / len(references)


@settings(max_examples=10)
@given(
    first_references=reference_lists, second_references=reference_lists, seed=st.integers(0, 100)
)
def test_exhaustive_search_ranks_by_log_probability_plus_overlap(
    first_references, second_references, seed
):
    hf_model = make_model_without_forced_tokens(6, seed)
    engine = Engine.from_hf_model(hf_model, "fp32", CPU, max_rows=125)
    rewards = Rewards.from_sequences(first_references, 3.0)
    rewards = rewards.merge(Rewards.from_sequences(second_references, 1.5))

    [rewarded, unrewarded] = run_search(engine, [rewards, None], length=4, num_beams=125)

    # Token 2 is both the start token and EOS.
    all_sequences = [[2, *tokens] for tokens in product([0, 1, 3, 4, 5], repeat=3)]
    log_probs = engine.score(next(engine.model.encode([SOURCE])), all_sequences)
    rewarded_scores = [
        log_prob
        + 3.0 * compute_mean_overlap(sequence, first_references)
        + 1.5 * compute_mean_overlap(sequence, second_references)
        for sequence, log_prob in zip(all_sequences, log_probs, strict=True)
    ]
    for hypotheses, expected in ((rewarded, rewarded_scores), (unrewarded, log_probs)):
        total_scores = [3 * hypothesis.score for hypothesis in hypotheses]
        assert total_scores == pytest.approx(sorted(expected, reverse=True), abs=1e-3)


def test_reward_cannot_select_a_token_below_epsilon_cutoff():
    hf_model = make_model_without_forced_tokens(8)
    hf_model.final_logits_bias[0, 7] -= 30
    engine = Engine.from_hf_model(hf_model, "fp32", CPU)
    rewards = Rewards.from_sequences([[7]], 1000)

    [without_cutoff] = run_search(engine, [rewards], length=5, num_beams=2)
    [with_cutoff] = run_search(engine, [rewards], length=5, num_beams=2, epsilon_cutoff=0.02)

    assert 7 in without_cutoff[0].tokens
    assert 7 not in with_cutoff[0].tokens


def test_oversized_reward_table_drops_the_smallest_rewards():
    engine = Engine.from_hf_model(make_model_without_forced_tokens(8), "fp32", CPU)
    small_rewards = Rewards.from_sequences([[token] for token in range(8, 6000)], 1)
    rewards = small_rewards.merge(Rewards.from_sequences([[6, 7, 6]], 1000))

    [hypotheses] = run_search(engine, [rewards], length=4, num_beams=8)

    assert hypotheses[0].tokens == [2, 6, 7, 6]


@pytest.mark.parametrize(("repeatable_token_id", "is_repeated"), [(5, True), (4, False)])
def test_only_a_repeatable_token_may_end_a_repeated_ngram(repeatable_token_id, is_repeated):
    engine = Engine.from_hf_model(make_model_without_forced_tokens(8), "fp32", CPU)

    [hypotheses] = run_search(
        engine,
        [Rewards.from_sequences([[4, 5, 4, 5]], 1000)],
        length=5,
        num_beams=8,
        no_repeat_ngram_size=2,
        repeatable_token_ids=[repeatable_token_id],
    )

    assert (hypotheses[0].tokens == [2, 4, 5, 4, 5]) == is_repeated
