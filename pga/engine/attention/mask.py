"""A request's restriction of cross-attention."""

from typing import NamedTuple

from torch import Tensor


class CrossAttentionMask(NamedTuple):
    """The source positions that the decoder attends to. All other positions are masked out."""

    positions: Tensor  # [visible tokens], distinct, on the host
    bias: Tensor  # [visible tokens], added to the attention logits
