"""Measures each reader's throughput on one core, and its memory on a corpus ten times as large.

The input's articles are repeated with new ids. The measurement covers reading, validation and
materialization.
"""

import csv
import gzip
import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import typer

from benchmarks.nitf import make_nitf_article, write_month_archive
from pga.core.document import Document
from pga.readers.corpus import Corpus

TARGET_ARTICLES_PER_SECOND = 5000
TARGET_NITF_ARTICLES_PER_SECOND = 1000
# The maximum ratio of peak memory between the large corpus and the small one.
MAX_MEMORY_RATIO = 1.1

_COLUMN_NAMES = ("id", "article", "highlights")
_MIN_ARTICLE_WORDS = 200
_ARTICLES_PER_MONTH = 7500
_ARTICLES_PER_ROW_GROUP = 10_000
_FIRST_NYT_YEAR = 1987


class _Article(NamedTuple):
    id: str
    text: str
    reference: str


class _Measurement(NamedTuple):
    articles_per_second: int
    peak_mb: int


def _format_json(article: _Article) -> str:
    return json.dumps(dict(zip(_COLUMN_NAMES, article, strict=True)))


def _write_jsonl(directory: Path, articles: Iterator[_Article]) -> None:
    with (directory / "a.jsonl").open("w") as file:
        file.writelines(f"{_format_json(article)}\n" for article in articles)


def _write_gzipped_jsonl(directory: Path, articles: Iterator[_Article]) -> None:
    with gzip.open(directory / "a.jsonl.gz", "wt", compresslevel=1) as file:
        file.writelines(f"{_format_json(article)}\n" for article in articles)


def _write_json_array(directory: Path, articles: Iterator[_Article]) -> None:
    with (directory / "a.json").open("w") as file:
        file.write(f"[{_format_json(next(articles))}")
        file.writelines(f",{_format_json(article)}" for article in articles)
        file.write("]")


def _write_parquet(directory: Path, articles: Iterator[_Article]) -> None:
    schema = pa.schema(dict.fromkeys(_COLUMN_NAMES, pa.string()))
    with pq.ParquetWriter(directory / "a.parquet", schema, use_dictionary=False) as writer:
        while row_group := list(islice(articles, _ARTICLES_PER_ROW_GROUP)):
            columns = list(zip(*row_group, strict=True))
            writer.write_table(pa.table(columns, schema))


def _write_table(directory: Path, articles: Iterator[_Article], extension: str) -> None:
    with (directory / f"a.{extension}").open("w", newline="") as file:
        writer = csv.writer(file, delimiter="," if extension == "csv" else "\t")
        writer.writerow(_COLUMN_NAMES)
        writer.writerows(articles)


def _write_text_files(directory: Path, articles: Iterator[_Article], extension: str) -> None:
    for article in articles:
        content = article.text
        if extension == "story":
            content += f"\n\n@highlight\n\n{article.reference}"
        (directory / f"{article.id}.{extension}").write_text(content)


def _write_source_and_target(directory: Path, articles: Iterator[_Article]) -> None:
    with (directory / "a.source").open("w") as source, (directory / "a.target").open("w") as target:
        for article in articles:
            source.write(article.text.replace("\n", " ") + "\n")
            target.write(article.reference.replace("\n", " ") + "\n")


def _write_nitf(directory: Path, articles: Iterator[_Article]) -> None:
    """Every article passes the NYT filters, which is the reader's slowest case."""
    lead = "word " * 100
    months = iter(lambda: list(islice(articles, _ARTICLES_PER_MONTH)), [])
    for month_index, month_articles in enumerate(months):
        contents = (
            make_nitf_article(article.id, article.text, article.reference, lead)
            for article in month_articles
        )
        year_offset, month_offset = divmod(month_index, 12)
        write_month_archive(directory, _FIRST_NYT_YEAR + year_offset, month_offset + 1, contents)


_WRITERS: dict[str, Callable[[Path, Iterator[_Article]], None]] = {
    "jsonl": _write_jsonl,
    "jsonl.gz": _write_gzipped_jsonl,
    "json": _write_json_array,
    "parquet": _write_parquet,
    "csv": partial(_write_table, extension="csv"),
    "tsv": partial(_write_table, extension="tsv"),
    "txt": partial(_write_text_files, extension="txt"),
    "story": partial(_write_text_files, extension="story"),
    "source": _write_source_and_target,
    "nitf": _write_nitf,
}


def _measure_materialization(directory: str, format_name: str, article_count: int) -> _Measurement:
    """Runs in a new process, so that the peak memory is the reader's."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    start_time = time.perf_counter()
    with Corpus(
        directory, dataset="nyt" if format_name == "nitf" else None
    ).materialize() as corpus:
        seconds = time.perf_counter() - start_time
        assert (corpus.document_count, corpus.failed_count) == (article_count, 0)
    [peak_kib] = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return _Measurement(round(article_count / seconds), round(int(peak_kib) * 1024 / 1e6))


def _measure_format(
    format_name: str, documents: list[Document], article_count: int
) -> _Measurement:
    articles = (
        _Article(str(index), document.text, str(document.reference))
        for index, document in enumerate(islice(cycle(documents), article_count))
    )
    with tempfile.TemporaryDirectory() as directory:
        _WRITERS[format_name](Path(directory), articles)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(
                _measure_materialization, directory, format_name, article_count
            ).result()


def main(input: str, articles: int = 30_000, kind: list[str] | None = None) -> None:
    """INPUT has articles with references. Those under 200 words are skipped, as in NYT."""
    documents = [
        document
        for document in Corpus(input).iter_documents()
        if len(document.text.split()) >= _MIN_ARTICLE_WORDS and document.reference
    ]
    meets_all_targets = True
    for format_name in kind or _WRITERS:
        small = _measure_format(format_name, documents, articles)
        large = _measure_format(format_name, documents, 10 * articles)
        rates = [small.articles_per_second, large.articles_per_second]
        target_rate = TARGET_ARTICLES_PER_SECOND
        if format_name == "nitf":
            target_rate = TARGET_NITF_ARTICLES_PER_SECOND
        is_memory_bounded = large.peak_mb <= MAX_MEMORY_RATIO * small.peak_mb
        meets_targets = min(rates) >= target_rate and is_memory_bounded
        result = {
            "reader": format_name,
            "articles_per_second": rates,
            "peak_mb": [small.peak_mb, large.peak_mb],
            "meets_targets": meets_targets,
        }
        print(json.dumps(result), flush=True)
        meets_all_targets &= meets_targets
    if not meets_all_targets:
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
