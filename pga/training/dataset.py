"""Training examples, memory-mapped from a local copy of their cache and decoded on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.torch
import torch

from pga.core.document import Document
from pga.models.head import Example
from pga.runs.run import Run
from pga.runs.schema import get_schema, table_to_documents

# The kind of run whose rows have a `features` column.
CACHE_KIND = "cache"


@dataclass(frozen=True)
class ExampleDataset:
    """A view of the rows `row_indices` of a cache run. Iteration yields tensors on `device`."""

    table: pa.Table
    row_indices: np.ndarray
    device: torch.device

    @classmethod
    def from_run(cls, url: str, temp_path: Path, device: torch.device) -> Self:
        """Copy the run to the Arrow file `temp_path`. The mapping outlives the file's deletion."""
        with pa.ipc.new_file(temp_path, get_schema(CACHE_KIND)) as writer:
            for shard_table in Run(url).iter_tables():
                writer.write_table(shard_table)
        table = pa.ipc.open_file(pa.memory_map(str(temp_path))).read_all()
        return cls(table, np.arange(len(table)), device)

    def __len__(self) -> int:
        return len(self.row_indices)

    def __getitem__(self, indices: slice | Sequence[int] | np.ndarray) -> Self:
        return replace(self, row_indices=self.row_indices[indices])

    def __iter__(self) -> Iterator[Example]:
        for row_index in self.row_indices:
            tensors = safetensors.torch.load(self.table["features"][row_index].as_py())
            yield {name: tensor.to(self.device) for name, tensor in tensors.items()}

    def get_byte_lengths(self) -> np.ndarray:
        """Return each example's serialized size, which is a proxy for its token count."""
        return pc.binary_length(self.table["features"]).to_numpy()[self.row_indices]

    def get_documents(self) -> list[Document]:
        text_table = self.table.drop_columns("features")
        return [
            document
            for row_index in self.row_indices
            for document in table_to_documents(text_table.slice(row_index, 1))
        ]
