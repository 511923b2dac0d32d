"""Readers for Parquet files, runs and Hugging Face data sets."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pga.core.errors import ErrorCode, PgaError
from pga.readers.files import InputFile
from pga.readers.record import Record, RecordError
from pga.runs.run import Run
from pga.runs.schema import get_origin
from pga.storage.base import Store
from pga.storage.s3 import S3Store

_BATCH_ROWS = 256
_BUFFER_BYTES = 2**20


def read_parquet(file: InputFile) -> Iterator[Record]:
    with file.open_binary() as stream:
        try:
            # With `pre_buffer`, all row groups are loaded before the first batch is returned.
            parquet_file = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            batches = parquet_file.iter_batches(_BATCH_ROWS, use_threads=False)
            yield from _read_batches(str(file), batches, file.get_split())
        except (pa.ArrowException, OverflowError, UnicodeDecodeError) as error:
            raise file.make_read_error(error) from error


def read_run(run: Run) -> Iterator[Record]:
    """Yield a run's rows, and then its failures, so that every document is accounted for."""
    run.check_complete()
    run_name = Path(run.url).name
    yield from _read_batches(run_name, run.iter_tables(), split=None)
    for failure in run.read_failures():
        yield Record(run_name, {"id": failure.id}, failure.split, RecordError(failure.reason))


def read_hub_dataset(name: str, config: str | None, split: str | None) -> Iterator[Record]:
    import datasets

    try:
        dataset = datasets.load_dataset(name, config, split=split)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        cause = " ".join(str(error).split())
        raise PgaError(
            f"Cannot load the data set {name}: {cause} Check its name, or read files with `input`.",
            ErrorCode.HUB_ERROR,
        ) from error
    yield from _read_splits(name, {split: dataset} if split else dataset)


def is_saved_dataset(store: Store) -> bool:
    """Return whether `store` is the output of `save_to_disk`, of a `DatasetDict` or a `Dataset`."""
    if store.exists("dataset_dict.json"):
        return True
    return store.exists("state.json") and store.exists("dataset_info.json")


def read_saved_dataset(store: Store) -> Iterator[Record]:
    import datasets

    with tempfile.TemporaryDirectory(prefix="pga-input-") as temp_directory:
        if isinstance(store, S3Store):
            path = store.download(Path(temp_directory))
        else:
            path = Path(store.url)
        try:
            dataset = datasets.load_from_disk(str(path))
        except (OSError, ValueError, KeyError) as error:
            raise PgaError(
                f"Cannot load {store.url}: {error} Save it again.", ErrorCode.CORRUPT_DATA
            ) from error
        dataset_by_split = dataset if isinstance(dataset, dict) else {None: dataset}
        yield from _read_splits(path.name, dataset_by_split)


def _read_splits(name: str, dataset_by_split: dict[str | None, Any]) -> Iterator[Record]:
    for split, dataset in dataset_by_split.items():
        tables = dataset.with_format("arrow").iter(_BATCH_ROWS)
        yield from _read_batches(f"{name} {split}" if split else name, tables, split)


def _read_batches(
    source_name: str, batches: Iterable[pa.Table | pa.RecordBatch], split: str | None
) -> Iterator[Record]:
    first_row_number = 1
    for batch in batches:
        origin = get_origin(batch.schema)
        for row_number, values in enumerate(batch.to_pylist(), first_row_number):
            yield Record(f"{source_name} row {row_number}", values, split, origin=origin)
        first_row_number += len(batch)
