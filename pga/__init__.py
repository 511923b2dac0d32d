"""Turn a corpus into ranked sets of diverse summaries."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pga.core.errors import ErrorCode, PgaError

if TYPE_CHECKING:
    from pga.api.dialog_summarizer import DialogSummarizer
    from pga.api.summarizer import Summarizer

__all__ = ["DialogSummarizer", "ErrorCode", "PgaError", "Summarizer"]

# These import torch, which takes seconds that `pga --help` should not pay.
_LAZY_EXPORTS = {
    "DialogSummarizer": "pga.api.dialog_summarizer",
    "Summarizer": "pga.api.summarizer",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_EXPORTS:
        return getattr(import_module(_LAZY_EXPORTS[name]), name)
    raise AttributeError(f"module 'pga' has no attribute {name!r}")
