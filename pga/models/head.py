"""The base class of the segmenter and planner networks, which read an encoder's hidden states."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.hub.model_files import MODEL_FORMAT_VERSION, check_format_version
from pga.hub.model_ref import ModelRef
from pga.models.seq2seq import Seq2SeqModel

logger = logging.getLogger(__name__)

# The prefix of a head's tensor names in a checkpoint that also holds its encoder.
HEAD_PREFIX = "head."

_CONFIG_FILE = "config.json"
_WEIGHTS_FILE = "model.safetensors"

# The input and label tensors of one document. Training caches store the keys.
Example = dict[str, Tensor]
Value = TypeVar("Value")


class StoredNames(NamedTuple):
    """Maps a head's Python names to the names in its files. Never change a stored name."""

    # Every constructor parameter, to its key under "sizes" in config.json.
    parameters: Mapping[str, str]
    # Every attribute of our modules at any depth, to its component of a tensor name. The
    # attributes of torch's modules, such as `weight`, are stored unchanged.
    attributes: Mapping[str, str]


class Head(nn.Module, ABC):
    """A small network that is trained on a backbone's encoder."""

    kind: ClassVar[str]
    stored_names: ClassVar[StoredNames]

    def __init__(self, **constructor_arguments: Any) -> None:
        super().__init__()
        self._constructor_arguments = constructor_arguments

    @classmethod
    def from_config(cls, config: JsonObject) -> Self:
        """Build a head with random weights from the result of `build_config`."""
        parameter_names = _invert(cls.stored_names.parameters)
        return cls(**{parameter_names[key]: value for key, value in config["sizes"].items()})

    @abstractmethod
    def forward(self, examples: Sequence[Example]) -> Tensor:
        """Return the sum of the examples' losses."""

    @abstractmethod
    def compute_example_metrics(self, example: Example) -> list[float]:
        """Return one validation example's row of the input to `aggregate_metrics`."""

    @staticmethod
    @abstractmethod
    def aggregate_metrics(example_metrics: np.ndarray) -> dict[str, float]:
        """Reduce [examples, metrics] to scores. Training maximizes the first score."""

    def build_config(self, backbone_ref: ModelRef | None) -> JsonObject:
        """`backbone_ref` is None if the head is saved in one checkpoint with its encoder."""
        sizes = {
            stored_name: self._constructor_arguments[name]
            for name, stored_name in self.stored_names.parameters.items()
        }
        return {
            "format_version": MODEL_FORMAT_VERSION,
            "head": self.kind,
            "backbone": backbone_ref.pinned_name if backbone_ref else None,
            "backbone_revision": backbone_ref.revision if backbone_ref else None,
            "sizes": sizes,
        }

    def save(
        self, state_dict: Mapping[str, Tensor], backbone_ref: ModelRef, directory: Path
    ) -> None:
        """Write the config, and `state_dict` in fp16."""
        fp16_tensors = {name: tensor.half() for name, tensor in state_dict.items()}
        safetensors.torch.save_file(to_stored_names(self, fp16_tensors), directory / _WEIGHTS_FILE)
        config_text = json.dumps(self.build_config(backbone_ref), indent=2)
        (directory / _CONFIG_FILE).write_text(config_text + "\n")

    def load_weights(self, tensors: Mapping[str, Tensor], *, assign: bool = False) -> None:
        """Like `load_state_dict`, for tensors that have their stored names."""
        self.load_state_dict(from_stored_names(self, tensors), assign=assign)


HeadType = TypeVar("HeadType", bound=Head)


def to_stored_names(network: nn.Module, tensors: Mapping[str, Value]) -> dict[str, Value]:
    """Rename the tensors of every head in `network` from Python names to stored names."""
    for prefix, head in _find_heads(network).items():
        tensors = _rename_components(tensors, prefix, head.stored_names.attributes)
    return dict(tensors)


def from_stored_names(network: nn.Module, tensors: Mapping[str, Value]) -> dict[str, Value]:
    """The inverse of `to_stored_names`."""
    for prefix, head in _find_heads(network).items():
        tensors = _rename_components(tensors, prefix, _invert(head.stored_names.attributes))
    return dict(tensors)


def _find_heads(network: nn.Module) -> dict[str, Head]:
    """Return the heads by the prefix of their tensor names."""
    return {
        f"{path}." if path else "": module
        for path, module in network.named_modules()
        if isinstance(module, Head)
    }


def _rename_components(
    tensors: Mapping[str, Value], prefix: str, new_names: Mapping[str, str]
) -> dict[str, Value]:
    renamed_tensors = {}
    for name, tensor in tensors.items():
        if name.startswith(prefix):
            components = name.removeprefix(prefix).split(".")
            name = prefix + ".".join(
                new_names.get(component, component) for component in components
            )
        renamed_tensors[name] = tensor
    return renamed_tensors


def _invert(mapping: Mapping[str, str]) -> dict[str, str]:
    return {value: key for key, value in mapping.items()}


def read_head_config(ref: ModelRef, kind: str) -> JsonObject:
    """Return the config.json of a saved head, after checking that the head is of this `kind`."""
    config = ref.read_json(_CONFIG_FILE)
    if config.get("head") != kind or not (ref.get_local_path() / _WEIGHTS_FILE).exists():
        raise PgaError(
            f"{ref.name} is not a {kind}. Use the output of `pga train {kind}`.",
            ErrorCode.INVALID_MODEL,
        )
    check_format_version(ref.name, config)
    return config


@dataclass
class TrainedHead(Generic[HeadType]):
    """A saved head and its backbone. The weights load on first use of `network`."""

    head_class: type[HeadType]
    ref: ModelRef
    backbone: Seq2SeqModel

    @property
    def has_dedicated_encoder(self) -> bool:
        """Whether the encoder was fine-tuned with the head, and saved in the same checkpoint."""
        return self.backbone.ref == self.ref

    @cached_property
    def network(self) -> HeadType:
        logger.info("Loading the %s head from %s", self.head_class.kind, self.ref.name)
        config = read_head_config(self.ref, self.head_class.kind)
        # `fork_rng` keeps weight initialization from advancing the global generator. Initializing
        # on the meta device would too, but needs slow imports.
        with torch.random.fork_rng([]):
            network = self.head_class.from_config(config)

        tensors = safetensors.torch.load_file(self.ref.get_local_path() / _WEIGHTS_FILE)
        if self.has_dedicated_encoder:
            tensors = {
                name.removeprefix(HEAD_PREFIX): tensor
                for name, tensor in tensors.items()
                if name.startswith(HEAD_PREFIX)
            }
        network.load_weights(tensors, assign=True)
        return network.to(self.backbone.engine.device, torch.float32).eval()
