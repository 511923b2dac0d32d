"""PEGASUS (Zhang et al. 2020): pre-norm layers and sinusoidal positions."""

from collections.abc import Mapping

from torch import Tensor

from pga.config.presets import DATASET_PRESETS
from pga.core.json_types import JsonObject
from pga.engine.models.family import ModelFamily


class PegasusFamily(ModelFamily):
    model_type = "pegasus"
    display_name = "PEGASUS"
    is_pre_norm = True
    final_norm_name = "layer_norm"
    # transformers computes the sinusoidal position table.
    optional_weight_suffixes = ("final_logits_bias", "embed_positions.weight")
    reranker_length_penalty = 0.6  # BRIO's, for XSum

    def get_reranker_prefix(self, config: JsonObject) -> list[int]:
        return [config["pad_token_id"]]

    def get_brio_base_model(self, state_dict: Mapping[str, Tensor]) -> str | None:
        # Of BRIO's two architectures, this is the one without an embedding norm.
        if "model.encoder.layernorm_embedding.weight" not in state_dict:
            return DATASET_PRESETS["xsum"].model
        return None
