"""The work that every system does, and its cost in arithmetic and memory traffic."""

from dataclasses import dataclass, field
from typing import Any

import torch
import transformers

PLAN_COUNT = 16
NUM_BEAMS = 4
LENGTH_PENALTY = 2.0
NO_REPEAT_NGRAM_SIZE = 3

_RANDOM_SOURCE_TOKENS = 800
_RANDOM_SUMMARY_TOKENS = 80
_BYTES_PER_WEIGHT = {"int8": 1, "bf16": 2, "fp16": 2, "fp32": 4}
_MIN_BYTES_PER_CACHE_VALUE = 2


@dataclass(frozen=True)
class Workload:
    """One beam search per source. Lengths include the start token, as in transformers."""

    name: str
    sources: list[list[int]]
    sources_per_document: int
    min_length: int = 56
    max_length: int = 142


@dataclass
class WorkloadResult:
    output_lengths: list[int]  # with the end token, and without the start token
    batch_size: int
    stage_seconds: dict[str, float] = field(default_factory=dict)


def save_random_model(directory: str) -> None:
    """Save random weights of BART-large's shape, which is `BartConfig`'s default."""
    torch.manual_seed(0)
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(vocab_size=50264))
    model.generation_config.forced_bos_token_id = 0
    model.save_pretrained(directory)


def make_random_workload(name: str, document_count: int, sources_per_document: int) -> Workload:
    shape = (document_count * sources_per_document, _RANDOM_SOURCE_TOKENS - 2)
    token_ids = torch.randint(4, 50000, shape, generator=torch.Generator().manual_seed(0))
    sources = [[0, *ids, 2] for ids in token_ids.tolist()]
    length = _RANDOM_SUMMARY_TOKENS + 1
    return Workload(name, sources, sources_per_document, min_length=length, max_length=length)


def estimate_cost(
    config: Any, workload: Workload, result: WorkloadResult, precision: str
) -> tuple[float, float]:
    """Return the FLOPs that the summaries need, and the bytes that decoding them must read.

    Padding, copies, and beams that continue past the best one are overhead, and are not counted.
    """
    hidden_size = config.d_model
    encoder_weights = (
        config.encoder_layers * hidden_size * (4 * hidden_size + 2 * config.encoder_ffn_dim)
    )
    decoder_weights = hidden_size * (
        config.decoder_layers * (6 * hidden_size + 2 * config.decoder_ffn_dim) + config.vocab_size
    )
    kv_values_per_token = 2 * config.decoder_layers * hidden_size
    bytes_per_weight = _BYTES_PER_WEIGHT[precision]
    bytes_per_cache_value = max(bytes_per_weight, _MIN_BYTES_PER_CACHE_VALUE)

    multiply_adds = 0.0
    bytes_read = 0.0
    for source, step_count in zip(workload.sources, result.output_lengths, strict=True):
        source_length = len(source)
        encoder_attention = 2 * config.encoder_layers * hidden_size * source_length
        kv_projection = kv_values_per_token * hidden_size
        multiply_adds += source_length * (encoder_weights + encoder_attention + kv_projection)
        decoder_attention = kv_values_per_token * (source_length + step_count / 2)
        multiply_adds += step_count * NUM_BEAMS * (decoder_weights + decoder_attention)

        cache_values = kv_values_per_token * (source_length + NUM_BEAMS * step_count / 2)
        weight_bytes = decoder_weights * bytes_per_weight / result.batch_size
        bytes_read += step_count * (cache_values * bytes_per_cache_value + weight_bytes)
    return 2 * multiply_adds, bytes_read
