"""A transformers checkpoint that classifies pairs of texts, such as an entailment model."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pga.core.errors import ErrorCode, PgaError
from pga.hub.model_files import has_tokenizer, has_weights
from pga.hub.model_ref import ModelRef
from pga.kernels.device import get_activation_dtype, get_default_device, resolve_precision
from pga.models.model import Model

logger = logging.getLogger(__name__)

_MAX_PAIR_TOKENS = 512
# By device type, including padding.
_MAX_BATCH_TOKENS = {"cpu": 2048, "cuda": 32768}


class SequenceClassifier(Model):
    """Runs through transformers. It has no int8 kernels, so `precision=int8` runs it in fp32."""

    def __init__(self, ref: ModelRef, precision: str) -> None:
        super().__init__(ref, precision)
        self.config = ref.read_json("config.json")
        self._check_files()
        label_by_index = self.config.get("id2label") or {}
        self.labels = [str(label_by_index[index]) for index in sorted(label_by_index, key=int)]
        self._max_batch_tokens: int | None = None  # None until the first call

    def compute_logits(self, pairs: Sequence[tuple[str, str]]) -> Tensor:
        """Return fp32 logits on the CPU, as [pairs, labels]. A long pair is truncated."""
        if not pairs:
            return torch.empty(0, len(self.labels))
        hf_model = self._hf_model
        tokenizer = self._hf_tokenizer
        max_positions = self.config.get("max_position_embeddings", _MAX_PAIR_TOKENS)
        encodings = tokenizer(
            [first for first, _ in pairs],
            [second for _, second in pairs],
            truncation="longest_first",
            max_length=min(_MAX_PAIR_TOKENS, tokenizer.model_max_length, max_positions),
        )
        lengths = list(map(len, encodings["input_ids"]))
        # A decoder-only checkpoint may have no padding token.
        can_pad = None not in (tokenizer.pad_token_id, hf_model.config.pad_token_id)
        if self._max_batch_tokens is None:
            self._max_batch_tokens = _MAX_BATCH_TOKENS[hf_model.device.type] if can_pad else 1

        sorted_indices = []
        batch_logits = []
        for indices in _iter_length_sorted_batches(lengths, self._max_batch_tokens):
            batch = {key: [rows[index] for index in indices] for key, rows in encodings.items()}
            inputs = tokenizer.pad(batch, padding=can_pad, return_tensors="pt")
            with torch.inference_mode():
                batch_logits.append(hf_model(**inputs.to(hf_model.device)).logits)
            sorted_indices += indices
        return torch.cat(batch_logits).float().cpu()[torch.tensor(sorted_indices).argsort()]

    def reduce_memory_usage(self) -> bool:
        if self._max_batch_tokens is None or self._max_batch_tokens <= _MAX_PAIR_TOKENS:
            return False
        self._max_batch_tokens //= 2
        return True

    @cached_property
    def _hf_tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        # A literal `</s>` in a text must stay plain text: BART classifies at the last EOS token.
        return AutoTokenizer.from_pretrained(self.ref.get_local_path(), split_special_tokens=True)

    @cached_property
    def _hf_model(self) -> Any:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        device = get_default_device()
        precision = resolve_precision(self.precision, device)
        dtype = torch.float32 if precision == "int8" else get_activation_dtype(precision)
        logger.info("Loading %s in %s on %s", self.ref.name, dtype, device)
        try:
            hf_model, loading_info = (
                transformers.AutoModelForSequenceClassification.from_pretrained(
                    self.ref.get_local_path(),
                    dtype=dtype,
                    output_loading_info=True,
                    trust_remote_code=False,
                )
            )
        except ValueError as error:
            raise PgaError(
                f"transformers cannot load {self.ref.name} ({str(error).splitlines()[0]}). "
                "Use a sequence-classification checkpoint.",
                ErrorCode.INVALID_MODEL,
            ) from error
        # transformers silently initializes missing weights at random.
        if missing_keys := loading_info["missing_keys"]:
            raise PgaError(
                f"{self.ref.name} is missing the tensor {min(missing_keys)}. "
                "Use a complete sequence-classification checkpoint.",
                ErrorCode.INVALID_MODEL,
            )
        return hf_model.to(device).eval()

    def _check_files(self) -> None:
        directory = self.ref.get_local_path()
        if not (self.config and has_weights(directory) and has_tokenizer(directory)):
            raise PgaError(
                f"{self.ref.name} lacks config.json, weights or a tokenizer. "
                "Use the directory of a sequence-classification checkpoint.",
                ErrorCode.INVALID_MODEL,
            )


def _iter_length_sorted_batches(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Yield indices, longest first, so that an out-of-memory error wastes little work."""
    indices = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(indices):
        batch_size = max(1, max_tokens // lengths[indices[start]])
        yield indices[start : start + batch_size]
        start += batch_size
