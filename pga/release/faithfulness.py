"""Scores the candidates of a release, and excludes those below `min_faithfulness`."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.core.parallel import map_in_processes
from pga.release.exclusions import ExclusionCounts
from pga.release.source import ReleaseSource
from pga.runs.candidate_scores import add_missing_scores, get_scorer_name


class FaithfulnessFilter:
    """Applies the `min_faithfulness` in a source's settings, if there is one, in a single pass."""

    def __init__(self, source: ReleaseSource) -> None:
        self._source = source
        self.counts = source.exclusion_counts

    def iter_tables(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Yield the non-empty tables with every candidate scored. `tables` must hold the text."""
        filter_table = partial(_filter_table, min_faithfulness=self._source.min_faithfulness)
        for table, counts in map_in_processes(filter_table, tables):
            self.counts = self.counts.add(counts)
            if len(table):
                yield table

    def to_json(self) -> JsonObject:
        """Return the `faithfulness` object of a configuration, once `iter_tables` is exhausted."""
        return {
            "scorer": get_scorer_name(self._source.settings),
            "excluded_candidates": self.counts.candidate_count,
            "excluded_documents": self.counts.document_count,
        }


def check_any_candidate_passes(source: ReleaseSource) -> None:
    """Raise `PgaError` if `source.min_faithfulness` excludes every candidate."""
    if source.min_faithfulness is None:
        return
    max_score = 0.0
    for table in map_in_processes(add_missing_scores, source.iter_tables()):
        max_score = _get_scores(table).max(initial=max_score)
        if max_score >= source.min_faithfulness:
            return
    raise PgaError(
        f"`min_faithfulness={source.min_faithfulness}` excludes every candidate of the method "
        f"{source.settings['method']}: the highest score is {max_score:.4g}. Lower it.",
        ErrorCode.INVALID_SETTING,
    )


def _get_scores(table: pa.Table) -> np.ndarray:
    return pc.struct_field(pc.list_flatten(table["candidates"]), "faithfulness").to_numpy()


def _filter_table(
    table: pa.Table, min_faithfulness: float | None
) -> tuple[pa.Table, ExclusionCounts]:
    table = add_missing_scores(table)
    if min_faithfulness is None:
        return table, ExclusionCounts()

    candidate_sets = table["candidates"].combine_chunks()
    is_passing = _get_scores(table) >= min_faithfulness
    row_indices = pc.list_parent_indices(candidate_sets).to_numpy()[is_passing]
    set_sizes = np.bincount(row_indices, minlength=len(table))
    filtered = table.filter(set_sizes > 0)
    offsets = np.concatenate([[0], set_sizes[set_sizes > 0].cumsum()])
    candidates = candidate_sets.flatten().filter(is_passing)
    columns = {
        "candidates": pa.ListArray.from_arrays(offsets, candidates, candidate_sets.type),
        "summary": candidates.field("text").take(offsets[:-1]),
    }
    for name, column in columns.items():
        filtered = filtered.set_column(filtered.column_names.index(name), name, column)
    return filtered, ExclusionCounts(len(is_passing) - len(candidates), len(table) - len(filtered))
