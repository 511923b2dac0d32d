import pytest
import torch

from pga.models.plan_search import PlanSearch
from pga.stages.plan_steering import build_steering_function, compute_log_odds
from tests.models.planners import TOKENS_PER_EDU, make_example, make_planner_head

CPU = torch.device("cpu")


@pytest.mark.parametrize("is_steered", [False, True])
def test_batched_search_equals_individual_searches(is_steered):
    head = make_planner_head()
    edu_counts = [3, 30, 1, 9]
    examples = [make_example(edu_count, seed) for seed, edu_count in enumerate(edu_counts)]
    log_odds = [3 * torch.randn(2, edu_count) for edu_count in edu_counts]

    def find_scored_plans(start, end):
        search = PlanSearch(head, examples[start:end])
        steer = build_steering_function(log_odds[start:end], CPU) if is_steered else None
        draws_by_document = search.find_plans(num_beams=5, draw_count=2, steer=steer)
        plans_by_document = [first + second for first, second in draws_by_document]
        return [plan for plans in search.score_plans(plans_by_document) for plan in plans]

    batched_plans = find_scored_plans(0, 4)
    individual_plans = [plan for index in range(4) for plan in find_scored_plans(index, index + 1)]
    assert [plan.edus for plan in batched_plans] == [plan.edus for plan in individual_plans]
    expected_scores = pytest.approx([plan.score for plan in individual_plans], abs=1e-5)
    assert [plan.score for plan in batched_plans] == expected_scores


def test_steering_finds_the_best_edus_within_budget_at_any_position():
    search = PlanSearch(make_planner_head(), [make_example(40)])
    utilities = torch.full((2, 40), -4.0)
    utilities[0, [2, 17, 38]] = torch.tensor([-1.0, -1.0, 0.0])
    utilities[1, [0, 1, 39]] = 0.0
    token_counts = torch.full((40,), TOKENS_PER_EDU)
    log_odds = compute_log_odds(utilities, token_counts, budget_tokens=3 * TOKENS_PER_EDU)

    steer = build_steering_function([log_odds], CPU)
    [draws] = search.find_plans(num_beams=3, draw_count=2, steer=steer)
    assert [beams[0] for beams in draws] == [(2, 17, 38), (0, 1, 39)]
