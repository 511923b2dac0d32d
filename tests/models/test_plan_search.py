import math
from itertools import combinations

import pytest
import torch

from pga.models.plan_search import PlanSearch
from tests.models.planners import make_example, make_planner_head


@pytest.mark.parametrize(
    ("edu_count", "expected_count"), [(1, 1), (2, 1), (3, 4), (4, 11), (5, 16), (200, 16)]
)
def test_search_returns_num_beams_distinct_valid_plans_or_all_that_exist(edu_count, expected_count):
    search = PlanSearch(make_planner_head(), [make_example(edu_count)])
    [[plans]] = search.find_plans(num_beams=16)
    assert len(set(plans)) == len(plans) == expected_count
    for plan in plans:
        assert list(plan) == sorted(set(plan))
        assert min(2, edu_count) <= len(plan) <= 20
        assert plan[0] >= 0
        assert plan[-1] < edu_count


def test_search_limits_a_plan_to_twenty_edus():
    head = make_planner_head()
    # Selecting one of the next two EDUs is always more probable than stopping.
    head.jump_bias.data = torch.tensor([30.0, 29, 0, 0, 0, 0, 0, 0])
    [[plans]] = PlanSearch(head, [make_example(90)]).find_plans(num_beams=4)
    assert len(plans[0]) == 20


def test_plan_probabilities_sum_to_one_and_order_the_search_results():
    search = PlanSearch(make_planner_head(), [make_example(4)])
    all_plans = [plan for length in range(5) for plan in combinations(range(4), length)]
    [scored_plans] = search.score_plans([all_plans])

    probabilities = [math.exp(plan.score * (len(plan.edus) + 1)) for plan in scored_plans]
    assert sum(probabilities) == pytest.approx(1, abs=1e-5)

    ranked_plans = sorted(scored_plans, key=lambda plan: -plan.score)
    expected_plans = [plan.edus for plan in ranked_plans if len(plan.edus) > 1]
    assert search.find_plans(num_beams=16) == [[expected_plans]]
