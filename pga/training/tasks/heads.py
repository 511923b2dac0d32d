"""Small heads on a frozen encoder. The examples cache its output, so training never runs it."""

import math
from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

import numpy as np
import safetensors.torch
import torch

from pga.config.training import FROZEN_PLANNER
from pga.core.document import Document, Edu
from pga.models.head import Example, Head
from pga.models.planner_head import PlannerHead
from pga.models.segmenter_head import SegmenterHead
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.stages.cached_features import encode_documents
from pga.stages.planner import iter_shared_encoder_examples
from pga.stages.segmenter import build_segmenter_example
from pga.stages.truncation import TokenBudget, truncate_document
from pga.text.edus import edus_to_labels
from pga.training.dataset import ExampleDataset
from pga.training.state_dict import StateDict
from pga.training.tasks.base import Features, Task
from pga.training.tasks.planner import build_plan_targets

# The segmenter reads the outputs of this many evenly spaced encoder layers.
_NUM_SEGMENTER_INPUT_LAYERS = 4


def _to_features(example: Example) -> Features:
    """Floats are cached in fp16."""
    features = {}
    for name, tensor in example.items():
        if tensor.is_floating_point():
            tensor = tensor.half()
        features[name] = tensor.cpu().numpy()
    return features


class HeadTask(Task):
    head_class: ClassVar[type[Head]]

    def get_feature_models(self) -> tuple[Seq2SeqModel, ...]:
        return (self.model,)

    @abstractmethod
    def build_network(self) -> Head: ...

    def save_model(self, network: Head, weights: StateDict, directory: Path) -> None:
        network.save(weights, self.model.ref, directory)

    @torch.no_grad()
    def evaluate_model(self, directory: Path, dataset: ExampleDataset) -> list[list[float]]:
        head = self.build_network().to(dataset.device).eval()
        head.load_weights(safetensors.torch.load_file(directory / "model.safetensors"))
        return [head.compute_example_metrics(example) for example in dataset]

    def aggregate_metrics(self, example_metrics: np.ndarray) -> dict[str, float]:
        return self.head_class.aggregate_metrics(example_metrics)


class SegmenterTask(HeadTask):
    part = "segmenter"
    head_class = SegmenterHead

    @property
    def layers(self) -> list[int]:
        """The encoder layers that the head reads, numbered from 1."""
        num_layers = self.model.config["encoder_layers"]
        layers = {
            math.ceil(num_layers * multiple / _NUM_SEGMENTER_INPUT_LAYERS)
            for multiple in range(1, _NUM_SEGMENTER_INPUT_LAYERS + 1)
        }
        return sorted(layers)

    def build_network(self) -> Head:
        return SegmenterHead(self.model.config["d_model"], self.layers)

    def build_features(self, document: Document, cache: BatchCache | None = None) -> Features:
        windows = self._split_into_windows(document)
        # The windows are not in the batch, so `cache` would never evict them.
        encoded_windows = encode_documents(self.model, windows, BatchCache(), self.layers)
        window_examples = []
        for window, encoded_window in zip(windows, encoded_windows, strict=True):
            labels = torch.from_numpy(edus_to_labels(window.edus, encoded_window.tokens))
            inputs = build_segmenter_example(window.text, encoded_window, self.layers)
            window_examples.append(inputs | {"labels": labels})
        example = {
            name: torch.cat([window_example[name] for window_example in window_examples])
            for name in window_examples[0]
        }
        return _to_features(example)

    def _split_into_windows(self, document: Document) -> list[Document]:
        """Split `document` at EDU boundaries into pieces that fit the encoder."""
        windows = []
        first_index = 0
        while first_index < len(document.edus):
            edus = self._select_window_edus(document, first_index)
            start = edus[0].start
            shifted_edus = [Edu(edu.start - start, edu.end - start, edu.sentence) for edu in edus]
            text = document.text[start : edus[-1].end]
            windows.append(Document(document.id, text, edus=shifted_edus))
            first_index += len(edus)
        return windows

    def _select_window_edus(self, document: Document, first_index: int) -> list[Edu]:
        """Return the EDUs from `first_index` on that fit, ending with a sentence if possible."""
        max_tokens = self.model.source_limit
        edus = document.edus[first_index : first_index + max_tokens]  # An EDU has 1 token or more.
        start = edus[0].start
        tokens = self.model.tokenizer.encode(document.text[start : edus[-1].end], max_tokens)
        edu_count = max(1, sum(edu.end <= start + tokens.end_offset for edu in edus))
        if edu_count < len(edus):
            split_sentence = edus[edu_count].sentence
            count_before_split = sum(edu.sentence < split_sentence for edu in edus[:edu_count])
            edu_count = count_before_split or edu_count
        return edus[:edu_count]


class FrozenPlannerTask(HeadTask):
    part = FROZEN_PLANNER
    head_class = PlannerHead
    uses_rouge_targets = True
    requires_edus = True

    def build_network(self) -> Head:
        return PlannerHead(self.model.config["d_model"])

    def build_features(self, document: Document, cache: BatchCache) -> Features:
        truncate_document(document, [TokenBudget.from_model(self.model)], cache)
        [inputs] = iter_shared_encoder_examples(self.model, [document], cache)
        return _to_features(inputs) | build_plan_targets(document)
