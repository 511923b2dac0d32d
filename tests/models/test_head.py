import json

import pytest
import safetensors.torch
import torch
from torch import nn

from pga.hub.model_ref import SHIPPED_DIRECTORY
from pga.hub.resolver import resolve_model
from pga.models.head import from_stored_names, to_stored_names
from pga.models.planner_head import PlannerHead
from pga.models.segmenter_head import SegmenterHead


@pytest.mark.parametrize("head_class", [SegmenterHead, PlannerHead])
def test_saved_head_has_the_tensor_names_of_the_shipped_head(head_class, bart, tmp_path):
    directory = SHIPPED_DIRECTORY / head_class.kind
    shipped_tensors = safetensors.torch.load_file(directory / "model.safetensors")
    head = head_class.from_config(json.loads((directory / "config.json").read_text()))
    head.load_weights(shipped_tensors)

    head.save(head.state_dict(), resolve_model(bart), tmp_path)
    saved_tensors = safetensors.torch.load_file(tmp_path / "model.safetensors")
    torch.testing.assert_close(saved_tensors, shipped_tensors, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("head_class", "sizes"),
    [
        (SegmenterHead, {"inputs": 8, "layers": [1, 2], "width": 6, "dropout": 0.5}),
        (
            PlannerHead,
            {"inputs": 8, "width": 6, "layers": 1, "heads": 3, "feed": 5, "dropout": 0.5},
        ),
    ],
)
def test_config_round_trips_with_stored_keys(head_class, sizes):
    config = head_class.from_config({"sizes": sizes}).build_config(backbone_ref=None)
    assert list(config["sizes"].items()) == list(sizes.items())


def test_name_conversion_applies_only_inside_heads():
    network = nn.Module()
    network.input_projection = nn.Linear(2, 2)  # The name is also an attribute of the head.
    network.head = SegmenterHead(4, [1], hidden_size=4)
    parameters = dict(network.named_parameters())

    stored_parameters = to_stored_names(network, parameters)
    assert stored_parameters["input_projection.weight"] is network.input_projection.weight
    assert stored_parameters["head.project.weight"] is network.head.input_projection.weight
    assert list(from_stored_names(network, stored_parameters)) == list(parameters)


@pytest.mark.parametrize("head_class", [SegmenterHead, PlannerHead])
def test_name_conversion_is_idempotent(head_class):
    attributes = head_class.stored_names.attributes
    assert all(attributes.get(name, name) == name for name in attributes.values())
