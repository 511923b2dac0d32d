"""The unit of work of an executor, and how it is read and written.

Ray's reading tasks import this module, so it must not import torch.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from pga.core.document import Document, DocumentKey
from pga.core.errors import ErrorCode
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.runs.run import Run


class ShardSlice(NamedTuple):
    """Consecutive documents of one shard, usually all of them."""

    shard_index: int
    document_indices: range  # indices into the corpus
    retry_keys: set[DocumentKey] | None = None  # if given, the only documents to process


@dataclass
class ShardBatch:
    """Documents that go through the stages together."""

    documents_by_shard: dict[int, list[Document]]
    stage_seconds: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_corpus(cls, corpus: MaterializedCorpus, slices: Iterable[ShardSlice]) -> "ShardBatch":
        documents_by_shard = {}
        for shard_slice in slices:
            documents = corpus.read_documents(shard_slice.document_indices)
            if shard_slice.retry_keys:
                _skip_stored_documents(documents, shard_slice.retry_keys)
            documents_by_shard[shard_slice.shard_index] = documents
        return cls(documents_by_shard)

    @property
    def documents(self) -> list[Document]:
        return [document for shard in self.documents_by_shard.values() for document in shard]

    def add_stage_seconds(self, stage_seconds: dict[str, float]) -> None:
        for stage_name, seconds in stage_seconds.items():
            self.stage_seconds[stage_name] = self.stage_seconds.get(stage_name, 0) + seconds


def _skip_stored_documents(documents: list[Document], retry_keys: set[DocumentKey]) -> None:
    """Mark every document that is not in `retry_keys` as failed, so that the stages skip it.

    `Run.write_shard` keeps existing rows, so this error is stored only if the row is missing.
    """
    for document in documents:
        if not document.error and document.key not in retry_keys:
            document.mark_failed(
                "the stored row disappeared while the shard's failures were retried",
                ErrorCode.CORRUPT_DATA,
            )


@dataclass(frozen=True)
class ShardWriter:
    """Writes batches of whole shards to a run."""

    run: Run
    kind: str  # `Pipeline.kind`
    passthrough_schema: pa.Schema

    def write(self, batch: ShardBatch) -> None:
        """Each shard's receipt gets a share of the batch's seconds, by its number of documents."""
        document_count = len(batch.documents)
        for shard_index, documents in batch.documents_by_shard.items():
            fraction = len(documents) / document_count
            stage_seconds = {
                stage_name: seconds * fraction
                for stage_name, seconds in batch.stage_seconds.items()
            }
            self.run.write_shard(
                shard_index, documents, self.kind, stage_seconds, self.passthrough_schema
            )
