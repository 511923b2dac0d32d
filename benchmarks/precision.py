"""Whether a precision costs quality: its next tokens and top-beam ROUGE-2 against fp32's."""

import json
from collections.abc import Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import typer
from torch import Tensor

from benchmarks.batches import map_batches, read_articles_with_references
from pga.config.settings import GenerationSettings
from pga.core.document import Document
from pga.engine.engine import Engine
from pga.engine.models.transformer import EncoderOutput
from pga.engine.request import BatchLimits, Request
from pga.engine.search.base import SearchShape
from pga.engine.search.sampling import Sampling
from pga.kernels.device import get_default_device, resolve_precision
from pga.metrics.rouge import ROUGE_NAMES, compute_rouge
from pga.metrics.statistics import compute_bootstrap_intervals
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.run_stages import run_stages
from pga.pipeline.stage import Stage
from pga.recipes.generate import build_generate_pipeline
from pga.stages.cached_features import encode_documents

MIN_AGREEMENT_PERCENT = 95
MAX_ROUGE2_GAP = 0.5

_BATCH_SIZE = 20
_MAX_REFERENCE_TOKENS = 256


class DecodedArticle(NamedTuple):
    summary: str
    predictions: list[int]  # the most probable token at each position of the reference


class _TeacherForcingSearch(Sampling):
    """Feeds target sequences through the engine's decode step, and records its predictions.

    A request's seed is the index of its target.
    """

    top_k = 1

    def __init__(self, shape: SearchShape, targets: list[list[int]]) -> None:
        super().__init__(shape, epsilon_cutoff=0, top_p=1)
        self._targets = self.tokens.new_zeros(len(targets), shape.max_length)
        for row, target in zip(self._targets, targets, strict=True):
            row[: len(target)] = row.new_tensor(target)
        self._target_by_slot = torch.zeros_like(self.lengths)
        # Idle slots write to the extra last row.
        self.predictions = self._targets.new_zeros(len(targets) + 1, shape.max_length)

    def start_slots(
        self, slots: Tensor, start_token_id: int, max_lengths: Tensor, seeds: Sequence[int]
    ) -> None:
        super().start_slots(slots, start_token_id, max_lengths, seeds)
        self._target_by_slot[slots] = slots.new_tensor(seeds)

    def _select_tokens(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        prediction_rows = self._target_by_slot.where(self.scores[:, 0] > -torch.inf, -1)
        positions = self.lengths - 1
        self.predictions[prediction_rows, positions] = tokens[:, 0, 0]
        forced_tokens = self._targets[self._target_by_slot, positions, None, None]
        return super()._select_tokens(log_probs, forced_tokens)


@torch.inference_mode()
def predict_teacher_forced(
    engine: Engine, encoder_outputs: list[EncoderOutput], targets: list[list[int]]
) -> list[list[int]]:
    """Return the most probable token at each position of each target, which ends with EOS."""
    limits = BatchLimits(
        request_count=len(targets),
        max_source_length=max(len(output.last_hidden_state) for output in encoder_outputs),
        max_length=max(map(len, targets)) + 2,
    )
    search = _TeacherForcingSearch(engine.get_search_shape(limits, 1), targets)
    requests = (
        Request(output, 0, limits.max_length, seed=index)
        for index, output in enumerate(encoder_outputs)
    )
    engine.run_search(search, requests, limits)
    predictions = search.predictions.tolist()
    return [predictions[index][: len(target)] for index, target in enumerate(targets)]


class _PredictionRecorder(Stage):
    """Runs after the top-beam pipeline, whose encoder pass it reuses."""

    name = "PredictionRecorder"

    def __init__(self, model: Seq2SeqModel) -> None:
        self.model = model
        self.results: list[DecodedArticle] = []

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        tokenizer = self.model.tokenizer
        targets = []
        encoder_outputs = []
        encoded_documents = encode_documents(self.model, documents, cache)
        for document, encoded in zip(documents, encoded_documents, strict=True):
            reference_tokens = tokenizer.encode(document.reference or "", _MAX_REFERENCE_TOKENS)
            targets.append(tokenizer.add_special_tokens(reference_tokens.ids))
            encoder_outputs.append(encoded.get_truncated_output(document))
        all_predictions = predict_teacher_forced(self.model.engine, encoder_outputs, targets)
        for document, predictions in zip(documents, all_predictions, strict=True):
            # The first token is forced, so it would always agree.
            self.results.append(DecodedArticle(document.summary or "", predictions[1:]))


@cache
def _build_pipeline(precision: Any) -> Pipeline:
    return build_generate_pipeline(GenerationSettings(method="top-beam", precision=precision))


def _decode_batch(precision: str, documents: list[Document]) -> list[DecodedArticle]:
    segmenter, baseline, *_ = _build_pipeline(precision).stages
    [model] = baseline.get_resources().models
    assert isinstance(model, Seq2SeqModel)
    recorder = _PredictionRecorder(model)
    run_stages([segmenter, baseline, recorder], documents, len(documents))
    return recorder.results


def main(
    input: str, directory: Path, articles: int = 300, precision: str = "auto", workers: int = 2
) -> None:
    """Prints one line of JSON. DIRECTORY caches each precision's output, so that it resumes."""
    documents = read_articles_with_references(input, articles)
    precision = resolve_precision(precision, get_default_device())

    def decode_all(name: str) -> list[DecodedArticle]:
        decode = partial(_decode_batch, name)
        batches = map_batches(decode, documents, _BATCH_SIZE, directory / name, workers)
        return list(chain.from_iterable(batches))

    def score_all(decoded_articles: list[DecodedArticle]) -> np.ndarray:
        pairs = zip(decoded_articles, documents, strict=True)
        return np.array(
            [
                compute_rouge(decoded.summary, document.reference or "")
                for decoded, document in pairs
            ]
        )

    fp32_articles = decode_all("fp32")
    tested_articles = decode_all(precision)
    article_pairs = list(zip(fp32_articles, tested_articles, strict=True))
    tokens_agree = np.concatenate(
        [np.equal(fp32.predictions, tested.predictions) for fp32, tested in article_pairs]
    )
    fp32_scores = score_all(fp32_articles)
    gaps = score_all(tested_articles) - fp32_scores
    intervals = compute_bootstrap_intervals(gaps)
    result: dict[str, Any] = {
        "precision": precision,
        "articles": len(documents),
        "tokens": len(tokens_agree),
        "agreement": 100 * tokens_agree.mean(),
        "same_summaries": sum(fp32.summary == tested.summary for fp32, tested in article_pairs),
    }
    for index, name in enumerate(ROUGE_NAMES):
        result[name] = {
            "fp32": fp32_scores[:, index].mean(),
            "gap": gaps[:, index].mean(),
            "interval": intervals[index],
        }
    print(json.dumps(result))
    agrees = result["agreement"] >= MIN_AGREEMENT_PERCENT
    raise typer.Exit(0 if agrees and abs(result["rouge2"]["gap"]) <= MAX_ROUGE2_GAP else 1)


if __name__ == "__main__":
    typer.run(main)
