"""Layer normalization, fused with the residual addition where Triton is available."""

import torch.nn.functional as F
from torch import Tensor

from pga.kernels.device import supports_triton


class LayerNorm:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.weight = weight
        self.bias = bias
        self._use_triton = supports_triton(weight.device)

    def __call__(self, hidden_states: Tensor) -> Tensor:
        return F.layer_norm(hidden_states, self.weight.shape, self.weight, self.bias)

    def add_and_normalize(self, hidden_states: Tensor, residual: Tensor) -> Tensor:
        """Return the norm of `hidden_states + residual`. This overwrites `hidden_states`."""
        if not self._use_triton:
            return self(hidden_states.add_(residual))
        from pga.kernels.triton.normalization import fused_add_layer_norm

        return fused_add_layer_norm(hidden_states, residual, self.weight, self.bias)
