"""Ordered parallel maps with bounded lookahead, for CPU-bound Python code."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_WORKERS = 16
# Work that finishes within this time does not repay the cost of starting processes.
_MAX_SERIAL_SECONDS = 2.0


def _count_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_in_processes(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, but switches to a process pool after `_MAX_SERIAL_SECONDS` of work."""
    items = iter(items)
    worker_count = min(_count_cpus(), _MAX_WORKERS)
    serial_seconds = 0.0
    for item in items:
        start_time = perf_counter()
        result = function(item)
        serial_seconds += perf_counter() - start_time
        yield result
        if worker_count > 1 and serial_seconds >= _MAX_SERIAL_SECONDS:
            with ProcessPoolExecutor(worker_count, get_context("spawn")) as pool:
                yield from map_with_prefetch(pool, function, items, prefetch_count=worker_count)
            return


def map_with_prefetch(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], prefetch_count: int
) -> Iterator[Result]:
    """Like `pool.map`, but submits at most `prefetch_count` items ahead of the consumer."""
    futures = deque[Future[Result]]()
    for item in items:
        futures.append(pool.submit(function, item))
        if len(futures) > prefetch_count:
            yield futures.popleft().result()
    while futures:
        yield futures.popleft().result()
