"""Whether the engine's fp32 beam search returns the tokens of transformers' `generate`."""

import json

import torch
import transformers
import typer

from pga.config.presets import DEFAULT_MODEL
from pga.engine.engine import Engine
from pga.engine.request import BatchLimits, Request
from pga.readers.corpus import Corpus


def main(input: str, articles: int = 20, model: str = DEFAULT_MODEL) -> None:
    """The engine decodes the articles as one batch, and transformers one at a time."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    hf_model = transformers.AutoModelForSeq2SeqLM.from_pretrained(model, dtype=torch.float32)
    config = hf_model.generation_config
    max_positions = hf_model.config.max_position_embeddings
    sources = [
        tokenizer(document.text, truncation=True, max_length=max_positions)["input_ids"]
        for document in Corpus(input, limit=articles).iter_documents()
    ]

    engine = Engine.from_hf_model(hf_model, "fp32")
    requests = (
        Request(encoder_output, config.min_length, config.max_length)
        for encoder_output in engine.model.encode(sources)
    )
    results = engine.beam_search(
        requests,
        BatchLimits(len(sources), max_positions, config.max_length),
        num_beams=config.num_beams,
        length_penalty=config.length_penalty,
        no_repeat_ngram_size=config.no_repeat_ngram_size,
    )

    hf_model.to(engine.device)
    identical_count = 0
    for source, beams in zip(sources, results, strict=True):
        [expected_tokens] = hf_model.generate(torch.tensor([source], device=engine.device)).tolist()
        identical_count += beams[0].tokens == expected_tokens
    print(json.dumps({"articles": len(sources), "identical": identical_count}))
    raise typer.Exit(0 if identical_count == len(sources) else 1)


if __name__ == "__main__":
    typer.run(main)
