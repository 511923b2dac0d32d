import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pga.engine.attention.int16_cpu import Int16CpuBackend
from pga.engine.attention.mask import CrossAttentionMask
from pga.engine.attention.metadata import AttentionMetadata
from pga.engine.attention.numba_cpu import SparseAttention
from pga.engine.attention.sdpa import PaddedAttention, SdpaBackend
from pga.engine.execution_mode import ExecutionMode
from tests.engine.harness import requires_int8

HEAD_DIM = 64
INT16_BACKEND = Int16CpuBackend(ExecutionMode.DYNAMIC)
SDPA_BACKEND = SdpaBackend(ExecutionMode.DYNAMIC)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 4e-2)])
@given(seed=st.integers(0, 1000), query_scale=st.sampled_from([0.1, 1, 30]))
def test_sparse_and_padded_attention_match_the_formula(dtype, tolerance, seed, query_scale):
    torch.manual_seed(seed)
    kv_cache = torch.randn(2, 4, 3, 40, HEAD_DIM).to(dtype)
    metadata = AttentionMetadata(
        rows_per_group=3,
        group_indices=torch.tensor([0, 0, 2, 3, 3, 3]),
        beam_indices=torch.tensor([0, 2, 1, 0, 1, 2]),
        cache_indirection=torch.rand(6, 40).argsort(1)[:, :35],
        key_counts=torch.randint(1, 36, (6,)),
        max_kv_len=40,
    )
    queries = (query_scale * torch.randn(6, 3, HEAD_DIM)).to(dtype)
    expected_rows = []
    for row, query in enumerate(queries.double()):
        key_indices = metadata.cache_indirection[row, : metadata.key_counts[row]]
        keys, values = kv_cache[:, metadata.group_indices[row], :, key_indices].double()
        weights = (query[:, None] @ keys.mT / HEAD_DIM**0.5).softmax(2)
        expected_rows.append((weights @ values).flatten())

    for attention in (SparseAttention(metadata), PaddedAttention(kv_cache, metadata)):
        assert (attention(queries, kv_cache) - torch.stack(expected_rows)).abs().max() < tolerance


@requires_int8
@given(
    seed=st.integers(0, 1000),
    query_scale=st.sampled_from([0, 1, 5]),
    rows_per_slot=st.integers(1, 9),
    token_count=st.sampled_from([1, 2, 17, 64, 130]),
)
def test_int16_cross_attention_matches_sdpa(seed, query_scale, rows_per_slot, token_count):
    """Slots 0 and 3 share a source, slot 1 is idle, and slot 2 is reallocated to another source."""

    def make_keys_values():
        return list(torch.randn(2, token_count, 2, 3, HEAD_DIM).permute(0, 2, 3, 1, 4))

    def make_mask():
        positions = torch.randperm(token_count)[: 1 + token_count // 3]
        return CrossAttentionMask(positions, torch.randn(len(positions)))

    torch.manual_seed(seed)
    shared_kv = make_keys_values()
    other_kv = make_keys_values()
    allocations = [(2, shared_kv, None), (0, shared_kv, make_mask()), (3, shared_kv, make_mask())]
    slots = torch.tensor([0] * rows_per_slot + [2, 3])
    rows = torch.tensor([*range(rows_per_slot), 0, 0])
    queries = query_scale * torch.randn(len(slots), 3, HEAD_DIM)

    def compute_attention(backend, dtype):
        # A kernel that reads an unwritten entry gets a large value.
        kv_cache = torch.full((2, 2, 4, 3, 144, HEAD_DIM), 30000, dtype=dtype)
        cache = backend.create_cross_attention_cache(
            kv_cache, slot_count=4, rows_per_slot=rows_per_slot, slots_per_block=3
        )
        for allocation in allocations:
            cache.allocate(*allocation)
        cache.free(2)
        cache.allocate(2, other_kv, None)
        return cache.create_attention(slots, rows)(1, queries)

    output = compute_attention(INT16_BACKEND, torch.int16)
    expected = compute_attention(SDPA_BACKEND, torch.float32)
    torch.testing.assert_close(output, expected, rtol=0, atol=0.01)


@requires_int8
@pytest.mark.parametrize("is_saturated", [False, True])
def test_int16_encoder_attention_matches_sdpa(is_saturated):
    """The integer sums are largest when every input has the maximum magnitude."""
    torch.manual_seed(0)
    num_heads = 2
    lengths = [1024, 1, 75]
    qkv = torch.randn(sum(lengths), 3 * num_heads * HEAD_DIM)
    if is_saturated:
        qkv = qkv[:, :1].sign().expand_as(qkv).contiguous()

    output = INT16_BACKEND.compute_encoder_attention(qkv, lengths, num_heads)

    expected = SDPA_BACKEND.compute_encoder_attention(qkv, lengths, num_heads)
    torch.testing.assert_close(output, expected, rtol=0, atol=0.01)
