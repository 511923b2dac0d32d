"""The decoding parameters of a sequence-to-sequence model."""

from dataclasses import dataclass, replace
from typing import Self

from pga.core.json_types import JsonObject
from pga.engine.attention.mask import CrossAttentionMask
from pga.engine.models.transformer import EncoderOutput
from pga.engine.request import Request

# The minimum probability of a sampled or rewarded token, unless it is the most probable token.
EPSILON_CUTOFF = 0.02
NO_REPEAT_NGRAM_SIZE = 3

# `min_length` is capped at these fractions of the source's tokens and of the plan's tokens.
_MAX_FRACTION_OF_SOURCE = 0.4
_MAX_FRACTION_OF_PLAN = 0.8
# The decoder start token, a forced first token and one word.
_MIN_SEQUENCE_TOKENS = 3


@dataclass(frozen=True)
class GenerationParams:
    """The fields have the meanings that they have in transformers' `GenerationConfig`."""

    num_beams: int
    min_length: int
    max_length: int
    length_penalty: float
    no_repeat_ngram_size: int

    def to_json(self) -> JsonObject:
        return {
            "beams": self.num_beams,
            "min_length": self.min_length,
            "max_length": self.max_length,
            "length_penalty": self.length_penalty,
            "no_repeat_ngram": self.no_repeat_ngram_size,
        }

    def build_request(
        self,
        encoder_output: EncoderOutput,
        cross_attention_mask: CrossAttentionMask | None = None,
        seed: int = 0,
    ) -> Request:
        """Scale the length limits down for a short source, so that its summary has no filler."""
        source_length = len(encoder_output.last_hidden_state)
        min_length = min(self.min_length, _MAX_FRACTION_OF_SOURCE * source_length)
        if cross_attention_mask:
            # Plan tokens and special tokens have a bias of 0, and context tokens a negative one.
            plan_length = int((cross_attention_mask.bias == 0).sum())
            min_length = min(min_length, _MAX_FRACTION_OF_PLAN * plan_length)
        # Long enough for the decoder start token and a copy of the source.
        max_length = min(self.max_length, source_length + 1)
        return Request(
            encoder_output=encoder_output,
            min_length=max(int(min(min_length, max_length)), _MIN_SEQUENCE_TOKENS),
            max_length=max_length,
            cross_attention_mask=cross_attention_mask,
            seed=seed,
        )


class DialogGenerationParams(GenerationParams):
    """Never lowers `max_length`, since the summary of a short dialog can be longer than it."""

    @classmethod
    def from_params(cls, params: GenerationParams) -> Self:
        return cls(
            num_beams=params.num_beams,
            min_length=params.min_length,
            max_length=params.max_length,
            length_penalty=params.length_penalty,
            no_repeat_ngram_size=params.no_repeat_ngram_size,
        )

    def build_request(
        self,
        encoder_output: EncoderOutput,
        cross_attention_mask: CrossAttentionMask | None = None,
        seed: int = 0,
    ) -> Request:
        request = super().build_request(encoder_output, cross_attention_mask, seed)
        return replace(request, max_length=self.max_length)
