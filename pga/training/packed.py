"""Runs a transformers encoder-decoder on sequences that are packed into one row, unpadded."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pga.engine.models.registry import get_model_family
from pga.training.dropout import FastDropoutMode, compute_attention_with_dropout

TokenIds = Sequence[int] | Tensor

_ATTENTION_IMPLEMENTATION = "pga_packed"


class _PackedLayout(NamedTuple):
    """Passed in place of an attention mask: query segment i attends to key segment i only."""

    query_lengths: list[int]
    key_lengths: list[int]
    is_causal: bool = False


def _compute_packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    layout: _PackedLayout,
    dropout: float,
    **unused: Any,
) -> tuple[Tensor, None]:
    """An `AttentionInterface` function. Its inputs are [1, num_heads, tokens, head_dim]."""
    use_fast_dropout = dropout > 0 and query.is_cpu and not layout.is_causal
    segments = zip(
        query.split(layout.query_lengths, dim=2),
        key.split(layout.key_lengths, dim=2),
        value.split(layout.key_lengths, dim=2),
        strict=True,
    )
    outputs = []
    for segment_query, segment_key, segment_value in segments:
        if use_fast_dropout:
            output = compute_attention_with_dropout(
                segment_query, segment_key, segment_value, dropout
            )
        else:
            output = F.scaled_dot_product_attention(
                segment_query,
                segment_key,
                segment_value,
                dropout_p=dropout,
                is_causal=layout.is_causal,
            )
        outputs.append(output.transpose(1, 2))
    return torch.cat(outputs, dim=1), None  # [1, tokens, num_heads, head_dim]


def _run_layer(layer: nn.Module, hidden_states: Tensor, *layer_arguments: Any) -> Tensor:
    with FastDropoutMode() if hidden_states.is_cpu else nullcontext():
        return layer(hidden_states, *layer_arguments)


class PackedSeq2Seq(nn.Module):
    """Wraps `hf_model`, and switches it to packed attention."""

    def __init__(self, hf_model: Any) -> None:
        import transformers

        super().__init__()
        transformers.AttentionInterface.register(
            _ATTENTION_IMPLEMENTATION, _compute_packed_attention
        )
        hf_model.config._attn_implementation = _ATTENTION_IMPLEMENTATION
        self.hf_model: Any = hf_model
        self.family = get_model_family(hf_model.config.model_type)
        self.activation_checkpointing = False

    def encode(self, sources: Sequence[TokenIds]) -> Tensor:
        """Return the encoder states of all sources, as [tokens, hidden_size]."""
        lengths = [len(source) for source in sources]
        layout = _PackedLayout(lengths, lengths)
        return self._run_stack(self.hf_model.model.encoder, sources, layout)[0]

    def compute_logits(
        self, sources: Sequence[TokenIds], targets_by_source: Sequence[Sequence[Tensor]]
    ) -> tuple[Tensor, Tensor]:
        """Return teacher-forced fp32 logits [tokens, vocab_size] and their labels [tokens].

        The labels are every token of each target except its first. The targets of one source
        share its encoder pass and its cross-attention keys and values.
        """
        targets = [target for source_targets in targets_by_source for target in source_targets]
        decoder_inputs = [target[:-1] for target in targets]
        input_lengths = [len(decoder_input) for decoder_input in decoder_inputs]
        self_attention_layout = _PackedLayout(input_lengths, input_lengths, is_causal=True)
        cross_attention_layout = _PackedLayout(
            query_lengths=[count_labels(source_targets) for source_targets in targets_by_source],
            key_lengths=[len(source) for source in sources],
        )
        encoder_states = self.encode(sources)[None]
        decoder_states = self._run_stack(
            self.hf_model.model.decoder,
            decoder_inputs,
            self_attention_layout,
            encoder_states,
            cross_attention_layout,
        )
        logits = self.hf_model.lm_head(decoder_states[0]).float() + self.hf_model.final_logits_bias
        labels = torch.cat([target[1:] for target in targets]).long()
        return logits, labels

    def _run_stack(
        self, hf_stack: Any, sequences: Sequence[TokenIds], *layer_arguments: Any
    ) -> Tensor:
        """Run the encoder or the decoder, and return [1, tokens, hidden_size]."""
        device = self.hf_model.final_logits_bias.device
        tokens = torch.cat([torch.as_tensor(sequence, device=device) for sequence in sequences])
        positions = torch.cat([torch.arange(len(sequence)) for sequence in sequences]).to(device)
        hidden_states = self.family.embed_for_training(hf_stack, tokens[None], positions)
        hidden_states = F.dropout(hidden_states, hf_stack.dropout, self.training)
        for layer in hf_stack.layers:
            if self.activation_checkpointing:
                # ZeRO-3 frees a layer's weights after use, which only the reentrant form allows.
                hidden_states = checkpoint(
                    _run_layer, layer, hidden_states, *layer_arguments, use_reentrant=True
                )
            else:
                hidden_states = _run_layer(layer, hidden_states, *layer_arguments)
        return self.family.apply_final_norm(hf_stack, hidden_states)


def count_labels(targets: Sequence[Tensor]) -> int:
    """Return how many tokens of `targets` are predicted, which is all but each one's first."""
    return sum(len(target) - 1 for target in targets)
