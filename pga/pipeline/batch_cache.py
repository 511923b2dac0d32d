"""Intermediate results that the stages of one batch share."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from pga.core.document import Document

Value = TypeVar("Value")


class BatchCache:
    """Per-document values, such as encoder states, that last for one batch in one process.

    Documents are matched by identity, so a copy of a document starts with no entries.
    """

    def __init__(self) -> None:
        # Holding the document keeps its `id()` from being reused.
        self._entries: dict[int, tuple[Document, dict[Hashable, Any]]] = {}

    def get(self, document: Document, key: Hashable) -> Any:
        """Return the cached value, or None."""
        return self._get_values(document).get(key)

    def put(self, document: Document, key: Hashable, value: Any) -> None:
        self._get_values(document)[key] = value

    def get_or_compute(
        self, document: Document, key: Hashable, compute: Callable[[], Value]
    ) -> Value:
        values = self._get_values(document)
        if key not in values:
            values[key] = compute()
        return values[key]

    def evict(self, documents: Iterable[Document]) -> None:
        for document in documents:
            self._entries.pop(id(document), None)

    def _get_values(self, document: Document) -> dict[Hashable, Any]:
        _, values = self._entries.setdefault(id(document), (document, {}))
        return values
