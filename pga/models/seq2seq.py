"""A sequence-to-sequence checkpoint, whose tokenizer and weights load on first use."""

import logging
import pickle
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.engine.engine import Engine
from pga.engine.models.loader import load_transformer
from pga.engine.models.registry import (
    describe_model_families,
    get_brio_base_model,
    get_model_families,
    get_model_family,
)
from pga.engine.models.transformer import Transformer
from pga.hub.artifact_cache import load_or_build_cached
from pga.hub.model_files import check_format_version, has_tokenizer, has_weights
from pga.hub.model_ref import ModelRef
from pga.hub.resolver import resolve_model
from pga.kernels.device import get_default_device, resolve_precision
from pga.models.model import Model
from pga.text.tokenizer import MARKERS, Tokenizer

logger = logging.getLogger(__name__)


class Seq2SeqModel(Model):
    """`ref` is a transformers checkpoint, or a file with a state dict of BRIO (Liu et al. 2022).

    `base_ref` supplies the config and the tokenizer. It differs from `ref` only for a state dict.
    """

    def __init__(self, ref: ModelRef, precision: str) -> None:
        super().__init__(ref, precision)
        self._is_state_dict = ref.get_local_path().is_file()
        self.base_ref = self._resolve_state_dict_base() if self._is_state_dict else ref
        self.config = self.base_ref.read_json("config.json")
        self._check_files()

        self.family = get_model_family(self.config["model_type"])
        # Older checkpoints have their generation parameters in config.json.
        self.generation_config = self.config | self.base_ref.read_json("generation_config.json")
        self.max_positions: int = self.config["max_position_embeddings"]
        # What `pga train` recorded for inference. It is empty for any other checkpoint.
        self.pga_config: JsonObject = self.config.get("pga", {})
        check_format_version(ref.name, self.pga_config)
        self.source_limit: int = self.pga_config.get("source_limit", self.max_positions)

    @property
    def is_uncased(self) -> bool:
        """Whether the input is lower-cased. Unless training recorded that, the name decides."""
        # For a state dict, the name of its directory counts too.
        component_count = 2 if self._is_state_dict else 1
        components = Path(self.ref.name).parts[-component_count:]
        is_named_uncased = any("uncased" in component.lower() for component in components)
        return self.pga_config.get("uncased", is_named_uncased)

    @cached_property
    def is_marked(self) -> bool:
        """Whether the checkpoint was trained to read plan markers."""
        # Reading the file avoids importing transformers, which takes seconds.
        added_tokens = self.base_ref.read_json("tokenizer.json").get("added_tokens")
        if added_tokens:
            return {token["content"] for token in added_tokens} >= set(MARKERS)
        return self.tokenizer.marker_ids is not None

    @cached_property
    def tokenizer(self) -> Tokenizer:
        def build_tokenizer() -> Tokenizer:
            return Tokenizer(self.load_hf_tokenizer(), lowercase=self.is_uncased)

        artifact_name = "uncased" if self.is_uncased else "tokenizer"
        return load_or_build_cached(self.base_ref, artifact_name, build_tokenizer)

    @cached_property
    def engine(self) -> Engine:
        device = get_default_device()
        precision = resolve_precision(self.precision, device)
        logger.info("Loading %s in %s on %s", self.ref.name, precision, device)

        def build_transformer() -> Transformer:
            return load_transformer(self.load_hf_model(), precision, device)

        # Only quantization is slow enough to justify a second copy of the weights on disk.
        if precision == "int8":
            return Engine(load_or_build_cached(self.ref, precision, build_transformer))
        return Engine(build_transformer())

    def reduce_memory_usage(self) -> bool:
        """Shrink the engine's batches. Return False if it is not loaded, or cannot shrink them."""
        is_engine_loaded = "engine" in self.__dict__  # where `cached_property` stores it
        return is_engine_loaded and self.engine.reduce_memory_usage()

    def load_hf_tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.base_ref.get_local_path())

    def load_hf_model(self) -> Any:
        """Return the transformers model, in fp32 on the CPU."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        directory = self.base_ref.get_local_path()
        if self._is_state_dict:
            hf_config = transformers.AutoConfig.from_pretrained(directory)
            hf_model = transformers.AutoModelForSeq2SeqLM.from_config(hf_config).float()
            load_result = hf_model.load_state_dict(self._load_state_dict(), strict=False)
            missing_keys = load_result.missing_keys
        else:
            hf_model, loading_info = transformers.AutoModelForSeq2SeqLM.from_pretrained(
                directory, dtype=torch.float32, output_loading_info=True
            )
            missing_keys = loading_info["missing_keys"]

        # transformers silently initializes missing weights at random.
        optional_suffixes = self.family.optional_weight_suffixes
        required_keys = [key for key in missing_keys if not key.endswith(optional_suffixes)]
        if required_keys:
            raise PgaError(
                f"{self.ref.name} is missing the tensor {min(required_keys)}. "
                "Use a complete summarization model.",
                ErrorCode.INVALID_MODEL,
            )
        return hf_model.eval()

    def _check_files(self) -> None:
        model_type = self.config.get("model_type")
        if model_type not in get_model_families():
            content = model_type or self.config.get("head") or "no model"
            raise PgaError(
                f"{self.ref.name} contains {content}. "
                f"Use a {describe_model_families()} checkpoint.",
                ErrorCode.INVALID_MODEL,
            )
        if not self._is_state_dict and not has_weights(self.ref.get_local_path()):
            raise PgaError(
                f"{self.ref.name} has no weights. Save the model in that directory.",
                ErrorCode.INVALID_MODEL,
            )
        if not has_tokenizer(self.base_ref.get_local_path()):
            raise PgaError(
                f"{self.base_ref.name} has no tokenizer. Save it in the model's directory.",
                ErrorCode.INVALID_MODEL,
            )

    def _load_state_dict(self) -> dict[str, Tensor]:
        """Return the tensors of a BRIO file, under their names in the transformers model."""
        state_dict: Any
        try:
            state_dict = torch.load(self.ref.get_local_path(), "cpu", weights_only=True, mmap=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError):
            state_dict = None
        if not isinstance(state_dict, dict) or "model.model.shared.weight" not in state_dict:
            raise PgaError(
                f"{self.ref.name} is not a BRIO state dict. Use the model's directory.",
                ErrorCode.INVALID_MODEL,
            )
        return {name.removeprefix("model."): tensor for name, tensor in state_dict.items()}

    def _resolve_state_dict_base(self) -> ModelRef:
        """Use the file's directory if it has a config and a tokenizer, else BRIO's base model."""
        state_dict = self._load_state_dict()
        directory = self.ref.get_local_path().parent
        if (directory / "config.json").exists() and has_tokenizer(directory):
            return resolve_model(str(directory))
        return resolve_model(get_brio_base_model(state_dict))
