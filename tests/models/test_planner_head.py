import pytest
import torch

from pga.models.plan_search import PlanSearch
from tests.models.planners import make_labelled_example, make_planner_head


def test_padding_does_not_change_the_loss():
    head = make_planner_head()
    examples = [make_labelled_example(3, [1]), make_labelled_example(9, [0, 4, 8], seed=1)]
    individual_losses = [head([example]).item() for example in examples]
    assert head(examples).item() == pytest.approx(sum(individual_losses), rel=1e-5)


def test_decoder_conditions_on_the_previous_edu():
    """One document has two plans, and only the first EDU determines the second."""
    head = make_planner_head()
    examples = [make_labelled_example(30, [0, 20]), make_labelled_example(30, [1, 25])]
    optimizer = torch.optim.Adam(head.parameters(), 0.003)
    for _ in range(250):
        optimizer.zero_grad()
        head(examples).backward()
        optimizer.step()

    search = PlanSearch(head, examples[:1])
    [[plans]] = search.find_plans(num_beams=4)
    assert set(plans[:2]) == {(0, 20), (1, 25)}
    [[trained_plan, mixed_plan]] = search.score_plans([[(0, 20), (0, 25)]])
    assert trained_plan.score > mixed_plan.score + 1
