import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.cluster.resources import NodeResources
from actors.data.pool_sizing import get_shards_per_batch, group_stages, size_pools
from pga.config.settings import GenerationSettings
from pga.core.errors import ErrorCode, PgaError
from pga.recipes.generate import build_generate_pipeline

GIB = 2**30
GPU_NODE = NodeResources(cpu_count=32, gpu_count=8, memory_bytes=200 * GIB)
SHARD_COUNT = 1000


def build_stages(settings):
    return build_generate_pipeline(GenerationSettings(**settings)).stages


@pytest.fixture(scope="module")
def stages_by_recipe(tiny_settings, marked, pegasus, verifier):
    overrides_by_recipe = {
        "default": {},
        "paper": {"abstractor": marked, "reranker": pegasus, "samples": None},
        "other abstractor": {"abstractor": pegasus},
        "other reranker": {"reranker": pegasus},
        "verifier": {"verifier": verifier},
    }
    return {
        name: build_stages(tiny_settings | overrides)
        for name, overrides in overrides_by_recipe.items()
    }


def get_stage_names(pool):
    return [stage.name for stage in pool.stages]


def test_stages_that_share_a_model_share_a_pool(stages_by_recipe):
    groups = {
        name: [get_stage_names(pool) for pool in group_stages(stages)]
        for name, stages in stages_by_recipe.items()
    }
    assert groups["default"] == [
        ["Segmenter", "Sampler", "Planner", "MaskedAbstractor"],
        ["Selector", "FaithfulnessScorer", "ConsensusReranker", "OverlapCheck"],
    ]
    assert groups["other abstractor"] == groups["default"]
    assert groups["paper"] == [
        ["Segmenter", "Planner"],
        ["MarkedAbstractor", "FaithfulnessScorer"],
        ["LikelihoodReranker"],
        ["OverlapCheck"],
    ]
    assert groups["other reranker"][0][-3:] == [
        "MaskedAbstractor",
        "Selector",
        "FaithfulnessScorer",
    ]
    assert groups["verifier"][1:] == [["Verifier"], ["ConsensusReranker", "OverlapCheck"]]


def test_chat_stage_gets_pool_without_gpu(tiny_settings, pegasus):
    overrides = {"abstractor": "llm:any", "llm_url": "http://127.0.0.1:9", "reranker": pegasus}
    stages = build_stages(tiny_settings | overrides)
    pools = size_pools(stages, [NodeResources(8, 2, 99 * GIB)], 2, SHARD_COUNT)
    [chat_pool] = [pool for pool in pools if "ChatAbstractor" in get_stage_names(pool)]
    assert (chat_pool.num_gpus, chat_pool.actor_count) == (0, 3)


def test_gpus_are_divided_by_cost(stages_by_recipe):
    pools = size_pools(stages_by_recipe["paper"], [GPU_NODE], 8, SHARD_COUNT)
    assert [(pool.actor_count, pool.num_gpus) for pool in pools[:3]] == [(1, 1), (6, 1), (1, 1)]
    assert pools[3].num_gpus == 0


@pytest.mark.parametrize(
    ("node", "gpu_memory_gib", "expected_actor_count"),
    [
        (NodeResources(96, 8, 900 * GIB), 79, 32),
        (NodeResources(96, 8, 900 * GIB), 39, 16),
        (NodeResources(96, 8, 900 * GIB), 22, 8),
        (NodeResources(4, 1, 90 * GIB), 79, 2),
        (NodeResources(16, 1, 7 * GIB), 79, 1),
    ],
)
def test_actors_per_gpu_is_limited_by_gpu_and_node(
    stages_by_recipe, node, gpu_memory_gib, expected_actor_count
):
    pool, _ = size_pools(
        stages_by_recipe["default"],
        [node],
        node.gpu_count,
        SHARD_COUNT,
        gpu_memory_bytes=gpu_memory_gib * GIB,
    )
    assert pool.actor_count == expected_actor_count
    assert pool.actor_count * pool.num_gpus == node.gpu_count


def test_environment_variable_overrides_actors_per_gpu(stages_by_recipe, monkeypatch):
    monkeypatch.setenv("PGA_ACTORS_PER_GPU", "4")
    pool, _ = size_pools(stages_by_recipe["default"], [GPU_NODE], 2, SHARD_COUNT)
    assert (pool.actor_count, pool.num_gpus) == (8, 0.25)

    monkeypatch.setenv("PGA_ACTORS_PER_GPU", "0")
    with pytest.raises(PgaError, match="PGA_ACTORS_PER_GPU") as raised:
        size_pools(stages_by_recipe["default"], [GPU_NODE], 2, SHARD_COUNT)
    assert raised.value.code is ErrorCode.INVALID_SETTING


def test_max_workers_leaves_other_cores_idle(stages_by_recipe):
    nodes = [NodeResources(32, 0, 200 * GIB)]
    pool, _ = size_pools(stages_by_recipe["default"], nodes, 0, SHARD_COUNT, max_workers=3)
    assert (pool.actor_count, pool.thread_count) == (3, 4)


@pytest.mark.parametrize(
    ("gpu_count", "shard_count", "expected"), [(0, 99, 1), (2, 99, 17), (4, 20, 5), (4, 2, 1)]
)
def test_shards_per_batch_fills_gpu_batch(stages_by_recipe, gpu_count, shard_count, expected):
    pools = size_pools(stages_by_recipe["default"], [GPU_NODE], gpu_count, shard_count)
    assert get_shards_per_batch(pools, shards_per_gpu_batch=17, shard_count=shard_count) == expected


@given(
    cpu_counts=st.lists(st.integers(1, 64), min_size=1, max_size=3),
    gpu_count=st.integers(0, 9),
    memory_gib=st.integers(1, 100),
    shard_count=st.integers(1, 50),
)
def test_pools_always_fit_cluster(stages_by_recipe, cpu_counts, gpu_count, memory_gib, shard_count):
    nodes = [NodeResources(cpu_count, 0, memory_gib * GIB) for cpu_count in cpu_counts]
    for stages in stages_by_recipe.values():
        pools = size_pools(stages, nodes, gpu_count, shard_count)
        assert [stage for pool in pools for stage in pool.stages] == stages
        assert all(1 <= pool.actor_count <= shard_count for pool in pools)
        assert all(pool.thread_count >= 1 for pool in pools)
        assert sum(pool.actor_count * pool.num_gpus for pool in pools) <= gpu_count

        free_cpus = list(cpu_counts)
        for pool in pools:
            for _ in range(pool.actor_count):
                free_cpus[free_cpus.index(max(free_cpus))] -= pool.num_cpus
        assert min(free_cpus) >= 0
