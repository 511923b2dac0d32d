"""BERTScore F1 (Zhang et al. 2020), without idf or rescaling."""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pga.hub.resolver import resolve_model
from pga.kernels.device import get_default_device
from pga.metrics.base import ReferenceMetric
from pga.text.sentences import split_sentences
from pga.text.tokenizer import Tokenizer

_BATCH_SIZES = {"cpu": 8, "cuda": 128}
# RoBERTa's position embeddings start with two unused rows.
_POSITION_OFFSET = 2


class BertScore(ReferenceMetric):
    runs_model = True

    def __init__(self, model: str = "FacebookAI/roberta-large", layer: int = 17) -> None:
        self.model_ref = resolve_model(model)
        self.layer = layer

    @property
    def signatures(self) -> dict[str, str]:
        model = f"{self.model_ref.name}@{self.model_ref.revision[:8]}"
        return {"bertscore": f"{model}|layer:{self.layer}|f1|idf:no|rescale:no|prefix-space:yes"}

    @torch.inference_mode()
    def compare(self, summaries: list[str], references: list[str]) -> list[list[float]]:
        embeddings = self._embed_texts(summaries + references)
        scores = []
        for summary, reference in zip(summaries, references, strict=True):
            similarities = embeddings[summary] @ embeddings[reference].T
            # The special tokens at each end can be matched, but are not themselves scored.
            precision = similarities[1:-1].amax(1).mean()
            recall = similarities[:, 1:-1].amax(0).mean()
            f1 = 200 * precision * recall / (precision + recall)
            scores.append([float(f1.nan_to_num())])
        return scores

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        from transformers import AutoTokenizer

        model_path = self.model_ref.get_local_path()
        return Tokenizer(AutoTokenizer.from_pretrained(model_path, add_prefix_space=True))

    @cached_property
    def _model(self) -> Any:
        from transformers import AutoModel

        model = AutoModel.from_pretrained(
            self.model_ref.get_local_path(), num_hidden_layers=self.layer, dtype=torch.float32
        )
        return model.to(get_default_device()).eval()

    def _tokenize(self, text: str) -> list[int]:
        max_tokens = self._model.config.max_position_embeddings - _POSITION_OFFSET
        tokens = self._tokenizer.encode(" ".join(split_sentences(text)), max_tokens)
        return self._tokenizer.add_special_tokens(tokens.ids)

    def _embed_texts(self, texts: list[str]) -> dict[str, Tensor]:
        """Return each text's unit-length token embeddings, [tokens, hidden_size]."""
        model = self._model
        pad_token_id = model.config.pad_token_id
        batch_size = _BATCH_SIZES[model.device.type]
        token_ids = {text: self._tokenize(text) for text in texts}
        # Sorting by length minimizes padding.
        sorted_texts = sorted(token_ids, key=lambda text: len(token_ids[text]))

        embeddings = {}
        for start in range(0, len(sorted_texts), batch_size):
            batch = sorted_texts[start : start + batch_size]
            sequences = [torch.tensor(token_ids[text], device=model.device) for text in batch]
            input_ids = pad_sequence(sequences, batch_first=True, padding_value=pad_token_id)
            hidden_states = model(input_ids, input_ids != pad_token_id).last_hidden_state
            for text, padded in zip(batch, F.normalize(hidden_states, dim=2), strict=True):
                embeddings[text] = padded[: len(token_ids[text])]
        return embeddings
