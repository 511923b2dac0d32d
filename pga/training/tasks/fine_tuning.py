"""The base of the tasks that fine-tune a pretrained model, and validate it by ROUGE."""

from abc import abstractmethod
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors.torch
import torch
from torch import nn

from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.config.training import FineTuningConfig, TrainingConfig
from pga.core.document import Document, Edu
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.hub.model_files import MODEL_FORMAT_VERSION
from pga.hub.model_ref import ModelRef
from pga.metrics.rouge import ROUGE_NAMES, compute_rouge
from pga.models.head import Example
from pga.models.registry import ModelRegistry
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.run_stages import run_stages
from pga.pipeline.stage import Stage
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.stages.truncation import TokenBudget, truncate_document
from pga.text.tokenizer import MARKERS, Tokenizer
from pga.training.dataset import ExampleDataset
from pga.training.packed import PackedSeq2Seq
from pga.training.state_dict import STORED_HF_MODEL_PREFIX, StateDict
from pga.training.tasks.base import Features, Task

_VALIDATION_SEQUENCES_PER_DOCUMENT = 8


class FineTuningNetwork(nn.Module):
    """A pretrained model. A subclass's `forward` returns the summed loss of a list of examples."""

    def __init__(self, model: Seq2SeqModel, *, use_markers: bool) -> None:
        super().__init__()
        hf_model = model.load_hf_model()
        self.hf_tokenizer = model.load_hf_tokenizer()
        if use_markers and not model.is_marked:
            _add_marker_tokens(hf_model, self.hf_tokenizer)
        self.tokenizer = Tokenizer(self.hf_tokenizer)
        self.packed_model = PackedSeq2Seq(hf_model)

    def build_unmarked_source(self, example: Example) -> list[int]:
        return self.tokenizer.add_special_tokens(example["ids"].tolist())


@torch.no_grad()
def _add_marker_tokens(hf_model: Any, hf_tokenizer: Any) -> None:
    """Draw their embeddings from the distribution of the others, so that the two differ."""
    embeddings = hf_model.get_input_embeddings().weight
    std, mean = torch.std_mean(embeddings, dim=0)
    hf_tokenizer.add_tokens(list(MARKERS), special_tokens=True)
    hf_model.resize_token_embeddings(max(len(hf_tokenizer), len(embeddings)), mean_resizing=False)
    marker_ids = hf_tokenizer.convert_tokens_to_ids(list(MARKERS))
    marker_embeddings = mean + std * torch.randn(len(marker_ids), len(mean))
    hf_model.get_input_embeddings().weight[marker_ids] = marker_embeddings


def check_fine_tuning_precision(precision: str) -> None:
    if precision == "fp16":
        raise PgaError(
            "Fine-tuning does not run in fp16. Use `precision=bf16` or `precision=fp32`.",
            ErrorCode.INVALID_SETTING,
        )


class FineTuningTask(Task):
    """Its examples have the source's token `ids`, its EDUs' token `ranges`, and the targets."""

    config: FineTuningConfig
    uses_markers: ClassVar[bool] = False

    def __init__(
        self,
        config: TrainingConfig,
        precision: str,
        corpus: MaterializedCorpus | None = None,
        base_model: str | ModelRef | None = None,
    ) -> None:
        super().__init__(config, precision, corpus, base_model)
        check_fine_tuning_precision(precision)
        source_limit = self.config.source_limit or self.model.source_limit
        source_limit = min(source_limit, self.model.max_positions)
        self.config = replace(self.config, source_limit=source_limit)
        self.token_budget = TokenBudget(self.model, source_limit, marked=self.uses_markers)

    def get_example_config(self) -> JsonObject:
        return {"source_limit": self.config.source_limit}

    def build_features(self, document: Document, cache: BatchCache) -> Features:
        if not document.edus:
            document.edus = [Edu(start=0, end=len(document.text), sentence=0)]
        truncate_document(document, [self.token_budget], cache)
        token_ids, token_boundaries = self.token_budget.tokenize(document)
        source_features = {"ids": np.array(token_ids, np.int32), "ranges": token_boundaries}
        return source_features | self.build_targets(document)

    @abstractmethod
    def build_targets(self, document: Document) -> Features:
        """`document` is already truncated to the source limit."""

    def tokenize_reference(self, document: Document) -> np.ndarray:
        """Return the reference as the decoder generates it, from the decoder's start token on."""
        tokenizer = self.model.tokenizer
        token_ids = tokenizer.encode(document.reference or "", self.model.max_positions).ids
        start_token_id = self.model.config["decoder_start_token_id"]
        return np.array([start_token_id, *tokenizer.add_special_tokens(token_ids)], np.int32)

    @abstractmethod
    def build_network(self) -> FineTuningNetwork: ...

    def get_pga_config(self) -> JsonObject:
        """Return the "pga" object of `config.json`, which `pga generate` reads."""
        return {
            "format_version": MODEL_FORMAT_VERSION,
            "source_limit": self.config.source_limit,
            "uncased": self.model.is_uncased,
        }

    def update_hf_configs(self, network: Any, hf_config: Any, hf_generation_config: Any) -> None:
        """Modify the configs that are saved with the model, in place."""

    def save_model(self, network: FineTuningNetwork, weights: StateDict, directory: Path) -> None:
        hf_model = network.packed_model.hf_model
        hf_config = deepcopy(hf_model.config)
        hf_generation_config = deepcopy(hf_model.generation_config)
        hf_config.update(
            {
                "pga": self.get_pga_config(),
                "architectures": [type(hf_model).__name__],
                "dtype": "float32",
            }
        )
        self.update_hf_configs(network, hf_config, hf_generation_config)
        hf_config.save_pretrained(directory)
        hf_generation_config.save_pretrained(directory)
        network.hf_tokenizer.save_pretrained(directory)
        tensors = {
            name.removeprefix(STORED_HF_MODEL_PREFIX): tensor for name, tensor in weights.items()
        }
        safetensors.torch.save_file(
            tensors, directory / "model.safetensors", metadata={"format": "pt"}
        )

    @abstractmethod
    def build_validation_stage(self, models: ModelRegistry, model_path: str) -> Stage:
        """Return the stage that runs the saved model."""

    def prepare_validation_document(self, document: Document) -> None:
        """Set the fields that the validation stage reads."""

    def compute_document_metrics(self, document: Document) -> list[float]:
        """Score a document that the validation stage has processed. `ROUGE_NAMES` come first."""
        return list(compute_rouge(document.summary or "", document.reference or ""))

    def evaluate_model(self, directory: Path, dataset: ExampleDataset) -> list[list[float]]:
        models = ModelRegistry(self.precision)
        pipeline = Pipeline(
            kind="generate",
            recipe_version=RECIPE_VERSIONS["training"],
            stages=[self.build_validation_stage(models, str(directory))],
            models=models,
            options={},
            sequences_per_document=_VALIDATION_SEQUENCES_PER_DOCUMENT,
        )
        documents = dataset.get_documents()
        for document in documents:
            self.prepare_validation_document(document)
        run_stages(pipeline.stages, documents, pipeline.get_batch_size(dataset.device.type))
        return [self.compute_document_metrics(document) for document in documents]

    def aggregate_metrics(self, example_metrics: np.ndarray) -> dict[str, float]:
        means = example_metrics.mean(axis=0).tolist()
        scores = dict(zip(ROUGE_NAMES, means, strict=False))
        return {"rouge": (scores["rouge1"] + scores["rouge2"]) / 2, **scores}
