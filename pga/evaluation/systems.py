"""The systems under evaluation: the rows of a run, or a file of predictions."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from pga.core.document import Candidate, Document, DocumentKey
from pga.core.errors import ErrorCode, PgaError
from pga.core.hashing import hash_values
from pga.core.json_types import JsonObject
from pga.readers.file_selection import FileSelection
from pga.readers.files import InputFile
from pga.readers.formats.text import iter_text_lines
from pga.readers.splits import is_same_split
from pga.runs.candidate_scores import get_scorer_name, has_stored_scores
from pga.runs.run import Run
from pga.runs.schema import table_to_documents
from pga.runs.shards import get_document_keys


def format_key(key: DocumentKey) -> str:
    return "/".join(part for part in key if part)


@dataclass
class System(ABC):
    name: str
    # In row order. None marks a row that has no reference.
    reference_digests: dict[DocumentKey, int | None]
    settings: JsonObject = field(default_factory=dict)
    failed_keys: list[DocumentKey] = field(default_factory=list)
    has_sources: bool = True  # whether its documents have their source text

    @property
    def has_dialogs(self) -> bool:
        return self.settings.get("kind") == "dialog"

    def read_stored_scorer(self) -> str | None:
        """Return the scorer of the stored faithfulness, or None unless every candidate has it."""
        return None

    @abstractmethod
    def iter_documents(self, keys: Collection[DocumentKey]) -> Iterator[Document]: ...


class RunSystem(System):
    def __init__(self, url: str, split: str | None = None) -> None:
        self.run = Run(url)
        settings = self.run.read_candidate_settings()

        def is_selected(row_split: str | None) -> bool:
            return not split or is_same_split(row_split, split)

        reference_digests = {
            (row["split"], row["id"]): _hash_reference(row["reference"])
            for table in self.run.iter_tables(["split", "id", "reference"])
            for row in table.to_pylist()
            if is_selected(row["split"])
        }
        if not reference_digests:
            scope = f" in the split {split!r}" if split else ""
            raise PgaError(f"{self.run.url} has no row{scope}.", ErrorCode.INVALID_INPUT)
        failures = self.run.read_failures()
        failed_keys = [failure.key for failure in failures if is_selected(failure.split)]
        super().__init__(self.run.url, reference_digests, settings, failed_keys)

    def read_stored_scorer(self) -> str | None:
        if all(map(has_stored_scores, self.run.iter_tables(["candidates"]))):
            return get_scorer_name(self.settings)
        return None

    def iter_documents(self, keys: Collection[DocumentKey]) -> Iterator[Document]:
        for table in self.run.iter_tables():
            is_requested = [key in keys for key in get_document_keys(table)]
            yield from table_to_documents(table.filter(is_requested))


class PredictionFile(System):
    """Aligned files, with one text per line. An empty prediction scores 0."""

    def __init__(
        self, predictions_path: str, references_path: str | None, sources_path: str | None = None
    ) -> None:
        paths = {"reference": references_path, "source": sources_path}
        predictions = _read_lines(predictions_path)
        lines_by_role = {role: _read_lines(path) for role, path in paths.items() if path}
        # Trailing blank lines are not rows, unless another file has text there.
        row_count = max(map(_count_to_last_text, [predictions, *lines_by_role.values()]))
        for role, lines in lines_by_role.items():
            if len(lines) != len(predictions) and min(len(predictions), len(lines)) < row_count:
                raise PgaError(
                    f"{predictions_path} has {len(predictions):,} lines, but {paths[role]} has "
                    f"{len(lines):,}. Give each one text per line, in the same order.",
                    ErrorCode.INVALID_INPUT,
                )
            if not any(lines):
                raise PgaError(
                    f"{paths[role]} holds no {role}. Check the path.", ErrorCode.INVALID_INPUT
                )
        references = lines_by_role.get("reference", [""] * row_count)
        sources = lines_by_role.get("source", [""] * row_count)
        if sources_path and "" in sources[:row_count]:
            raise PgaError(
                f"{sources_path} line {sources.index('') + 1} is empty. "
                "Give each prediction its source text.",
                ErrorCode.INVALID_INPUT,
            )
        self._documents = [
            Document(
                f"line {index + 1}",
                sources[index],
                reference=references[index] or None,
                candidates=[Candidate(predictions[index])],
            )
            for index in range(row_count)
        ]
        reference_digests = {
            document.key: _hash_reference(document.reference) for document in self._documents
        }
        super().__init__(predictions_path, reference_digests, has_sources=bool(sources_path))

    def iter_documents(self, keys: Collection[DocumentKey]) -> Iterator[Document]:
        return (document for document in self._documents if document.key in keys)


def get_shared_keys(systems: Sequence[System]) -> list[DocumentKey]:
    """Return the keys that every system has. Equal ids with different references are an error."""
    first, *others = systems
    keys = [
        key
        for key in first.reference_digests
        if all(key in system.reference_digests for system in others)
    ]
    if others and not keys:
        examples = [
            f"{system.name} has {format_key(next(iter(system.reference_digests)))!r}"
            for system in systems
        ]
        raise PgaError(
            f"No id is in every run ({'; '.join(examples)}). Give runs of one corpus.",
            ErrorCode.INVALID_INPUT,
        )
    if first.has_dialogs:
        # A run drops the labels of its models' training dialogs, so systems can differ in those.
        keys = [
            key
            for key in keys
            if len({system.reference_digests[key] is None for system in systems}) == 1
        ]
    for other in others:
        for key in keys:
            if first.reference_digests[key] != other.reference_digests[key]:
                raise PgaError(
                    f"The reference of {format_key(key)!r} differs between {first.name} and "
                    f"{other.name}, or one lacks it. Give runs of one corpus.",
                    ErrorCode.INVALID_INPUT,
                )
    return keys


def sample_keys(keys: Collection[DocumentKey], count: int) -> set[DocumentKey]:
    """Sample by hash, so that the result is repeatable and a smaller sample is a subset."""
    return set(heapq.nsmallest(count, keys, key=hash_values))


def _hash_reference(reference: str | None) -> int | None:
    """Differences in white space are ignored."""
    words = reference.split() if reference else []
    return hash_values(" ".join(words)) if words else None


def _count_to_last_text(lines: list[str]) -> int:
    return max((number for number, line in enumerate(lines, 1) if line), default=0)


def _read_lines(path: str) -> list[str]:
    selection = FileSelection.from_location(path)
    if not selection.file_name:
        raise PgaError(f"{path} is not a file. Check the path.", ErrorCode.NOT_FOUND)
    lines = []
    for number, line in enumerate(
        iter_text_lines(InputFile(selection.store, selection.file_name)), 1
    ):
        if line is None:
            raise PgaError(
                f"{path} line {number} is too long. Give one text per line.",
                ErrorCode.INPUT_TOO_LARGE,
            )
        lines.append(line)
    return lines
