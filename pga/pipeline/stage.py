"""The interface of one step of a pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pga.core.document import Document
from pga.core.json_types import JsonObject
from pga.models.model import Model
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.service import ServiceSpec


@dataclass(frozen=True)
class StageResources:
    """What a stage needs. Executors read this, and never the stage's class."""

    # Time per document, where the whole default recipe is 1. It sizes actor pools, weights the
    # progress bar and selects the executor. The default suits plain text processing.
    relative_cost: float = 0.0002
    # The models that the stage runs. Stages that share one are placed in the same process.
    models: tuple[Model, ...] = ()
    # The job-wide services that the stage calls. Such a stage is treated as I/O-bound.
    services: tuple[ServiceSpec, ...] = ()


@dataclass(frozen=True)
class StageContext:
    """What the executor provides to the stages of one process."""

    # Each running service, or a proxy with the same methods, by `ServiceSpec.name`.
    services: Mapping[str, Any] = field(default_factory=dict)


class Stage(ABC):
    """Adds to a batch of documents in place. It is pickled to workers before `setup`."""

    # The key of this stage's seconds in receipts and manifests. It is stored, so never change it.
    name: ClassVar[str]

    def get_config(self) -> JsonObject:
        """Return the settings that determine the output.

        They are part of the run's identity, except for any key that is called "name".
        """
        return {}

    def get_resources(self) -> StageResources:
        return StageResources()

    def setup(self, context: StageContext) -> None:  # noqa: B027
        """Called in each process that runs the stage, before `process_batch`."""

    def split_batch(self, documents: list[Document]) -> list[list[Document]]:
        """Split a batch where that costs no throughput. Progress is reported after each chunk."""
        return [documents]

    @abstractmethod
    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        """Process a non-empty batch in which no document has failed.

        Call `Document.mark_failed` for an expected failure of one document. A `PgaError`, an
        `OSError` or an accelerator error is never attributed to a document, and stops the job or
        its actor. After any other exception, the batch is bisected to find the cause.
        """
