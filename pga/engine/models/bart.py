"""BART (Lewis et al. 2020): post-norm layers and learned positions."""

from collections.abc import Mapping

from torch import Tensor

from pga.config.presets import DATASET_PRESETS
from pga.core.json_types import JsonObject
from pga.engine.models.family import ModelFamily


class BartFamily(ModelFamily):
    model_type = "bart"
    display_name = "BART"
    is_pre_norm = False
    embedding_norm_name = "layernorm_embedding"
    position_offset = 2
    reranker_length_penalty = 2.0  # BRIO's, for CNN/DailyMail

    def get_reranker_prefix(self, config: JsonObject) -> list[int]:
        # BRIO's decoder starts at the text's <s>, without the </s> that usually precedes it.
        return []

    def get_brio_base_model(self, state_dict: Mapping[str, Tensor]) -> str | None:
        if "model.encoder.layernorm_embedding.weight" in state_dict:
            return DATASET_PRESETS["cnndm"].model
        return None
