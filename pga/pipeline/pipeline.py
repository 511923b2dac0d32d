"""An ordered list of stages, with their models and settings."""

from dataclasses import dataclass
from typing import TypeVar

from pga.core.json_types import JsonObject
from pga.models.registry import ModelRegistry
from pga.pipeline.service import ServiceSpec
from pga.pipeline.stage import Stage

# By device type. A batch holds enough sequences to keep the engine's slots full.
# The CPU values also set `Job.shard_size`: if they change, stored runs no longer resume.
_SEQUENCES_PER_BATCH = {"cpu": 512, "cuda": 8192}
_MAX_BATCH_SIZE = {"cpu": 32, "cuda": 256}

StageType = TypeVar("StageType", bound=Stage)


@dataclass(kw_only=True)
class Pipeline:
    """What a recipe builds from settings. Models load on first use, so it is cheap to pickle."""

    kind: str  # selects the columns of the run's rows
    recipe_version: int
    stages: list[Stage]
    models: ModelRegistry
    # The settings that belong to no single stage, and the values of stages that are absent.
    options: JsonObject
    sequences_per_document: int = 64  # how many the engine decodes at once for one document

    @property
    def relative_cost(self) -> float:
        return sum(stage.get_resources().relative_cost for stage in self.stages)

    def get_services(self) -> list[ServiceSpec]:
        services = {
            service.name: service
            for stage in self.stages
            for service in stage.get_resources().services
        }
        return list(services.values())

    def find_stage(self, stage_type: type[StageType]) -> StageType | None:
        return next((stage for stage in self.stages if isinstance(stage, stage_type)), None)

    def get_batch_size(self, device_type: str) -> int:
        document_count = _SEQUENCES_PER_BATCH[device_type] // self.sequences_per_document
        return max(1, min(document_count, _MAX_BATCH_SIZE[device_type]))

    def get_config(self) -> JsonObject:
        """Return everything that determines the rows, as `settings.json` stores it."""
        return {
            "kind": self.kind,
            "recipe_version": self.recipe_version,
            **self.options,
            **self._merge_stage_configs(),
            "precision": self.models.precision,
            "models": self.models.to_json(),
        }

    def _merge_stage_configs(self) -> JsonObject:
        merged: JsonObject = {}
        for stage in self.stages:
            for key, value in stage.get_config().items():
                # An overwritten value would be missing from the run's identity.
                if merged.setdefault(key, value) != value:
                    raise ValueError(f"{stage.name} sets {key!r} differently from an earlier stage")
        return merged
