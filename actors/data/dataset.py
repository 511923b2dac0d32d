"""A Ray dataset that reads batches of shards and sends them through actor pools.

Each batch is pickled into one row, because Ray Data would otherwise re-batch its documents. The
reading task imports this module, so it must not import torch.
"""

import logging
import pickle
from collections.abc import Callable, Generator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import ray.data

from actors.cluster import compat
from actors.cluster.resources import get_driver_node_selector
from actors.data.pool_sizing import ActorPoolSpec
from pga.config.environment import ALLOCATOR_ENVIRONMENT
from pga.core.errors import ErrorCode, PgaError, log_and_describe_exception
from pga.execution.shard_batch import ShardBatch, ShardSlice
from pga.readers.materialized_corpus import MaterializedCorpus

_MAX_ACTOR_RETRIES = 2
_LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"

# The columns are `batch_index`, `payload` (a pickled value), `error` and `error_code`.
_Row = dict[str, Any]
# Takes a batch's index and the previous step's value, and returns the value for the next step.
BatchFunction = Callable[[int, Any], Any]


class BatchResult(NamedTuple):
    batch_index: int
    value: Any


class BatchDataset:
    """A lazy chain of steps. The first reads each `ShardBatch` on the driver's node."""

    def __init__(
        self,
        corpus: MaterializedCorpus,
        batches: Sequence[Sequence[ShardSlice]],
        *,
        drop_lost_batches: bool = False,
    ) -> None:
        """With `drop_lost_batches`, a batch whose actor dies is dropped instead of retried."""
        # A restarting actor holds its row until the cluster has room for it, which may be never.
        self._retry_count = 0 if drop_lost_batches else _MAX_ACTOR_RETRIES
        context = ray.data.DataContext.get_current()
        overrides = compat.get_data_context_overrides(drop_failed_blocks=drop_lost_batches)
        for name, value in overrides.items():
            setattr(context, name, value)

        log_level = logging.getLogger("pga").getEffectiveLevel()
        self._log_level = log_level
        rows = [
            {"batch_index": index, "payload": pickle.dumps(None), "error": "", "error_code": ""}
            for index in range(len(batches))
        ]

        def read_batch(row: _Row) -> _Row:
            _configure_worker_logging(log_level)
            return _map_row(
                lambda batch_index, _: ShardBatch.from_corpus(corpus, batches[batch_index]), row
            )

        self._dataset = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
            read_batch,
            compute=ray.data.TaskPoolStrategy(size=1),
            num_cpus=0,
            label_selector=get_driver_node_selector(),
        )

    def add_pool(
        self,
        pool: ActorPoolSpec,
        create_function: Callable[[], BatchFunction],
        label_selector: dict[str, str] | None = None,
    ) -> None:
        """Add a step that runs on a pool of actors, each of which calls `create_function` once.

        Actors that do not fit the cluster stay pending, which makes an autoscaler add nodes.
        """
        self._dataset = self._dataset.map(
            _PoolActor,
            fn_constructor_args=(create_function, self._log_level),
            # With more tasks in flight, a batch could queue at one actor while another is idle.
            compute=ray.data.ActorPoolStrategy(
                size=pool.actor_count, max_tasks_in_flight_per_actor=1
            ),
            num_cpus=pool.num_cpus,
            num_gpus=pool.num_gpus,
            label_selector=label_selector,
            runtime_env={"env_vars": _get_actor_environment(pool)},
            **compat.get_actor_retry_options(self._retry_count),
        )

    def iter_results(self) -> Generator[BatchResult, None, None]:
        """Run the steps and yield the results as they finish. The first error stops them all."""
        tables = self._dataset.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        )
        for table in tables:
            for row in table.to_pylist():
                if row["error_code"]:
                    raise PgaError(row["error"], ErrorCode(row["error_code"]))
                yield BatchResult(row["batch_index"], pickle.loads(row["payload"]))


class _PoolActor:
    def __init__(self, create_function: Callable[[], BatchFunction], log_level: int) -> None:
        self._create_function = create_function
        _configure_worker_logging(log_level)

    @cached_property
    def _function(self) -> BatchFunction:
        # Created for the first row, because an exception in the constructor would kill the actor.
        return self._create_function()

    def __call__(self, row: _Row) -> _Row:
        return _map_row(lambda batch_index, value: self._function(batch_index, value), row)


def _map_row(function: BatchFunction, row: _Row) -> _Row:
    """Return an exception as part of the row. Ray Data would keep only its traceback."""
    if row["error_code"]:
        return row
    try:
        value = function(int(row["batch_index"]), pickle.loads(row["payload"]))
        return row | {"payload": pickle.dumps(value)}
    except PgaError as error:
        return row | {"error": str(error), "error_code": error.code.value}
    except Exception as error:
        message = f"The job failed: {log_and_describe_exception(error)}"
        return row | {"error": message, "error_code": ErrorCode.UNEXPECTED.value}


def _configure_worker_logging(driver_log_level: int) -> None:
    """Log to standard error, which Ray forwards to the driver."""
    logging.basicConfig(format=_LOG_FORMAT)
    logging.getLogger("pga").setLevel(driver_log_level)


def _get_actor_environment(pool: ActorPoolSpec) -> dict[str, str]:
    environment = {"OMP_NUM_THREADS": str(pool.thread_count), **ALLOCATOR_ENVIRONMENT}
    if pool.num_gpus:
        environment["PGA_ACTORS_PER_GPU"] = str(round(1 / pool.num_gpus))
    else:
        environment["CUDA_VISIBLE_DEVICES"] = ""
    return environment
