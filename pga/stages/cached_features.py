"""Per-document values that several stages use. Each is computed once per batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from pga.core.document import Document
from pga.engine.models.transformer import EncoderOutput
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.text.edus import get_token_boundaries
from pga.text.oracle import compute_edu_frequencies
from pga.text.tokenizer import TokenizedText, Tokenizer


@dataclass
class EncodedDocument:
    """One encoder pass, which may cover more text than remains after truncation."""

    tokens: TokenizedText
    encoder_output: EncoderOutput
    text_offset: int  # the number of special tokens before the text

    def get_edu_positions(self, document: Document) -> np.ndarray:
        """Return boundaries such that EDU i is at the positions `result[i] : result[i + 1]`."""
        return get_token_boundaries(document.edus, self.tokens) + self.text_offset

    def get_truncated_output(self, document: Document) -> EncoderOutput:
        """Return the hidden states of the document's EDUs and of the special tokens."""
        hidden_states = self.encoder_output.last_hidden_state
        text_end = self.get_edu_positions(document)[-1]
        return EncoderOutput(torch.cat([hidden_states[:text_end], hidden_states[-1:]]))


def get_cached_encoding(
    model: Seq2SeqModel, document: Document, cache: BatchCache
) -> EncodedDocument | None:
    return cache.get(document, ("encoding", model))


def encode_documents(
    model: Seq2SeqModel,
    documents: Sequence[Document],
    cache: BatchCache,
    output_layers: Sequence[int] = (),
) -> list[EncodedDocument]:
    """Run the encoder on the documents that are not cached. Only those get `output_layers`."""
    cache_key = ("encoding", model)
    tokenizer = model.tokenizer
    uncached_documents = [
        document for document in documents if cache.get(document, cache_key) is None
    ]
    tokenized_texts = [
        tokenizer.encode(document.truncated_text, model.source_limit)
        for document in uncached_documents
    ]
    sequences = (tokenizer.add_special_tokens(tokens.ids) for tokens in tokenized_texts)
    encoder_outputs = model.engine.model.encode(sequences, output_layers)
    for document, tokens, encoder_output in zip(
        uncached_documents, tokenized_texts, encoder_outputs, strict=True
    ):
        encoding = EncodedDocument(tokens, encoder_output, text_offset=len(tokenizer.prefix_ids))
        cache.put(document, cache_key, encoding)
    return [cache.get(document, cache_key) for document in documents]


def get_sample_token_ids(
    document: Document, tokenizer: Tokenizer, cache: BatchCache
) -> list[list[int]]:
    return cache.get_or_compute(
        document, ("sample_token_ids", tokenizer), lambda: tokenizer.encode_batch(document.samples)
    )


def get_edu_frequencies(document: Document, cache: BatchCache) -> np.ndarray:
    """Return, for each EDU, the fraction of the samples whose derived plan contains it."""
    return cache.get_or_compute(
        document,
        "edu_frequencies",
        lambda: compute_edu_frequencies(document.edu_texts(), document.samples),
    )
