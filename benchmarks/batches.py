"""Maps a slow function over batches of articles in several processes, with a resumable cache."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

import torch
from rich.console import Console
from rich.progress import track

from pga.core.document import Document
from pga.core.hashing import hash_values
from pga.readers.corpus import Corpus

Result = TypeVar("Result")


def read_articles_with_references(input: str, limit: int | None) -> list[Document]:
    documents = Corpus(input, limit=limit).iter_valid_documents()
    return [document for document in documents if document.reference]


def map_batches(
    function: Callable[[list[Document]], Result],
    documents: list[Document],
    batch_size: int,
    cache_directory: Path,
    worker_count: int,
) -> Iterator[Result]:
    """Yield each batch's result, in order. The workers divide the cores among them."""
    batches = [
        documents[start : start + batch_size] for start in range(0, len(documents), batch_size)
    ]
    cache_directory.mkdir(parents=True, exist_ok=True)
    thread_count = max(1, torch.get_num_threads() // worker_count)
    initializer = partial(torch.set_num_threads, thread_count)
    with ProcessPoolExecutor(worker_count, get_context("spawn"), initializer) as pool:
        paths = pool.map(partial(_cache_result, function, cache_directory), batches)
        for path in track(paths, cache_directory.name, len(batches), console=Console(stderr=True)):
            yield pickle.loads(path.read_bytes())


def _cache_result(
    function: Callable[[list[Document]], object], cache_directory: Path, batch: list[Document]
) -> Path:
    digest = hash_values([(document.id, document.text, document.reference) for document in batch])
    path = cache_directory / f"{digest:x}.pickle"
    if not path.exists():
        partial_path = path.with_suffix(".part")
        partial_path.write_bytes(pickle.dumps(function(batch)))
        partial_path.rename(path)
    return path
