"""Builds the engine's `Transformer` from a transformers model."""

from typing import Any

import torch

from pga.engine.models.registry import get_model_family
from pga.engine.models.transformer import Transformer
from pga.engine.models.weight_loader import WeightLoader


@torch.inference_mode()
def load_transformer(hf_model: Any, precision: str, device: torch.device) -> Transformer:
    """`hf_model` is a model for conditional generation of a known family, in fp32 on the CPU."""
    hf_config = hf_model.config
    family = get_model_family(hf_config.model_type)
    weights = WeightLoader(hf_model, precision, device, family.calibrated_module_suffixes)
    encoder = family.load_stack(weights, hf_config, "encoder")
    decoder = family.load_stack(weights, hf_config, "decoder")
    return Transformer(
        config=family.get_transformer_config(hf_config),
        encoder=encoder,
        decoder=decoder,
        cross_attention_kv_projections=[
            family.load_cross_attention_kv_projection(weights, layer_index)
            for layer_index in range(len(decoder.layers))
        ],
        lm_head=family.load_lm_head(weights),
        special_tokens=family.get_special_tokens(hf_model),
        precision=precision,
    )
