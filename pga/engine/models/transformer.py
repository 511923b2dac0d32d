"""An encoder-decoder transformer for inference, over packed sequences with no padding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pga.engine.attention.metadata import LayerAttention
from pga.engine.attention.packed import compute_packed_attention
from pga.engine.attention.selector import select_attention_backend
from pga.engine.execution_mode import ExecutionMode
from pga.engine.layers.linear import Linear
from pga.engine.layers.norm import LayerNorm
from pga.engine.top_k import get_padded_vocab_size
from pga.kernels.device import copy_to_device

# An encoder pass should stay within a CPU's cache, but should saturate a GPU.
_CPU_TOKENS_PER_PASS = 1024
_GPU_TOKENS_PER_PASS = 32768


@dataclass(frozen=True)
class TransformerConfig:
    hidden_size: int
    num_encoder_heads: int
    num_decoder_heads: int
    activation_function: str  # a key of transformers' `ACT2FN`
    embedding_scale: float
    is_pre_norm: bool


@dataclass(frozen=True)
class SpecialTokens:
    decoder_start_token_id: int
    eos_token_id: int
    forced_bos_token_id: int | None
    forced_eos_token_id: int | None


@dataclass
class Sublayer:
    """A residual branch: an input projection, attention or an activation, an output projection."""

    input_projection: Linear
    output_projection: Linear
    norm: LayerNorm


@dataclass
class Stack:
    """The weights of the encoder or of the decoder."""

    token_embeddings: Tensor
    position_embeddings: Tensor
    embedding_norm: LayerNorm | None
    # Each layer is self-attention, then cross-attention in the decoder, then the feed-forward.
    layers: list[list[Sublayer]]
    final_norm: LayerNorm | None


@dataclass
class EncoderOutput:
    """One encoded sequence."""

    last_hidden_state: Tensor  # [tokens, hidden_size]
    # The outputs of the layers in `output_layers`, by layer number.
    hidden_states: dict[int, Tensor] = field(default_factory=dict)
    # Set by `Transformer.get_cross_attention_kv`.
    cross_attention_kv: list[Tensor] | None = None


class PackedSequences(NamedTuple):
    """Sequences that are concatenated without padding."""

    tokens: Tensor  # [sum(lengths)]
    positions: Tensor  # [sum(lengths)], from 0 in each sequence
    lengths: list[int]


def _apply_gelu_in_place(hidden_states: Tensor) -> Tensor:
    # The operator object cannot be pickled, but this function can.
    return torch.ops.aten.gelu_(hidden_states)


class Transformer:
    """The forward passes. The caller supplies the decoder's attention, and so owns the KV caches.

    An int8 model is cached on disk by `torch.save`, so its attributes must be picklable.
    """

    def __init__(
        self,
        *,
        config: TransformerConfig,
        encoder: Stack,
        decoder: Stack,
        cross_attention_kv_projections: list[Linear],
        lm_head: Linear,
        special_tokens: SpecialTokens,
        precision: str,
    ) -> None:
        from transformers.activations import ACT2FN

        self.device = encoder.token_embeddings.device
        self.dtype = encoder.token_embeddings.dtype
        self.precision = precision
        self.special_tokens = special_tokens
        self.hidden_size = config.hidden_size
        # `num_heads` and `head_dim` are the decoder's.
        self.num_heads = config.num_decoder_heads
        self.head_dim = config.hidden_size // config.num_decoder_heads
        self.num_decoder_layers = len(decoder.layers)
        self.padded_vocab_size = get_padded_vocab_size(len(decoder.token_embeddings))
        is_cpu = self.device.type == "cpu"
        self.max_tokens_per_pass = _CPU_TOKENS_PER_PASS if is_cpu else _GPU_TOKENS_PER_PASS

        self._config = config
        self._encoder = encoder
        self._decoder = decoder
        self._cross_attention_kv_projections = cross_attention_kv_projections
        self._lm_head = lm_head
        is_gelu = config.activation_function == "gelu"
        self._activation = _apply_gelu_in_place if is_gelu else ACT2FN[config.activation_function]
        # An encoder pass has dynamic shapes, whatever the decoder's execution mode.
        encoder_head_dim = config.hidden_size // config.num_encoder_heads
        self._encoder_attention_backend = select_attention_backend(
            self.device, precision, encoder_head_dim, ExecutionMode.DYNAMIC
        )

    def encode(
        self, sequences: Iterable[Sequence[int]], output_layers: Sequence[int] = ()
    ) -> Iterator[EncoderOutput]:
        """Encode token ids lazily, one batch at a time. `output_layers` count from 1."""
        batch: list[Sequence[int]] = []
        for token_ids in sequences:
            if batch and sum(map(len, batch)) + len(token_ids) > self.max_tokens_per_pass:
                yield from self._encode_batch(batch, output_layers)
                batch = []
            batch.append(token_ids)
        if batch:
            yield from self._encode_batch(batch, output_layers)

    def pack_sequences(self, sequences: Sequence[Sequence[int]]) -> PackedSequences:
        # One array of shape [2, tokens], so that there is one copy to the device.
        host_values = np.concatenate([(ids, np.arange(len(ids))) for ids in sequences], 1)
        tokens, positions = copy_to_device(torch.from_numpy(host_values), self.device)
        return PackedSequences(tokens, positions, [len(ids) for ids in sequences])

    def get_cross_attention_kv(self, encoder_output: EncoderOutput) -> list[Tensor]:
        """Return [2, num_heads, tokens, head_dim] for each layer, cached in `encoder_output`."""
        if encoder_output.cross_attention_kv is None:
            hidden_states = encoder_output.last_hidden_state
            shape = (len(hidden_states), 2, self.num_heads, self.head_dim)
            encoder_output.cross_attention_kv = [
                projection(hidden_states).view(shape).permute(1, 2, 0, 3)
                for projection in self._cross_attention_kv_projections
            ]
        return encoder_output.cross_attention_kv

    def compute_logits(
        self,
        tokens: Tensor,
        positions: Tensor,
        self_attention: LayerAttention,
        cross_attention: LayerAttention,
    ) -> Tensor:
        """Run the decoder, and return fp32 logits of shape [rows, padded_vocab_size]."""
        attentions = (self_attention, cross_attention)
        return self._lm_head(self._run_stack(self._decoder, tokens, positions, attentions)[-1])

    @torch.inference_mode()
    def compute_teacher_forced_logits(
        self, encoder_output: EncoderOutput, sequences: Sequence[Sequence[int]]
    ) -> Tensor:
        """Return the next-token logits at every position of the packed `sequences`."""
        keys_values = self.get_cross_attention_kv(encoder_output)
        tokens, positions, lengths = self.pack_sequences(sequences)

        def self_attention(layer_index: int, qkv: Tensor) -> Tensor:
            return compute_packed_attention(qkv, lengths, self.num_heads, is_causal=True)

        def cross_attention(layer_index: int, queries: Tensor) -> Tensor:
            queries = queries.view(1, len(queries), self.num_heads, self.head_dim).transpose(1, 2)
            keys, values = keys_values[layer_index][:, None]
            output = F.scaled_dot_product_attention(queries, keys, values)
            return output[0].transpose(0, 1).flatten(1)

        return self.compute_logits(tokens, positions, self_attention, cross_attention)

    @torch.inference_mode()
    def _encode_batch(
        self, sequences: list[Sequence[int]], output_layers: Sequence[int]
    ) -> list[EncoderOutput]:
        tokens, positions, lengths = self.pack_sequences(sequences)

        def self_attention(layer_index: int, qkv: Tensor) -> Tensor:
            return self._encoder_attention_backend.compute_encoder_attention(
                qkv, lengths, self._config.num_encoder_heads
            )

        layer_outputs = self._run_stack(self._encoder, tokens, positions, (self_attention,))
        states_by_layer = {
            layer: layer_outputs[layer - 1].split(lengths) for layer in output_layers
        }
        encoder_outputs = []
        for index, last_hidden_state in enumerate(layer_outputs[-1].split(lengths)):
            hidden_states = {layer: states[index] for layer, states in states_by_layer.items()}
            encoder_outputs.append(EncoderOutput(last_hidden_state, hidden_states))
        return encoder_outputs

    def _run_stack(
        self, stack: Stack, tokens: Tensor, positions: Tensor, attentions: Sequence[LayerAttention]
    ) -> list[Tensor]:
        """Return every layer's output, [rows, hidden_size]. The last one has the final norm."""
        hidden_states = stack.token_embeddings[tokens] * self._config.embedding_scale
        hidden_states = hidden_states + stack.position_embeddings[positions]
        if stack.embedding_norm is not None:
            hidden_states = stack.embedding_norm(hidden_states)

        # The function between the two projections of each sublayer.
        operations = (*attentions, self._apply_activation)
        is_pre_norm = self._config.is_pre_norm
        layer_outputs = []
        for layer_index, layer in enumerate(stack.layers):
            for sublayer, operation in zip(layer, operations, strict=True):
                branch = sublayer.norm(hidden_states) if is_pre_norm else hidden_states
                branch = sublayer.input_projection(branch)
                branch = operation(layer_index, branch)
                branch = sublayer.output_projection(branch)
                if is_pre_norm:
                    hidden_states = branch.add_(hidden_states)
                else:
                    hidden_states = sublayer.norm.add_and_normalize(branch, hidden_states)
            layer_outputs.append(hidden_states)

        if stack.final_norm is not None:
            layer_outputs[-1] = stack.final_norm(hidden_states)
        return layer_outputs

    def _apply_activation(self, layer_index: int, hidden_states: Tensor) -> Tensor:
        return self._activation(hidden_states)
