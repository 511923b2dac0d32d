"""Compares the Triton backend with SDPA. Without a GPU, Triton uses its interpreter."""

import pytest
import torch

from pga.engine.attention.mask import CrossAttentionMask
from pga.engine.attention.metadata import AttentionMetadata
from pga.engine.attention.sdpa import SdpaBackend
from pga.engine.attention.triton_gpu import TritonBackend
from pga.engine.execution_mode import ExecutionMode
from tests.engine.harness import TRITON_DEVICE, parametrize_triton_dtypes

pytest.importorskip("triton")

TRITON_BACKEND = TritonBackend(ExecutionMode.CUDA_GRAPH)
SDPA_BACKEND = SdpaBackend(ExecutionMode.STATIC)


@parametrize_triton_dtypes
@pytest.mark.parametrize(("beam_width", "max_seq_len"), [(1, 150), (4, 40), (70, 3)])
def test_triton_self_attention_matches_sdpa(beam_width, max_seq_len, dtype, tolerance):
    torch.manual_seed(0)
    max_kv_len = beam_width * max_seq_len
    with TRITON_DEVICE:
        rows = torch.arange(2 * beam_width)
        kv_cache = torch.randn(2, 2, 2, max_kv_len, 64).to(dtype)
        # As in a decode step, the queries are a strided view of the QKV projection.
        queries = torch.randn(len(rows), 3, 2, 64).to(dtype)[:, 0]
        key_counts = torch.tensor([max_seq_len - 1, 2]).repeat_interleave(beam_width)
        ancestor_beams = torch.randint(beam_width, (len(rows), max_seq_len))
        cache_indirection = beam_width * torch.arange(max_seq_len) + ancestor_beams
    metadata = AttentionMetadata(
        rows_per_group=beam_width,
        group_indices=rows // beam_width,
        beam_indices=rows % beam_width,
        key_counts=key_counts,
        max_kv_len=max_kv_len,
        cache_indirection=cache_indirection,
    )

    output = TRITON_BACKEND.create_attention(kv_cache, metadata)(queries, kv_cache)

    fp32_cache = kv_cache.float()
    expected = SDPA_BACKEND.create_attention(fp32_cache, metadata)(queries.float(), fp32_cache)
    assert (output - expected).abs().max() < tolerance


@parametrize_triton_dtypes
@pytest.mark.parametrize("rows_per_slot", [1, 4, 40])
def test_triton_cross_attention_matches_sdpa(rows_per_slot, dtype, tolerance):
    """Slots 0 and 3 fill one block, slot 1 gets a copy of it, and slot 2 has another source."""
    torch.manual_seed(0)
    masks = [
        CrossAttentionMask(torch.randperm(150)[:position_count], torch.randn(position_count))
        for position_count in (1, 60)
    ]
    with TRITON_DEVICE:
        shared_kv = [torch.randn(2, 2, 150, 64).to(dtype)]
        other_kv = [torch.randn(2, 2, 3, 64).to(dtype)]
        flat_rows = torch.arange(4 * rows_per_slot)
        queries = torch.randn(len(flat_rows), 2, 64).to(dtype)
        kv_cache = torch.full((1, 2, 4, 2, 160, 64), torch.nan)
    cache_options = {"slot_count": 4, "rows_per_slot": rows_per_slot, "slots_per_block": 2}
    triton_cache = TRITON_BACKEND.create_cross_attention_cache(
        kv_cache.to(dtype, copy=True), **cache_options
    )
    sdpa_cache = SDPA_BACKEND.create_cross_attention_cache(kv_cache, **cache_options)
    for cache in (triton_cache, sdpa_cache):
        cache.allocate(0, shared_kv, masks[0])
        cache.allocate(3, shared_kv, masks[1])
        cache.allocate(1, shared_kv, None)
        cache.allocate(2, other_kv, None)
        cache.sync_to_device()
    slots = flat_rows // rows_per_slot
    rows = flat_rows % rows_per_slot

    output = triton_cache.create_attention(slots, rows)(0, queries)

    assert triton_cache.block_slots == [[0, 3], [1], [2], []]
    expected = sdpa_cache.create_attention(slots, rows)(0, queries.float())
    assert (output - expected).abs().max() < tolerance
