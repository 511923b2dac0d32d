"""Decides which stages share an actor, and how many actors each pool gets. It never calls Ray."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from pga.config.environment import get_actors_per_gpu
from pga.core.errors import ErrorCode, PgaError
from pga.models.model import Model
from pga.pipeline.stage import Stage

if TYPE_CHECKING:
    from actors.cluster.resources import NodeResources

# A CPU actor gains little from more threads, so it gets more only if they would be idle.
_THREADS_PER_CPU_ACTOR = 4
_MAX_THREADS_PER_CPU_ACTOR = 16
_THREADS_PER_GPU_ACTOR = 2
_MIN_HOST_BYTES_PER_ACTOR = 4 * 2**30  # enough for a large model

# Actors are CPU-bound (ROUGE scoring and kernel launches), so 4 or 2 share a GPU if each gets
# `_MIN_GPU_BYTES_PER_ACTOR`.
_ACTORS_PER_GPU_CHOICES = (4, 2)
_MIN_GPU_BYTES_PER_ACTOR = 18 * 2**30

# A pool without models gets one actor for this many CPU model actors, or one for each GPU.
_CPU_MODEL_ACTORS_PER_MODEL_FREE_ACTOR = 8
# While one actor waits for its last responses, the others keep the service busy.
_MIN_IO_BOUND_ACTORS = 3
_MAX_ACTORS_ON_DRIVER_NODE = 16


@dataclass
class ActorPoolSpec:
    """Identical actors that run consecutive stages. The resources are those of one actor.

    Either the model pools or the other pools set `num_cpus`, never both, so that the total fits
    any cluster.
    """

    stages: list[Stage]
    actor_count: int = 1
    num_cpus: int = 0
    num_gpus: float = 0
    thread_count: int = 1

    @property
    def runs_models(self) -> bool:
        return bool(_get_models(self.stages))

    @property
    def is_io_bound(self) -> bool:
        return any(stage.get_resources().services for stage in self.stages)

    @property
    def relative_cost(self) -> float:
        return sum(stage.get_resources().relative_cost for stage in self.stages)

    def resize_for_driver_node(self) -> "ActorPoolSpec":
        """Return a copy that fits the driver's node, which may be small and offer no CPU."""
        actor_count = min(self.actor_count, _MAX_ACTORS_ON_DRIVER_NODE)
        return replace(self, actor_count=actor_count, num_cpus=0)


class _ActorSlots(NamedTuple):
    """How many model actors fit the cluster, and the threads of each."""

    slot_count: int
    thread_count: int


def group_stages(stages: Sequence[Stage]) -> list[ActorPoolSpec]:
    """Split `stages` wherever no model is used on both sides, so encoder states are never sent.

    The last pool writes the shards. It runs no model, and may have no stage.
    """
    pools: list[ActorPoolSpec] = []
    for index, stage in enumerate(stages):
        if pools and _joins_previous_pool(stages, index, pools[-1]):
            pools[-1].stages.append(stage)
        else:
            pools.append(ActorPoolSpec([stage]))
    if pools[-1].runs_models:
        pools.append(ActorPoolSpec([]))
    return pools


def _joins_previous_pool(stages: Sequence[Stage], index: int, previous_pool: ActorPoolSpec) -> bool:
    remaining_models = _get_models(stages[index:])
    if _get_models(stages[:index]) & remaining_models:
        return True
    resources = stages[index].get_resources()
    if resources.models:
        return False
    if not previous_pool.runs_models:
        return True
    # Between two models, a stage is worth a separate pool only if it would block on a service.
    return bool(remaining_models) and not resources.services


def _get_models(stages: Sequence[Stage]) -> set[Model]:
    return {model for stage in stages for model in stage.get_resources().models}


