"""Dropout for CPUs, where generating torch's random mask is slow."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_INT16_PER_INT64 = 4


def _zero_random_elements(tensor: Tensor, probability: float) -> Tensor:
    """Each random int64 is split into four int16 values, so it decides four elements."""
    word_count = math.ceil(tensor.numel() / _INT16_PER_INT64)
    random_words = torch.empty(word_count, dtype=torch.long).random_(-(2**63), None)
    random_values = random_words.view(torch.int16)[: tensor.numel()]
    threshold = round((probability - 0.5) * 2**16)  # int16 is uniform in [-2**15, 2**15)
    return tensor * (random_values >= threshold).view_as(tensor)


def compute_attention_with_dropout(
    query: Tensor, key: Tensor, value: Tensor, dropout_p: float
) -> Tensor:
    """Like non-causal `F.scaled_dot_product_attention`, with the faster random mask."""
    scale = query.shape[-1] ** -0.5
    attention_weights = (query * scale @ key.mT).softmax(-1)
    return _zero_random_elements(attention_weights, dropout_p) @ value / (1 - dropout_p)


class FastDropoutMode(TorchFunctionMode):
    """Replaces `F.dropout`, which the layers of transformers call directly, not via a module."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.dropout and kwargs["training"] and kwargs["p"]:
            return _zero_random_elements(args[0], kwargs["p"]) / (1 - kwargs["p"])
        return func(*args, **kwargs)
