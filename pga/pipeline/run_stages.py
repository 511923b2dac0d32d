"""The one loop that runs stages on documents."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence

import torch

from pga.core.document import Document
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage

logger = logging.getLogger(__name__)

# Called with the relative cost of the work that has just finished.
CostCallback = Callable[[float], None]


def run_stages(
    stages: Sequence[Stage],
    documents: list[Document],
    batch_size: int,
    on_cost: CostCallback | None = None,
    cache: BatchCache | None = None,
) -> dict[str, float]:
    """Process `documents` in place, and return the seconds spent by stage name.

    A batch that runs out of device memory continues in halves, which reuse its `cache`. Other
    exceptions propagate; `FaultIsolator` handles them.
    """
    cache = cache or BatchCache()
    seconds = Counter[str]()
    for start in range(0, len(documents), batch_size):
        batch = documents[start : start + batch_size]
        seconds.update(_run_batch(stages, batch, on_cost, cache))
        cache.evict(batch)
    return dict(seconds)


def _run_batch(
    stages: Sequence[Stage], batch: list[Document], on_cost: CostCallback | None, cache: BatchCache
) -> dict[str, float]:
    seconds = Counter[str]()
    for index, stage in enumerate(stages):
        start_time = time.perf_counter()
        succeeded = _try_stage(stage, batch, on_cost, cache)
        seconds.update({stage.name: time.perf_counter() - start_time})
        if not succeeded:
            half_size = math.ceil(len(batch) / 2)
            logger.warning(
                "%s ran out of memory; retrying with batch size %d", stage.name, half_size
            )
            seconds.update(run_stages(stages[index:], batch, half_size, on_cost, cache))
            break
    return dict(seconds)


def _try_stage(
    stage: Stage, batch: list[Document], on_cost: CostCallback | None, cache: BatchCache
) -> bool:
    """Return False if the stage ran out of memory and one of its models can use less."""
    resources = stage.get_resources()
    for chunk in stage.split_batch(batch):
        active_documents = [document for document in chunk if document.error is None]
        try:
            if active_documents:
                stage.process_batch(active_documents, cache)
        except torch.OutOfMemoryError:
            if any(model.reduce_memory_usage() for model in resources.models):
                return False
            raise
        if on_cost:
            on_cost(resources.relative_cost * len(chunk))
    return True
