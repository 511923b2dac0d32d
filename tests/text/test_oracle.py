import pytest
from hypothesis import given
from hypothesis import strategies as st

from pga.text.oracle import MAX_PLAN_EDUS, compute_oracle, derive_plans
from tests.text.rouge_reference import TEXTS, compute_expected_rouge_n


@given(edus=st.lists(TEXTS, min_size=1, max_size=7), summary=TEXTS)
def test_derived_plan_matches_naive_greedy_search(edus, summary):
    def score_plan(plan):
        text = " ".join(edus[index] for index in sorted(plan))
        return round(sum(compute_expected_rouge_n(text, summary)), 9)

    expected_plan = []
    while len(expected_plan) < len(edus):
        unused_indices = [index for index in range(len(edus)) if index not in expected_plan]
        best_plan = max(([*expected_plan, index] for index in unused_indices), key=score_plan)
        if expected_plan and score_plan(best_plan) <= score_plan(expected_plan):
            break
        expected_plan = best_plan

    assert derive_plans(edus, [summary]) == [tuple(sorted(expected_plan))]


def test_oracle_uses_sentence_alignment_when_it_beats_greedy_search():
    edus = ["a b c x y z p q", "a b c d", "w x y z"]
    reference = "a b c d.\nw x y z."
    assert derive_plans(edus, [reference]) != [(1, 2)]

    plan, soft_labels = compute_oracle(edus, reference)

    assert plan == (1, 2)
    assert soft_labels == pytest.approx([(0.5 + 0.4) / 2, 1, 1])


def test_oracle_plan_has_between_one_and_max_plan_edus():
    assert compute_oracle(["x", "y"], "nothing shared").plan == (0,)
    edus = [f"word{index}" for index in range(30)]
    assert len(compute_oracle(edus, "\n".join(edus)).plan) == MAX_PLAN_EDUS
