"""A random model so small that a job's time is nearly all pga's overhead."""

from collections.abc import Iterable
from pathlib import Path

import tokenizers
import torch
import transformers

from pga.hub.resolver import resolve_model
from pga.models.planner_head import PlannerHead
from pga.models.segmenter_head import SegmenterHead

_HIDDEN_SIZE = 64
_VOCAB_SIZE = 2048
_MAX_POSITIONS = 256


def save_small_models(texts: Iterable[str], directory: Path) -> dict[str, str]:
    """Save a one-layer BART with a tokenizer trained on `texts`, and heads for it."""
    model_directory = directory / "abstractor"
    _train_tokenizer(texts).save_pretrained(model_directory)

    torch.manual_seed(0)
    config = transformers.BartConfig(
        vocab_size=_VOCAB_SIZE,
        d_model=_HIDDEN_SIZE,
        max_position_embeddings=_MAX_POSITIONS,
        encoder_layers=1,
        encoder_attention_heads=1,
        encoder_ffn_dim=2 * _HIDDEN_SIZE,
        decoder_layers=1,
        decoder_attention_heads=1,
        decoder_ffn_dim=2 * _HIDDEN_SIZE,
    )
    model = transformers.BartForConditionalGeneration(config)
    model.final_logits_bias[0, -24:] = 8  # So that some tokens are above the epsilon cutoff.
    model.generation_config.update(num_beams=2, min_length=8, max_length=16)
    model.save_pretrained(model_directory)

    segmenter = SegmenterHead(_HIDDEN_SIZE, encoder_layers=[1], hidden_size=16)
    planner = PlannerHead(_HIDDEN_SIZE, hidden_size=16, intermediate_size=32)
    for head in (segmenter, planner):
        (directory / head.kind).mkdir(exist_ok=True)
        head.save(head.state_dict(), resolve_model(model_directory), directory / head.kind)
    return {role: str(directory / role) for role in ("abstractor", "segmenter", "planner")}


def _train_tokenizer(texts: Iterable[str]) -> transformers.PreTrainedTokenizerFast:
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(
        texts,
        vocab_size=_VOCAB_SIZE,
        min_frequency=1,
        show_progress=False,
        special_tokens=["<s>", "<pad>", "</s>"],
    )
    bpe.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    backend = tokenizers.Tokenizer.from_str(bpe.to_str())
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend)