def size_pools(
    stages: Sequence[Stage],
    nodes: Sequence["NodeResources"],
    gpu_count: int,
    shard_count: int,
    *,
    max_workers: int | None = None,
    gpu_memory_bytes: int = 0,
    max_cpu_count: int | None = None,
) -> list[ActorPoolSpec]:
    """Divide `gpu_count` GPUs, or the CPUs if that is 0, among the model pools by their cost.

    `max_workers` limits the GPUs or the CPU actors, and leaves the remaining cores idle.
    `max_cpu_count` is what a multi-node cluster can scale up to, and None for a single node.
    """
    pools = group_stages(stages)
    if len(pools) == 1:  # No stage runs a model.
        pool = size_single_pool(nodes, gpu_count, shard_count, runs_model=False)
        return [replace(pool, stages=pools[0].stages)]

    is_multi_node = max_cpu_count is not None
    # A worker is a GPU, or the cores of one CPU actor.
    if gpu_count:
        worker_count = gpu_count
        thread_count = _THREADS_PER_GPU_ACTOR
        default = _get_default_actors_per_gpu(nodes, gpu_memory_bytes, shard_count // gpu_count)
        actors_per_worker = get_actors_per_gpu(default)
    else:
        worker_count, thread_count = _get_cpu_slots(nodes)
        if max_cpu_count:
            worker_count += (max_cpu_count - _count_cpus(nodes)) // thread_count
        actors_per_worker = 1
    slot_count = actors_per_worker * min(worker_count, max_workers or worker_count)

    # After the loss of a node, separate pools could starve each other of the remaining ones.
    if is_multi_node or slot_count < sum(pool.runs_models for pool in pools):
        model_stages = [stage for pool in pools[:-1] for stage in pool.stages]
        pools = [ActorPoolSpec(model_stages), pools[-1]]
    model_pools = [pool for pool in pools if pool.runs_models]
    _distribute_slots(model_pools, slot_count, shard_count)
    model_actor_count = sum(pool.actor_count for pool in model_pools)

    if not (gpu_count or max_workers or is_multi_node) and len(nodes) == 1:
        # Use the cores that too few shards or too little memory would leave idle.
        thread_count = min(nodes[0].cpu_count // model_actor_count, _MAX_THREADS_PER_CPU_ACTOR)
    for pool in model_pools:
        pool.thread_count = thread_count
        if gpu_count:
            pool.num_gpus = 1 / actors_per_worker
        else:
            pool.num_cpus = thread_count

    # Each actor of a pool without models serves this many model actors.
    served_actor_count = actors_per_worker if gpu_count else _CPU_MODEL_ACTORS_PER_MODEL_FREE_ACTOR
    for pool in pools:
        if not pool.runs_models:
            min_actor_count = _MIN_IO_BOUND_ACTORS if pool.is_io_bound else 1
            actor_count = max(math.ceil(model_actor_count / served_actor_count), min_actor_count)
            pool.actor_count = min(actor_count, shard_count)
            # Reserving a CPU keeps them all from starting on a head that has no workers yet.
            pool.num_cpus = 1 if gpu_count and max_cpu_count else 0
    return pools


def size_single_pool(
    nodes: Sequence["NodeResources"], gpu_count: int, shard_count: int, *, runs_model: bool
) -> ActorPoolSpec:
    """Return a pool without stages that fills the cluster: one actor a core if it has no model."""
    if runs_model and gpu_count:
        actor_count = min(gpu_count, shard_count)
        return ActorPoolSpec([], actor_count, num_gpus=1, thread_count=_THREADS_PER_GPU_ACTOR)
    slot_count, thread_count = _get_cpu_slots(nodes)
    if not runs_model:
        slot_count = _count_cpus(nodes)
        thread_count = 1
    actor_count = min(slot_count, shard_count)
    return ActorPoolSpec([], actor_count, num_cpus=thread_count, thread_count=thread_count)


def get_shards_per_batch(
    pools: Sequence[ActorPoolSpec], shards_per_gpu_batch: int, shard_count: int
) -> int:
    """Return enough shards to fill a GPU's batch, unless that would leave a GPU actor idle."""
    gpu_actor_count = sum(pool.actor_count for pool in pools if pool.num_gpus)
    if not gpu_actor_count:
        return 1
    return max(1, min(shards_per_gpu_batch, shard_count // gpu_actor_count))


def _distribute_slots(pools: Sequence[ActorPoolSpec], slot_count: int, shard_count: int) -> None:
    """Give each slot to the pool with the highest cost per actor, up to one actor per shard."""
    extra_actor_count = min(slot_count, shard_count * len(pools)) - len(pools)
    for _ in range(extra_actor_count):
        unsaturated_pools = [pool for pool in pools if pool.actor_count < shard_count]
        slowest_pool = max(
            unsaturated_pools, key=lambda pool: pool.relative_cost / pool.actor_count
        )
        slowest_pool.actor_count += 1


def _get_default_actors_per_gpu(
    nodes: Sequence["NodeResources"], gpu_memory_bytes: int, shards_per_gpu: int
) -> int:
    """Return as many as a GPU's shards, its memory and its share of its node can support."""
    limits = [shards_per_gpu, gpu_memory_bytes // _MIN_GPU_BYTES_PER_ACTOR]
    for node in nodes:
        if node.gpu_count:
            limits.append(node.cpu_count // _THREADS_PER_GPU_ACTOR // node.gpu_count)
            limits.append(node.memory_bytes // _MIN_HOST_BYTES_PER_ACTOR // node.gpu_count)
    return next((count for count in _ACTORS_PER_GPU_CHOICES if count <= min(limits)), 1)


def _get_cpu_slots(nodes: Sequence["NodeResources"]) -> _ActorSlots:
    cpu_nodes = [node for node in nodes if node.cpu_count]
    if not cpu_nodes:
        raise PgaError(
            "The Ray cluster has no CPU or GPU to run on. Add a worker node.",
            ErrorCode.CLUSTER_ERROR,
        )
    # Two actors on half of a node's cores each are faster than one on all of them, whose threads
    # wait whenever one of Ray's processes takes a core.
    half_node_cpu_count = min(node.cpu_count for node in cpu_nodes) // 2
    thread_count = min(_THREADS_PER_CPU_ACTOR, max(1, half_node_cpu_count))
    slot_count = 0
    for node in cpu_nodes:
        memory_limit = max(1, node.memory_bytes // _MIN_HOST_BYTES_PER_ACTOR)
        slot_count += min(node.cpu_count // thread_count, memory_limit)
    return _ActorSlots(slot_count, thread_count)


def _count_cpus(nodes: Sequence["NodeResources"]) -> int:
    return sum(node.cpu_count for node in nodes)
