"""A tiny random planner, and random examples for it."""

import torch

from pga.models.planner_head import PlannerHead

INPUT_SIZE = 8
TOKENS_PER_EDU = 10


def make_planner_head():
    torch.manual_seed(0)
    return PlannerHead(INPUT_SIZE, hidden_size=16, intermediate_size=32, dropout=0.0).eval()


def make_example(edu_count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    ones = torch.ones(edu_count + 1, dtype=torch.long)
    return {
        "vectors": torch.randn(edu_count + 1, INPUT_SIZE, generator=generator),
        "sizes": TOKENS_PER_EDU * ones,
        "opens_sentence": ones,
    }


def make_labelled_example(edu_count, plan, seed=0):
    plan = torch.tensor(plan)
    soft_labels = torch.zeros(edu_count).index_fill(0, plan, 0.5)
    return make_example(edu_count, seed) | {"plan": plan, "soft_labels": soft_labels}
