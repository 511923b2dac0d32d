"""Names a network's tensors as checkpoints store them, whatever its attributes are called."""

from collections.abc import Iterable
from typing import TypeVar

from torch import Tensor, nn

from pga.models.head import to_stored_names

# Its keys are always stored names.
StateDict = dict[str, Tensor]

# The prefix of the transformers model's tensors in a `FineTuningNetwork`, and its stored form.
_HF_MODEL_PREFIX = "packed_model.hf_model."
STORED_HF_MODEL_PREFIX = "packed.stock."

TensorType = TypeVar("TensorType", bound=Tensor)


def get_named_parameters(network: nn.Module) -> dict[str, nn.Parameter]:
    return _rename_tensors(network, network.named_parameters())


def get_state_dict(network: nn.Module) -> StateDict:
    """Return the parameters and buffers. Unlike in `nn.Module.state_dict`, tied ones occur once."""
    return _rename_tensors(network, [*network.named_parameters(), *network.named_buffers()])


def _rename_tensors(
    network: nn.Module, named_tensors: Iterable[tuple[str, TensorType]]
) -> dict[str, TensorType]:
    renamed_tensors = {}
    for name, tensor in to_stored_names(network, dict(named_tensors)).items():
        if name.startswith(_HF_MODEL_PREFIX):
            name = STORED_HF_MODEL_PREFIX + name.removeprefix(_HF_MODEL_PREFIX)
        renamed_tensors[name] = tensor
    return renamed_tensors
