"""One point of the experiment's grid: a method, a number of labels and a seed."""

from itertools import product
from typing import NamedTuple, Self

from pga.config.experiment import (
    EXPERIMENT_METHODS,
    PREFIX_SUFFIX,
    ExperimentGrid,
    ExperimentMethod,
)
from pga.core.json_types import JsonObject

# The subdirectory of an experiment's output that has one run for each point.
RUNS_DIRECTORY = "runs"


def get_method(method_name: str) -> ExperimentMethod:
    return EXPERIMENT_METHODS[method_name.removesuffix(PREFIX_SUFFIX)]


class ExperimentPoint(NamedTuple):
    method_name: str  # a key of `EXPERIMENT_METHODS`, with or without `PREFIX_SUFFIX`
    label_count: int
    seed: int

    @property
    def method(self) -> ExperimentMethod:
        return get_method(self.method_name)

    @property
    def name(self) -> str:
        """The name of its run's directory."""
        return f"{self.method_name}-{self.label_count}-{self.seed}"

    def get_training_point(self) -> Self:
        """Return the point whose models this one uses, which is usually itself."""
        return self._replace(method_name=self.method.shares_models_with or self.method_name)

    def to_json(self) -> JsonObject:
        return {"method": self.method_name, "labels": self.label_count, "seed": self.seed}

    @classmethod
    def from_json(cls, value: JsonObject) -> Self:
        return cls(method_name=value["method"], label_count=value["labels"], seed=value["seed"])


def list_points(grid: ExperimentGrid, max_label_count: int) -> list[ExperimentPoint]:
    """Return the distinct points of `grid`, from the fewest labels to the most."""
    label_counts = {
        max_label_count if label_count is None else min(label_count, max_label_count)
        for label_count in grid.label_counts
    }
    method_names = [name for name in EXPERIMENT_METHODS if name in grid.methods]
    points = []
    for label_count, seed, method_name in product(
        sorted(label_counts), range(grid.seed_count), method_names
    ):
        if label_count and get_method(method_name).is_trained:
            points.append(ExperimentPoint(method_name, label_count, seed))
        else:
            # No labels are drawn, so one seed is enough.
            points.append(ExperimentPoint(method_name, label_count=0, seed=0))
    return list(dict.fromkeys(points))
