"""What a pipeline needs from a model of any architecture."""

from abc import ABC, abstractmethod

from pga.hub.model_ref import ModelRef


class Model(ABC):
    """A checkpoint whose weights load on first use, so it is cheap to pickle before that."""

    def __init__(self, ref: ModelRef, precision: str) -> None:
        self.ref = ref
        self.base_ref = ref  # supplies the config and the tokenizer
        self.precision = precision

    @abstractmethod
    def reduce_memory_usage(self) -> bool:
        """Shrink the model's batches. Return False if it is not loaded, or cannot shrink them."""
