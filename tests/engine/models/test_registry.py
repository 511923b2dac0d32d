import importlib
import subprocess
import sys

import pytest
import torch
import transformers

import pga.engine.models
from pga.core.errors import ErrorCode, PgaError
from pga.engine.engine import Engine
from pga.engine.models import registry
from pga.engine.models.family import ModelFamily
from pga.engine.request import Request
from tests.engine.harness import CPU, FAMILIES, VOCAB_SIZE, run_beam_search
from tests.tiny import make_random_model


class MBartFamily(ModelFamily):
    model_type = "mbart"
    display_name = "mBART"
    is_pre_norm = True
    embedding_norm_name = "layernorm_embedding"
    final_norm_name = "layer_norm"
    position_offset = 2


@pytest.fixture(autouse=True)
def reset_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered_families", {})
    registry._discover_model_families.cache_clear()
    yield
    registry._discover_model_families.cache_clear()


def make_mbart_model():
    torch.manual_seed(0)
    config = transformers.MBartConfig(
        vocab_size=VOCAB_SIZE,
        d_model=64,
        max_position_embeddings=32,
        encoder_layers=2,
        encoder_attention_heads=2,
        encoder_ffn_dim=128,
        decoder_layers=2,
        decoder_attention_heads=2,
        decoder_ffn_dim=128,
        decoder_start_token_id=2,
        scale_embedding=True,
    )
    hf_model = transformers.MBartForConditionalGeneration(config).eval().requires_grad_(False)
    for parameter in hf_model.parameters():
        parameter.add_(0.15 * torch.randn_like(parameter))
    return hf_model


def test_registered_family_decodes_like_transformers():
    hf_model = make_mbart_model()
    source = list(range(3, 15))
    registry.register_model_family(MBartFamily())
    engine = Engine.from_hf_model(hf_model, "fp32", CPU)

    [hypotheses] = run_beam_search(engine, [Request(next(engine.model.encode([source])), 8, 12)])

    expected = hf_model.generate(
        torch.tensor([source]),
        num_beams=3,
        min_length=8,
        max_length=12,
        no_repeat_ngram_size=3,
        early_stopping=True,
        return_dict_in_generate=True,
        output_scores=True,
    )
    assert hypotheses[0].tokens == expected.sequences[0].tolist()
    assert hypotheses[0].score == pytest.approx(float(expected.sequences_scores[0]), abs=1e-3)


def test_unknown_model_type_is_rejected_with_the_supported_families():
    with pytest.raises(PgaError, match=r"'mbart'.*BART.*PEGASUS") as error:
        Engine.from_hf_model(make_mbart_model(), "fp32", CPU)
    assert error.value.code is ErrorCode.INVALID_MODEL


def test_new_module_in_the_package_is_discovered(tmp_path, monkeypatch):
    (tmp_path / "example.py").write_text(
        "from pga.engine.models.family import ModelFamily\n"
        "class ExampleFamily(ModelFamily):\n"
        "    model_type = 'example'\n"
        "    display_name = 'Example'\n"
    )
    monkeypatch.setattr(pga.engine.models, "__path__", [*pga.engine.models.__path__, str(tmp_path)])
    importlib.invalidate_caches()

    assert registry.get_model_family("example").display_name == "Example"
    assert set(registry.get_model_families()) >= {*FAMILIES, "example"}


def test_registry_does_not_import_transformers():
    script = """
import sys
from pga.engine.models.registry import describe_model_families
print("BART" in describe_model_families(), "transformers" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.strip() == "True False"


@pytest.mark.parametrize(
    ("family", "base_model"),
    [("bart", "facebook/bart-large-cnn"), ("pegasus", "google/pegasus-xsum")],
)
def test_brio_base_model_is_identified_from_the_state_dict(family, base_model):
    state_dict = make_random_model(family, VOCAB_SIZE).state_dict()
    assert registry.get_brio_base_model(state_dict) == base_model
