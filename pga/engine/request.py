"""The inputs of a search, and of scoring."""

from dataclasses import dataclass
from typing import NamedTuple

from pga.engine.attention.mask import CrossAttentionMask
from pga.engine.models.transformer import EncoderOutput
from pga.engine.search.rewards import Rewards


@dataclass
class Request:
    """One source to decode. Lengths include the decoder start token, as in transformers."""

    encoder_output: EncoderOutput
    min_length: int
    max_length: int
    cross_attention_mask: CrossAttentionMask | None = None  # None attends to the whole source
    seed: int = 0  # read only by sampling
    rewards: Rewards | None = None  # read only by rewarded beam search


class BatchLimits(NamedTuple):
    """Upper bounds on a lazy stream of requests, from which the KV caches are preallocated."""

    request_count: int
    max_source_length: int
    max_length: int
    # The largest number of positions in a cross-attention mask, if every request has a mask.
    max_visible_length: int | None = None
    # The largest number of consecutive requests with the same encoder output.
    requests_per_source: int = 1


class NextTokenQuery(NamedTuple):
    """Asks how likely `token_id` is to follow `sequences[sequence_index][:prefix_length]`."""

    sequence_index: int
    prefix_length: int
    token_id: int
