"""A validated corpus in a local Arrow file, with random access by document index."""

import hashlib
import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from pga.core.document import Document
from pga.readers.fingerprint import serialize_document
from pga.runs.passthrough import infer_passthrough_fields
from pga.runs.schema import (
    build_passthrough_schema,
    documents_to_table,
    get_schema,
    load_pickled_passthrough_columns,
    table_to_documents,
)

_MAX_BATCH_DOCUMENTS = 256
_MAX_BATCH_CHARACTERS = 2**25


@dataclass(frozen=True)
class MaterializedCorpus:
    """The file's path and metadata. Each read opens the file again, so instances are picklable."""

    name: str
    path: Path
    # The index of the first document of each record batch, followed by the document count.
    batch_offsets: tuple[int, ...]
    fingerprint: str  # the SHA-256 of the documents, which is independent of the file format
    failed_count: int
    is_segmented: bool  # whether the input supplied the EDUs of every valid document
    passthrough_fields: tuple[pa.Field, ...] = ()
    dataset: str | None = None
    notes: tuple[str, ...] = ()  # messages for the user

    @classmethod
    def from_documents(
        cls, name: str, documents: Iterable[Document], path: Path
    ) -> "MaterializedCorpus":
        """Write `documents` to a new file at `path`."""
        digest = hashlib.sha256()
        batch_offsets = [0]
        failed_count = 0
        is_segmented = True
        passthrough_names: dict[str, None] = {}  # an ordered set
        with pa.ipc.new_file(path, get_schema("input")) as writer:
            for batch in _split_into_batches(documents):
                writer.write_table(documents_to_table(batch, "input"))
                batch_offsets.append(batch_offsets[-1] + len(batch))
                for document in batch:
                    digest.update(serialize_document(document))
                    passthrough_names.update(dict.fromkeys(document.passthrough_columns))
                    if document.error:
                        failed_count += 1
                    elif not document.edus:
                        is_segmented = False

        passthrough_fields = infer_passthrough_fields(
            list(passthrough_names), partial(_iter_passthrough_batches, path)
        )
        return cls(
            name=name,
            path=path,
            batch_offsets=tuple(batch_offsets),
            fingerprint=digest.hexdigest(),
            failed_count=failed_count,
            is_segmented=is_segmented,
            passthrough_fields=tuple(passthrough_fields),
        )

    @classmethod
    @contextmanager
    def open_temporary(
        cls, name: str, documents: Iterable[Document]
    ) -> Iterator["MaterializedCorpus"]:
        """Write `documents` to a temporary file, which is deleted on exit."""
        with tempfile.TemporaryDirectory(prefix="pga-") as temp_directory:
            yield cls.from_documents(name, documents, Path(temp_directory, "input.arrow"))

    @property
    def document_count(self) -> int:
        return self.batch_offsets[-1]

    @property
    def passthrough_schema(self) -> pa.Schema:
        """The passthrough columns and the origin metadata, which a run adds to its schema."""
        return build_passthrough_schema(self.passthrough_fields, self.dataset)

    def get_shard_ranges(self, shard_size: int) -> list[range]:
        return [
            range(start, min(start + shard_size, self.document_count))
            for start in range(0, self.document_count, shard_size)
        ]

    def iter_batches(self) -> Iterator[list[Document]]:
        for start, end in pairwise(self.batch_offsets):
            yield self.read_documents(range(start, end))

    def read_documents(self, indices: range) -> list[Document]:
        """Return the documents in a non-empty range of consecutive indices."""
        first_batch_index = bisect_right(self.batch_offsets, indices[0]) - 1
        end_batch_index = bisect_right(self.batch_offsets, indices[-1])
        with pa.memory_map(str(self.path)) as file:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(first_batch_index, end_batch_index))
            row_offset = indices[0] - self.batch_offsets[first_batch_index]
            table = pa.Table.from_batches(batches).slice(row_offset, len(indices))
            documents = table_to_documents(table)
            passthrough_rows = load_pickled_passthrough_columns(table)
        for document, passthrough_columns in zip(documents, passthrough_rows, strict=True):
            document.passthrough_columns = passthrough_columns
        return documents


def _iter_passthrough_batches(path: Path) -> Iterator[list[dict[str, Any]]]:
    with pa.memory_map(str(path)) as file:
        reader = pa.ipc.open_file(file)
        for batch_index in range(reader.num_record_batches):
            yield load_pickled_passthrough_columns(reader.get_batch(batch_index))


def _split_into_batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    batch = []
    character_count = 0
    for document in documents:
        batch.append(document)
        character_count += len(document.text) + len(document.reference or "")
        for turn in document.turns:
            character_count += len(turn.text)
        if len(batch) == _MAX_BATCH_DOCUMENTS or character_count > _MAX_BATCH_CHARACTERS:
            yield batch
            batch = []
            character_count = 0
    if batch:
        yield batch
