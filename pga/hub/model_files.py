"""The files that make up a saved model."""

import hashlib
from pathlib import Path

from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject

# The format version of the models that `pga train` saves.
MODEL_FORMAT_VERSION = 1

# The order of these patterns is part of a local model's revision.
CONFIG_AND_TOKENIZER_PATTERNS = ("*.json", "*.txt", "*.model")
WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")

_TOKENIZER_FILE_NAMES = (
    "tokenizer.json",
    "vocab.json",
    "vocab.txt",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
)


def check_format_version(model_name: str, config: JsonObject) -> None:
    if config.get("format_version", 0) > MODEL_FORMAT_VERSION:
        raise PgaError(
            f"{model_name} was saved by a newer pga. Upgrade pga.",
            ErrorCode.UNSUPPORTED_FORMAT_VERSION,
        )


def has_weights(directory: Path) -> bool:
    return any(any(directory.glob(pattern)) for pattern in WEIGHT_PATTERNS)


def has_tokenizer(directory: Path) -> bool:
    return any((directory / name).exists() for name in _TOKENIZER_FILE_NAMES)


def list_model_files(path: Path) -> list[Path]:
    """Return the files of the model at `path`, which is a directory or a single file."""
    if path.is_file():
        return [path]
    patterns = (*CONFIG_AND_TOKENIZER_PATTERNS, *WEIGHT_PATTERNS)
    return [file_path for pattern in patterns for file_path in sorted(path.glob(pattern))]


def hash_model_files(path: Path) -> str:
    """Return a digest of the model's content, which does not depend on its location."""
    digest = hashlib.sha256()
    for file_path in list_model_files(path):
        with file_path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
