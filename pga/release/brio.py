"""The directory layout that BRIO's training code reads."""

import json
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pga.config.presets import get_rank_by
from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.core.parallel import map_in_processes
from pga.metrics.perl_rouge import tokenize_ptb
from pga.metrics.rouge import compute_candidate_rouge, compute_ranking_scores
from pga.release.exclusions import Excluded, describe_exclusions
from pga.release.faithfulness import FaithfulnessFilter
from pga.release.output import ReleaseOutput
from pga.release.source import ReleaseSource, get_release_split
from pga.runs.schema import table_to_documents
from pga.text.sentences import split_sentences

_WRITER_THREADS = 16
_MIN_CANDIDATES = 2
# BRIO decodes these splits from SPLIT.source, and scores them against SPLIT.target.
_EVALUATION_SPLITS = ("val", "test")


class _Example(NamedTuple):
    split: str
    json_content: bytes
    source_line: str
    target_line: str


def write_brio_release(
    source: ReleaseSource, output: ReleaseOutput, candidate_count: int | None
) -> JsonObject:
    """Write one JSON file per document, each with `candidate_count` candidates."""
    candidate_count = candidate_count or _get_default_candidate_count(source)
    build_examples = partial(
        _build_examples, candidate_count=candidate_count, rank_by=get_rank_by(source.dataset)
    )
    faithfulness_filter = FaithfulnessFilter(source)
    tables = source.iter_tables()
    if source.min_faithfulness is not None:  # This format stores no faithfulness score.
        tables = faithfulness_filter.iter_tables(tables)
    row_counts = Counter[str]()
    excluded_counts = Counter[str]()
    # Buffered, because a store cannot append to a file.
    line_files = defaultdict[str, bytearray](bytearray)
    with ThreadPoolExecutor(_WRITER_THREADS) as pool:
        for examples in map_in_processes(build_examples, tables):
            json_files = {}
            for example in examples:
                if isinstance(example, Excluded):
                    excluded_counts[example.reason] += 1
                    continue
                prefix = f"diverse/{example.split}"
                json_files[f"{prefix}/{row_counts[example.split]}.json"] = example.json_content
                row_counts[example.split] += 1
                if example.split in _EVALUATION_SPLITS:
                    line_files[f"{prefix}.source"] += f"{example.source_line}\n".encode()
                    line_files[f"{prefix}.target"] += f"{example.target_line}\n".encode()
            list(pool.map(output.write, json_files, json_files.values()))
    if not row_counts:
        reasons = describe_exclusions(excluded_counts, faithfulness_filter.counts)
        raise PgaError(f"No set can be released: {reasons}.", ErrorCode.INVALID_INPUT)

    for name, content in line_files.items():
        output.write(name, bytes(content))
    config = {
        "settings": source.settings,
        "rows": row_counts,
        "failed": source.failed_count,
        "left_out": excluded_counts,
    }
    if source.min_faithfulness is not None:
        config["faithfulness"] = faithfulness_filter.to_json()
    return output.finish(
        {
            "dataset": source.dataset,
            "with_text": True,
            "candidates": candidate_count,
            "configs": {"default": config},
        }
    )


def _get_default_candidate_count(source: ReleaseSource) -> int:
    """Return the run's `candidates` setting, or else the most frequent set size."""
    if source.min_faithfulness:
        return _get_filtered_candidate_count(source)
    if configured_count := source.settings.get("candidates"):
        return max(_MIN_CANDIDATES, configured_count)
    size_frequencies = Counter[int]()
    for table in source.iter_tables(["candidates"]):
        size_frequencies.update(map(len, table["candidates"].to_pylist()))
    modal_size = max(size_frequencies, key=lambda size: (size_frequencies[size], size))
    return max(_MIN_CANDIDATES, modal_size)


def _get_filtered_candidate_count(source: ReleaseSource) -> int:
    """Return the set size that releases the most candidates, since few filtered sets are whole."""
    size_frequencies = Counter[int]()
    for table in FaithfulnessFilter(source).iter_tables(source.iter_tables()):
        size_frequencies.update(pc.list_value_length(table["candidates"]).to_pylist())

    def count_released_candidates(set_size: int) -> int:
        return set_size * sum(count for size, count in size_frequencies.items() if size >= set_size)

    set_sizes = sorted(size for size in size_frequencies if size >= _MIN_CANDIDATES)
    return max(set_sizes, key=count_released_candidates, default=_MIN_CANDIDATES)


def _build_examples(
    table: pa.Table, candidate_count: int, rank_by: str
) -> list[_Example | Excluded]:
    documents = table_to_documents(table)
    return [_build_example(document, candidate_count, rank_by) for document in documents]


def _build_example(document: Document, candidate_count: int, rank_by: str) -> _Example | Excluded:
    if not document.reference:
        return Excluded("with no reference")
    texts = [candidate.text for candidate in document.candidates if candidate.text.strip()]
    texts = texts[:candidate_count]
    if len(texts) < candidate_count:
        return Excluded(f"with fewer than {candidate_count} candidates")

    rouge_scores = compute_candidate_rouge(texts, document.reference)
    ranking_scores = compute_ranking_scores(rouge_scores, rank_by).tolist()
    content: JsonObject = {"id": document.id}
    for suffix, split_text in (("", _split_tokenized_sentences), ("_untok", split_sentences)):
        content[f"article{suffix}"] = split_text(document.text)
        content[f"abstract{suffix}"] = split_text(document.reference)
        candidate_sentences = map(split_text, texts)
        content[f"candidates{suffix}"] = list(zip(candidate_sentences, ranking_scores, strict=True))

    split = get_release_split(document.split)
    return _Example(
        split="val" if split == "validation" else split,
        json_content=json.dumps(content).encode(),
        source_line=" ".join(document.text.split()),
        target_line=" ".join(document.reference.split()),
    )


def _split_tokenized_sentences(summary: str) -> list[str]:
    return tokenize_ptb(summary).splitlines()
