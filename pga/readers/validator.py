"""The split filter, the duplicate id check and the counts, for articles and for dialogs."""

from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.readers.splits import is_same_split
from pga.storage.disk_map import DiskMap


class RecordValidator:
    """Holds the state of one pass over a corpus. `split` is None to select every split."""

    def __init__(self, split: str | None, location_by_key: DiskMap) -> None:
        self._split = split
        self._location_by_key = location_by_key
        self._observed_splits: set[str | None] = set()
        self.document_count = 0
        self.valid_count = 0
        self.first_failed_document: Document | None = None

    def is_selected(self, document: Document, *, allow_missing_split: bool) -> bool:
        self._observed_splits.add(document.split)
        if not self._split or (document.split is None and allow_missing_split):
            return True
        return is_same_split(document.split, self._split)

    def check_unique_id(self, document: Document, location: str) -> None:
        previous_location = self._location_by_key.put_if_absent(repr(document.key), location)
        if not previous_location:
            return
        if previous_location == location:
            occurrences = f"twice in {location}"
        else:
            occurrences = f"on both {previous_location} and {location}"
        raise PgaError(
            f"The id {document.id!r} is {occurrences}. "
            "Make the ids unique, or name another column with `id_column`.",
            ErrorCode.INVALID_INPUT,
        )

    def count_document(self, document: Document) -> None:
        self.document_count += 1
        if not document.error:
            self.valid_count += 1
        elif self.first_failed_document is None:
            self.first_failed_document = document

    def check_split_exists(self, location: str, split_setting: str) -> None:
        """Call after the pass. Raise if the input has documents, but none in the split."""
        if not self._split or self.valid_count or not self._observed_splits:
            return
        if any(is_same_split(split, self._split) for split in self._observed_splits):
            return
        available_splits = ", ".join(sorted(filter(None, self._observed_splits))) or "none"
        raise PgaError(
            f"{location} has no split {self._split!r} (it has: {available_splits}). "
            f"Change `{split_setting}`.",
            ErrorCode.INVALID_SETTING,
        )
