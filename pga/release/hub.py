"""The hub format: Parquet files by split, and a data set card."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pga.core.json_types import JsonObject
from pga.core.parallel import map_in_processes
from pga.metrics.rouge import ROUGE_NAMES, compute_candidate_rouge, select_best_scores
from pga.release.card import write_card
from pga.release.faithfulness import FaithfulnessFilter
from pga.release.output import ReleaseOutput, SplitWriter
from pga.release.source import ReleaseSource, get_release_split
from pga.runs.candidate_scores import select_candidate_fields
from pga.runs.schema import build_passthrough_schema, get_origin

# The columns that replace licensed text, by the column that they replace.
DIGEST_COLUMNS = {"document": "document_sha256", "reference": "reference_sha256"}

# A word counts as verbatim if it is inside an n-gram of this size that the source also has.
_MIN_VERBATIM_WORDS = 5
_WORD_PATTERN = re.compile(r"\w+")
_SCORED_SELECTIONS = ("top-ranked", "mean candidate", "best candidate")


@dataclass
class _Statistics:
    """Sums over the rows of one split."""

    scored_count: int = 0
    score_sums: np.ndarray = field(
        default_factory=lambda: np.zeros((len(_SCORED_SELECTIONS), len(ROUGE_NAMES)))
    )
    word_count: int = 0
    verbatim_count: int = 0

    def add(self, other: "_Statistics") -> None:
        self.scored_count += other.scored_count
        self.score_sums += other.score_sums
        self.word_count += other.word_count
        self.verbatim_count += other.verbatim_count

    def get_mean_scores(self) -> JsonObject:
        means = (self.score_sums / self.scored_count).round(2).tolist()
        return {
            selection: dict(zip(ROUGE_NAMES, scores, strict=True))
            for selection, scores in zip(_SCORED_SELECTIONS, means, strict=True)
        }


class _SplitTable(NamedTuple):
    split: str
    table: pa.Table
    statistics: _Statistics


def write_hub_release(
    sources: Mapping[str, ReleaseSource],
    tables: Mapping[str, Iterable[pa.Table]],
    output: ReleaseOutput,
    with_text: bool,
) -> JsonObject:
    """Both mappings are keyed by configuration name. `tables` must hold the text."""
    configs = {}
    column_names: dict[str, None] = {}
    partition_table = partial(_partition_by_split, with_text=with_text)
    for name, source in sources.items():
        writer = SplitWriter(output, "data" if len(sources) == 1 else name)
        statistics_by_split = defaultdict[str, _Statistics](_Statistics)
        faithfulness_filter = FaithfulnessFilter(source)
        scored_tables = faithfulness_filter.iter_tables(tables[name])
        for split_tables in map_in_processes(partition_table, scored_tables):
            for split, table, statistics in split_tables:
                writer.write_table(split, table)
                statistics_by_split[split].add(statistics)
                column_names |= dict.fromkeys(table.column_names)
        configs[name] = {
            **writer.close(),
            "settings": source.settings,
            "failed": source.failed_count,
            "faithfulness": faithfulness_filter.to_json(),
            **_summarize_statistics(statistics_by_split),
        }

    dataset = next(iter(sources.values())).dataset  # All sources have the same one.
    record = {"dataset": dataset, "with_text": with_text, "configs": configs}
    write_card(output, "hub", record, column_names, min_verbatim_words=_MIN_VERBATIM_WORDS)
    return output.finish(record)


def hash_text(text: str | None) -> str:
    return hashlib.sha256((text or "").encode()).hexdigest()


def count_verbatim_words(texts: list[str], source: str) -> tuple[int, int]:
    """Return how many words of `texts` are verbatim from `source`, and how many there are."""
    source_ngrams = set(_iter_ngrams(_WORD_PATTERN.findall(source.lower())))
    verbatim_count = 0
    word_count = 0
    for text in texts:
        words = _WORD_PATTERN.findall(text.lower())
        verbatim_indices = set[int]()
        for start, ngram in enumerate(_iter_ngrams(words)):
            if ngram in source_ngrams:
                verbatim_indices.update(range(start, start + _MIN_VERBATIM_WORDS))
        verbatim_count += len(verbatim_indices)
        word_count += len(words)
    return verbatim_count, word_count


def _iter_ngrams(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[offset:] for offset in range(_MIN_VERBATIM_WORDS)), strict=False)


def _partition_by_split(table: pa.Table, with_text: bool) -> list[_SplitTable]:
    row_splits = np.array([get_release_split(split) for split in table["split"].to_pylist()])
    split_tables = []
    for split in dict.fromkeys(row_splits):
        rows = table.filter(row_splits == split)
        released_rows = rows if with_text else _remove_text(rows)
        split_tables.append(_SplitTable(str(split), released_rows, _compute_statistics(rows)))
    return split_tables


def _remove_text(table: pa.Table) -> pa.Table:
    """Replace the text by its digests. Passthrough columns could quote it, so they are dropped."""
    origin = get_origin(table.schema)
    for text_column, digest_column in DIGEST_COLUMNS.items():
        digests = [hash_text(text) for text in table[text_column].to_pylist()]
        table = table.append_column(digest_column, [digests])
    table = table.drop_columns([*DIGEST_COLUMNS, *origin.passthrough_columns])
    return table.replace_schema_metadata(build_passthrough_schema((), origin.dataset).metadata)


def _compute_statistics(table: pa.Table) -> _Statistics:
    statistics = _Statistics()
    rows = table.select(["document", "reference"]).to_pylist()
    for row, candidates in zip(rows, select_candidate_fields(table, ["text"]), strict=True):
        texts = [candidate["text"] for candidate in candidates]
        verbatim_count, word_count = count_verbatim_words(texts, row["document"])
        statistics.verbatim_count += verbatim_count
        statistics.word_count += word_count
        if row["reference"] and texts:
            scores = compute_candidate_rouge(texts, row["reference"])
            statistics.scored_count += 1
            statistics.score_sums += [scores[0], scores.mean(0), select_best_scores(scores)]
    return statistics


def _summarize_statistics(statistics_by_split: Mapping[str, _Statistics]) -> JsonObject:
    verbatim_count = sum(statistics.verbatim_count for statistics in statistics_by_split.values())
    word_count = sum(statistics.word_count for statistics in statistics_by_split.values())
    return {
        "verbatim_share": round(verbatim_count / max(word_count, 1), 4),
        "scores": {
            split: statistics.get_mean_scores()
            for split, statistics in statistics_by_split.items()
            if statistics.scored_count
        },
    }
