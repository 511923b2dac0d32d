"""An exact top-k over a vocabulary that is padded to whole blocks."""

import torch
from torch import Tensor

VOCAB_BLOCK_SIZE = 64


def get_padded_vocab_size(vocab_size: int) -> int:
    return vocab_size + -vocab_size % VOCAB_BLOCK_SIZE


def select_top_k(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return `logits.topk(k)`, sorting only the k blocks with the largest maxima.

    `logits` is [rows, padded_vocab_size].
    """
    blocks = logits.view(len(logits), -1, VOCAB_BLOCK_SIZE)
    top_blocks = blocks.amax(2).topk(min(k, blocks.shape[1]), sorted=False).indices  # [rows, k]
    rows = torch.arange(len(blocks), device=blocks.device)[:, None]
    values, indices = blocks[rows, top_blocks].flatten(1).topk(min(k, logits.shape[1]))
    block_starts = top_blocks.gather(1, indices // VOCAB_BLOCK_SIZE) * VOCAB_BLOCK_SIZE
    return values, block_starts + indices % VOCAB_BLOCK_SIZE
