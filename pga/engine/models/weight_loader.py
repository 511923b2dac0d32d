"""Converts the named tensors of a transformers model to the engine's layers."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pga.engine.layers.linear import Linear, create_linear
from pga.engine.layers.norm import LayerNorm
from pga.engine.top_k import get_padded_vocab_size
from pga.kernels.device import get_activation_dtype
from pga.kernels.packing import CalibrationData

_CALIBRATION_TOKENS = 48
# Low token ids are the frequent tokens.
_CALIBRATION_VOCAB_SIZE = 5000


class WeightLoader:
    """Builds layers in `precision` on `device`, from an fp32 model on the CPU."""

    def __init__(
        self,
        hf_model: Any,
        precision: str,
        device: torch.device,
        calibrated_module_suffixes: tuple[str, ...],
    ) -> None:
        self.state_dict: dict[str, Tensor] = hf_model.state_dict()
        self._precision = precision
        self._device = device
        self._dtype = get_activation_dtype(precision)
        self._copies_by_address: dict[int, Tensor] = {}
        self._calibration_inputs: dict[str, Tensor] = {}
        if precision == "int8":
            self._calibration_inputs = _record_module_inputs(hf_model, calibrated_module_suffixes)

    def load_tensor(self, name: str) -> Tensor:
        """Return a copy, so that the checkpoint can be unmapped. Tied tensors stay tied."""
        tensor = self.state_dict[name]
        address = tensor.data_ptr()
        if address not in self._copies_by_address:
            self._copies_by_address[address] = tensor.to(self._device, self._dtype, copy=True)
        return self._copies_by_address[address]

    def load_norm(self, module_name: str) -> LayerNorm:
        weight = self.load_tensor(f"{module_name}.weight")
        bias = self.load_tensor(f"{module_name}.bias")
        return LayerNorm(weight, bias)

    def load_linear(self, *module_names: str, outputs_values: bool = False) -> Linear:
        """Fuse projections of the same input into one layer, with concatenated outputs.

        Set `outputs_values` if one of them is an attention value projection.
        """
        weight = torch.cat([self.state_dict[f"{name}.weight"] for name in module_names])
        bias = torch.cat([self.state_dict[f"{name}.bias"] for name in module_names])
        calibration = self._get_calibration_data(module_names[0], outputs_values)
        return create_linear(weight, bias, self._precision, self._device, calibration=calibration)

    def load_lm_head(self, module_name: str, bias: Tensor) -> Linear:
        """Return a layer with fp32 logits, padded with -inf to whole vocabulary blocks."""
        weight = self.state_dict[f"{module_name}.weight"]
        padding = get_padded_vocab_size(len(weight)) - len(weight)
        return create_linear(
            F.pad(weight, (0, 0, 0, padding)),
            F.pad(bias, (0, padding), value=-torch.inf),
            self._precision,
            self._device,
            calibration=self._get_calibration_data(module_name, outputs_values=False),
            fp32_output=True,
        )

    def _get_calibration_data(
        self, module_name: str, outputs_values: bool
    ) -> CalibrationData | None:
        inputs = self._calibration_inputs.get(module_name)
        if inputs is None:
            return None
        # An int8 layer is exact at the center. The first token is an attention sink: its value is
        # near zero, and an error in it would spread to every other token.
        center = inputs[0] if outputs_values else inputs.median(0).values
        return CalibrationData(inputs, center)


def _record_module_inputs(hf_model: Any, module_suffixes: tuple[str, ...]) -> dict[str, Tensor]:
    """Return the matching modules' inputs, [tokens, in_features], on fixed random tokens.

    The outlier channels of a layer norm do not depend on the text, so no data set is needed.
    """
    inputs_by_module: dict[str, Tensor] = {}

    def create_hook(module_name: str) -> Callable[..., None]:
        def record_input(module: torch.nn.Module, arguments: tuple[Tensor, ...]) -> None:
            inputs_by_module[module_name] = arguments[0][0]

        return record_input

    hooks = [
        module.register_forward_pre_hook(create_hook(module_name))
        for module_name, module in hf_model.named_modules()
        if module_name.endswith(module_suffixes)
    ]
    config = hf_model.config
    token_count = min(_CALIBRATION_TOKENS, config.max_position_embeddings)
    vocab_size = min(_CALIBRATION_VOCAB_SIZE, config.vocab_size)
    tokens = torch.randint(vocab_size, (1, token_count), generator=torch.Generator().manual_seed(0))
    tokens[0, 0] = getattr(config, "bos_token_id", 0) or 0
    tokens[0, -1] = config.eos_token_id
    hf_model(tokens, decoder_input_ids=tokens.roll(1), use_cache=False)
    for hook in hooks:
        hook.remove()
    return inputs_by_module
