import math
from collections import Counter

import pytest

from pga import Summarizer
from pga.core.document import Document, Plan
from pga.pipeline.run_stages import run_stages
from pga.stages.abstractor import select_distinct_texts
from pga.stages.plan_nucleus import PlanNucleus
from tests import tiny


@pytest.mark.parametrize(
    ("probabilities", "probability_mass", "expected_counts"),
    [
        ([0.1, 0.6, 0.25, 0.05], 0.8, {2: 5, 3: 3}),
        ([0.1, 0.6, 0.25, 0.05], 0.5, {2: 8}),
        ([0.008, 0.064, 0.023, 0.005], 1, {2: 4, 3: 2, 1: 1, 4: 1}),
        ([0.125] * 8, 0.9, dict.fromkeys(range(1, 9), 1)),
    ],
)
def test_nucleus_divides_candidates_among_the_fewest_plans_with_the_mass(
    probabilities, probability_mass, expected_counts
):
    """Each plan has a different EDU count, which is its key in `expected_counts`."""
    plans = [
        Plan(tuple(range(edu_count)), math.log(probability) / (edu_count + 1))
        for edu_count, probability in enumerate(probabilities, start=1)
    ]
    document = Document("", "", plans=plans)
    run_stages([PlanNucleus(probability_mass, candidate_count=8)], [document], batch_size=1)
    assert {len(plan.edus): plan.candidate_count for plan in document.plans} == expected_counts


def test_another_plan_fills_the_shortfall_of_a_plan_without_unused_texts():
    first_plan = Plan((0,), 0, candidate_count=2)
    second_plan = Plan((1,), 0, candidate_count=2)
    selected = select_distinct_texts([first_plan, second_plan], [list("aabc"), list("bad")])
    assert selected == [("a", first_plan), ("b", first_plan), ("d", second_plan), ("c", first_plan)]


@pytest.mark.parametrize("guidance", ["masked", "marked"])
def test_small_nucleus_yields_distinct_texts_from_few_plans(tiny_settings, marked, guidance):
    settings = tiny_settings | {"candidates": 6, "plan_nucleus": 0.5}
    if guidance == "marked":
        settings["abstractor"] = marked
    texts = [tiny.make_article(seed) for seed in range(3)]
    for document in Summarizer(**settings).summarize(texts):
        assert len({candidate.text for candidate in document.candidates}) == 6
        assert max(Counter(candidate.plan for candidate in document.candidates).values()) >= 2
