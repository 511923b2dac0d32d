"""The work of one process of a job, which is the same under every executor."""

from collections.abc import Callable, Sequence

from pga.execution.shard_batch import ShardBatch, ShardWriter
from pga.pipeline.fault_isolation import FaultIsolator
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.stage import Stage, StageContext


class ShardProcessor:
    """Runs consecutive stages of a pipeline on batches of shards, and may write the results."""

    def __init__(
        self,
        pipeline: Pipeline,
        stages: Sequence[Stage],
        *,
        device_type: str,
        context: StageContext,
        writer: ShardWriter | None,
        receives_raw_documents: bool = True,
        abort_on_repeated_failures: bool = True,
    ) -> None:
        """Set up `stages`. `writer` is None if later stages run in another process."""
        self._pipeline_cost = pipeline.relative_cost
        self._writer = writer
        for stage in stages:
            stage.setup(context)
        self._isolator = FaultIsolator(
            stages,
            pipeline.get_batch_size(device_type),
            receives_raw_documents=receives_raw_documents,
            abort_on_repeated_failures=abort_on_repeated_failures,
        )

    def process(
        self,
        batch: ShardBatch,
        on_progress: Callable[[float], object],
        on_write: Callable[[str], object] | None = None,
    ) -> None:
        """Process `batch` in place, and write it if this processor has a writer.

        `on_progress` receives the work done on `batch` so far, in documents: one that has passed
        stages with half of the pipeline's cost counts as 0.5. `on_write` receives the run's URL
        before the batch is written.
        """

        def report_cost(total_cost: float) -> None:
            on_progress(total_cost / self._pipeline_cost)

        batch.add_stage_seconds(self._isolator.run(batch.documents, report_cost))
        if self._writer:
            if on_write:
                on_write(self._writer.run.url)
            self._writer.write(batch)
