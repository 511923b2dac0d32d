import pytest
import torch

from pga.engine.engine import Engine
from pga.engine.layers.linear import get_int8_linear_class
from pga.engine.request import Request
from tests.engine.harness import CPU, FAMILIES, VOCAB_SIZE, requires_int8, run_beam_search
from tests.tiny import make_random_model


@requires_int8
@pytest.mark.parametrize("family", FAMILIES)
def test_int8_transformer_survives_torch_save(family, tmp_path):
    if get_int8_linear_class().__name__ == "OneDnnLinear":
        pytest.skip("torch cannot save oneDNN's packed weights")

    def decode(engine):
        return run_beam_search(engine, [Request(next(engine.model.encode([[5, 6, 7]])), 4, 8)])

    engine = Engine.from_hf_model(make_random_model(family, VOCAB_SIZE), "int8", CPU)
    torch.save(engine.model, tmp_path / "model.pt")
    restored_engine = Engine(torch.load(tmp_path / "model.pt", weights_only=False))

    assert decode(restored_engine) == decode(engine)
