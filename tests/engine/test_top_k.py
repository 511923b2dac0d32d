import torch
from hypothesis import given
from hypothesis import strategies as st

from pga.engine.top_k import VOCAB_BLOCK_SIZE, select_top_k


@given(k=st.integers(1, 70), block_count=st.integers(1, 20), seed=st.integers(0, 100))
def test_blockwise_top_k_matches_torch(k, block_count, seed):
    torch.manual_seed(seed)
    vocab_size = VOCAB_BLOCK_SIZE * block_count
    logits = torch.randperm(3 * vocab_size).view(3, -1).float()

    values, indices = select_top_k(logits, k)

    expected = logits.topk(min(k, vocab_size))
    assert torch.equal(values, expected.values)
    assert torch.equal(indices, expected.indices)
