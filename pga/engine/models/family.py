"""Everything that differs between model architectures, for inference and for training."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from torch import Tensor

from pga.core.json_types import JsonObject
from pga.engine.layers.linear import Linear
from pga.engine.layers.norm import LayerNorm
from pga.engine.models.transformer import SpecialTokens, Stack, Sublayer, TransformerConfig
from pga.engine.models.weight_loader import WeightLoader

StackName = Literal["encoder", "decoder"]


class ModelFamily:
    """One `model_type` of transformers. To add one, subclass this in a new module of this package.

    The methods follow the module names and config keys that transformers' fairseq-style models
    share. Override the ones that differ.
    """

    model_type: ClassVar[str]  # as in config.json
    display_name: ClassVar[str]  # for messages

    # Whether a sublayer normalizes its input, rather than the sum of its output and the residual.
    is_pre_norm: ClassVar[bool]
    # The names of a stack's norms after the embeddings and after the last layer, if it has them.
    embedding_norm_name: ClassVar[str | None] = None
    final_norm_name: ClassVar[str | None] = None
    # The row of the position embedding table for position 0.
    position_offset: ClassVar[int] = 0

    # A checkpoint may omit the weights with these suffixes: their initial values are not random.
    optional_weight_suffixes: ClassVar[tuple[str, ...]] = ("final_logits_bias",)
    # The linear modules that read a layer norm's output. int8 is calibrated on their inputs.
    calibrated_module_suffixes: ClassVar[tuple[str, ...]] = ("q_proj", "k_proj", "fc1", "lm_head")

    # The default exponent of the length that divides the likelihood re-ranker's score.
    reranker_length_penalty: ClassVar[float] = 1.0

    # Inference

    def get_transformer_config(self, hf_config: Any) -> TransformerConfig:
        return TransformerConfig(
            hidden_size=hf_config.d_model,
            num_encoder_heads=hf_config.encoder_attention_heads,
            num_decoder_heads=hf_config.decoder_attention_heads,
            activation_function=hf_config.activation_function,
            embedding_scale=hf_config.d_model**0.5 if hf_config.scale_embedding else 1.0,
            is_pre_norm=self.is_pre_norm,
        )

    def get_special_tokens(self, hf_model: Any) -> SpecialTokens:
        generation_config = hf_model.generation_config
        return SpecialTokens(
            decoder_start_token_id=generation_config.decoder_start_token_id,
            eos_token_id=hf_model.config.eos_token_id,
            forced_bos_token_id=generation_config.forced_bos_token_id,
            forced_eos_token_id=generation_config.forced_eos_token_id,
        )

    def load_stack(self, weights: WeightLoader, hf_config: Any, stack_name: StackName) -> Stack:
        prefix = f"model.{stack_name}"
        is_decoder = stack_name == "decoder"
        num_layers = hf_config.decoder_layers if is_decoder else hf_config.encoder_layers

        def load_optional_norm(norm_name: str | None) -> LayerNorm | None:
            return None if norm_name is None else weights.load_norm(f"{prefix}.{norm_name}")

        position_table = weights.load_tensor(f"{prefix}.embed_positions.weight")
        return Stack(
            token_embeddings=weights.load_tensor(f"{prefix}.embed_tokens.weight"),
            position_embeddings=position_table[self.position_offset :],
            embedding_norm=load_optional_norm(self.embedding_norm_name),
            layers=[
                self.load_layer(weights, f"{prefix}.layers.{index}", is_decoder)
                for index in range(num_layers)
            ],
            final_norm=load_optional_norm(self.final_norm_name),
        )

    def load_layer(self, weights: WeightLoader, prefix: str, is_decoder: bool) -> list[Sublayer]:
        qkv_names = [f"{prefix}.self_attn.{name}" for name in ("q_proj", "k_proj", "v_proj")]
        self_attention = Sublayer(
            input_projection=weights.load_linear(*qkv_names, outputs_values=True),
            output_projection=weights.load_linear(f"{prefix}.self_attn.out_proj"),
            norm=weights.load_norm(f"{prefix}.self_attn_layer_norm"),
        )
        feed_forward = Sublayer(
            input_projection=weights.load_linear(f"{prefix}.fc1"),
            output_projection=weights.load_linear(f"{prefix}.fc2"),
            norm=weights.load_norm(f"{prefix}.final_layer_norm"),
        )
        if not is_decoder:
            return [self_attention, feed_forward]
        cross_attention = Sublayer(
            input_projection=weights.load_linear(f"{prefix}.encoder_attn.q_proj"),
            output_projection=weights.load_linear(f"{prefix}.encoder_attn.out_proj"),
            norm=weights.load_norm(f"{prefix}.encoder_attn_layer_norm"),
        )
        return [self_attention, cross_attention, feed_forward]

    def load_cross_attention_kv_projection(self, weights: WeightLoader, layer_index: int) -> Linear:
        prefix = f"model.decoder.layers.{layer_index}.encoder_attn"
        return weights.load_linear(f"{prefix}.k_proj", f"{prefix}.v_proj", outputs_values=True)

    def load_lm_head(self, weights: WeightLoader) -> Linear:
        return weights.load_lm_head("lm_head", bias=weights.state_dict["final_logits_bias"][0])

    # Re-ranking

    def get_reranker_prefix(self, config: JsonObject) -> list[int]:
        """Return the decoder tokens that precede a scored text and its special tokens.

        `config` is the content of config.json. The first token of the whole sequence is not scored.
        """
        return [config["decoder_start_token_id"]]

    def get_brio_base_model(self, state_dict: Mapping[str, Tensor]) -> str | None:
        """Return the hub model that BRIO trained `state_dict` from, if it is of this family."""
        return None

    # Training, on the encoder or decoder module of a transformers model

    def embed_for_training(self, hf_stack: Any, tokens: Tensor, positions: Tensor) -> Tensor:
        """Return the first layer's input before dropout, from `tokens` [1, n], `positions` [n]."""
        # A stack has no `embed_scale` if its embedding module applies the scale.
        hidden_states = hf_stack.embed_tokens(tokens) * getattr(hf_stack, "embed_scale", 1)
        hidden_states = hidden_states + hf_stack.embed_positions(tokens, position_ids=positions)
        if self.embedding_norm_name is None:
            return hidden_states
        return getattr(hf_stack, self.embedding_norm_name)(hidden_states)

    def apply_final_norm(self, hf_stack: Any, hidden_states: Tensor) -> Tensor:
        if self.final_norm_name is None:
            return hidden_states
        return getattr(hf_stack, self.final_norm_name)(hidden_states)
