"""Measures the Ray executor's throughput and the driver's memory, with a stage that takes no time.

The input's articles are repeated under new ids. Each gets 16 candidates of a realistic length.
"""

import json
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import typer

from benchmarks.speed.machine import get_peak_memory, run_in_subprocess
from benchmarks.trivial import TrivialStage
from pga.config.settings import RunOptions
from pga.core.json_types import JsonObject
from pga.execution.job import Job
from pga.execution.run_job import run_job
from pga.models.registry import ModelRegistry
from pga.pipeline.pipeline import Pipeline
from pga.readers.corpus import Corpus
from pga.readers.materialized_corpus import MaterializedCorpus

MIN_DOCUMENTS_PER_SECOND = 500
MAX_MEMORY_GROWTH = 1.1
_SCALE_FACTOR = 10
_MAX_DISTINCT_ARTICLES = 1000


def _measure_job(input: str, document_count: int) -> JsonObject:
    """The time includes starting Ray and writing the manifest."""
    articles = cycle(Corpus(input, limit=_MAX_DISTINCT_ARTICLES).iter_documents())
    documents = (
        replace(article, id=str(index))
        for index, article in enumerate(islice(articles, document_count))
    )
    pipeline = Pipeline(
        kind="generate",
        recipe_version=1,
        stages=[TrivialStage()],
        models=ModelRegistry("fp32"),
        options={},
    )
    with tempfile.TemporaryDirectory() as directory:
        corpus = MaterializedCorpus.from_documents("", documents, Path(directory, "input.arrow"))
        job = Job(corpus, pipeline, f"{directory}/run")
        start_time = time.perf_counter()
        row_count = run_job(job, RunOptions(max_gpus=0))["rows"]
        documents_per_second = row_count / (time.perf_counter() - start_time)
    return {"documents": row_count, "documents_a_second": documents_per_second, **get_peak_memory()}


def main(input: str, documents: int = 100_000) -> None:
    """Run a job of `documents` documents, and then one of ten times as many."""
    small_job = run_in_subprocess(_measure_job, input, documents)
    large_job = run_in_subprocess(_measure_job, input, _SCALE_FACTOR * documents)
    min_throughput = min(small_job["documents_a_second"], large_job["documents_a_second"])
    meets_targets = (
        min_throughput >= MIN_DOCUMENTS_PER_SECOND
        and large_job["peak_gb"] <= MAX_MEMORY_GROWTH * small_job["peak_gb"]
    )
    print(json.dumps({"jobs": [small_job, large_job], "met": meets_targets}))
    raise typer.Exit(0 if meets_targets else 1)


if __name__ == "__main__":
    typer.run(main)
