"""A corpus, the pipeline to apply to it, and the run that receives the rows."""

from collections.abc import Iterable

from pga.core.document import DocumentKey
from pga.core.json_types import JsonObject
from pga.execution.shard_batch import ShardSlice, ShardWriter
from pga.pipeline.pipeline import Pipeline
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.runs.identity import get_default_output
from pga.runs.run import Run

# The shard size is part of a run's identity: if these change, stored runs no longer resume.
_TARGET_SHARD_COUNT = 128
_MAX_DOCUMENTS_PER_SHARD = 256

# By shard index: None if the shard is missing, or else the keys of the failed documents to retry.
PendingShards = dict[int, set[DocumentKey] | None]


class Job:
    """Divides a corpus into shards, and finds the shards that its run still lacks."""

    def __init__(
        self,
        corpus: MaterializedCorpus,
        pipeline: Pipeline,
        output: str | None,
        default_subdirectory: str = "",
    ) -> None:
        """Without `output`, the run gets a default name under `default_subdirectory` ("name/")."""
        self.corpus = corpus
        self.pipeline = pipeline
        # The shard size must not depend on the hardware, so that any cluster can resume the run.
        shard_size = min(corpus.document_count // _TARGET_SHARD_COUNT, _MAX_DOCUMENTS_PER_SHARD)
        self.shards = corpus.get_shard_ranges(max(shard_size, pipeline.get_batch_size("cpu")))
        self.run = Run(output or self._get_default_output(default_subdirectory))

    @property
    def shard_size(self) -> int:
        """The number of documents in every shard but the last."""
        return len(self.shards[0])

    def get_config(self) -> JsonObject:
        """Return everything that determines the rows, as `settings.json` stores it."""
        input_config = {
            "name": self.corpus.name,
            "documents": self.corpus.document_count,
            "shard_size": self.shard_size,
            "fingerprint": self.corpus.fingerprint,
        }
        return self.pipeline.get_config() | {"input": input_config}

    def begin(self, precision: str) -> None:
        """Store the settings with the resolved `precision`, and mark the run as unfinished."""
        self.pipeline.models.set_precision(precision)
        self.run.begin(self.get_config())
        self.run.mark_unfinished()

    def get_pending_shards(self, retry_failed: bool = False) -> PendingShards:
        pending_shards: PendingShards = dict.fromkeys(range(len(self.shards)))
        for receipt in self.run.read_receipts():
            del pending_shards[receipt.shard_index]
            if not (retry_failed and receipt.failures):
                continue
            # A document that could not be read would fail in the same way again.
            documents = self.corpus.read_documents(self.shards[receipt.shard_index])
            readable_keys = {document.key for document in documents if not document.error}
            retry_keys = readable_keys & {failure.key for failure in receipt.failures}
            if retry_keys:
                pending_shards[receipt.shard_index] = retry_keys
        return pending_shards

    def count_completed(self, pending_shards: PendingShards) -> int:
        """Return the number of documents that need no more work."""
        pending_count = sum(
            len(retry_keys or self.shards[shard_index])
            for shard_index, retry_keys in pending_shards.items()
        )
        return self.corpus.document_count - pending_count

    def get_slices(
        self, shard_indices: Iterable[int], pending_shards: PendingShards
    ) -> list[ShardSlice]:
        return [
            ShardSlice(index, self.shards[index], pending_shards[index]) for index in shard_indices
        ]

    def create_writer(self) -> ShardWriter:
        return ShardWriter(self.run, self.pipeline.kind, self.corpus.passthrough_schema)

    def _get_default_output(self, subdirectory: str) -> str:
        config = self.get_config()
        # "part" is the stored key for the name of a training task.
        label = config.get("method") or config.get("part") or self.pipeline.kind
        return get_default_output(f"{self.corpus.name}-{label}", config, subdirectory)
