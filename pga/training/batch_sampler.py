"""Which examples form each global batch, and how workers divide it into micro-batches."""

import math
from typing import NamedTuple

import numpy as np

from pga.core.hashing import derive_seed
from pga.training.schedule import Schedule


class BatchSampler:
    """Each epoch has every example once. A batch depends only on the seed and the step."""

    def __init__(self, schedule: Schedule, example_lengths: np.ndarray, seed: int) -> None:
        self._batch_size = schedule.batch_size
        self._batches_per_length_group = schedule.batches_per_length_group
        self._example_lengths = example_lengths
        self._seed = seed
        self._cached_epoch: int | None = None
        self._cached_order = np.empty(0, np.int64)

    def get_batch(self, step: int) -> list[int]:
        """Return the example indices of `step`, which counts from 1. A batch may span epochs."""
        batch = []
        for position in range((step - 1) * self._batch_size, step * self._batch_size):
            epoch, offset = divmod(position, len(self._example_lengths))
            if epoch != self._cached_epoch:
                self._cached_order = self._shuffle_epoch(epoch)
                self._cached_epoch = epoch
            batch.append(int(self._cached_order[offset]))
        return batch

    def _shuffle_epoch(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng(derive_seed(self._seed, "epoch", epoch))
        order = rng.permutation(len(self._example_lengths))
        if self._batches_per_length_group == 1:
            return order

        # The examples before `start` and from `end` on share a batch with an adjacent epoch.
        start = -epoch * len(order) % self._batch_size
        full_batch_count = len(order[start:]) // self._batch_size
        end = start + full_batch_count * self._batch_size
        indices = order[start:end]

        # Sort by length within each group, cut into batches, and shuffle the batches.
        group_size = self._batches_per_length_group * self._batch_size
        group_ids = np.arange(len(indices)) // group_size
        sorted_indices = indices[np.lexsort((self._example_lengths[indices], group_ids))]
        order[start:end] = rng.permutation(sorted_indices.reshape(-1, self._batch_size)).ravel()
        return order


class MicroBatch(NamedTuple):
    global_index: int  # among the batch's micro-batches on all ranks; it seeds the random draws
    example_indices: list[int]  # into the global batch


def get_micro_batches(
    batch_size: int, micro_batch_size: int, rank: int, world_size: int
) -> list[MicroBatch]:
    """Return one rank's micro-batches. The batch is cut the same way for any `world_size`.

    Every rank gets the same number of micro-batches, so its last one may be empty.
    """
    accumulation_steps = math.ceil(batch_size / (micro_batch_size * world_size))
    micro_batches = []
    for global_index in range(rank, accumulation_steps * world_size, world_size):
        start = global_index * micro_batch_size
        end = min(start + micro_batch_size, batch_size)
        micro_batches.append(MicroBatch(global_index, list(range(start, end))))
    return micro_batches
