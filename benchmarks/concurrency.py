"""Measures how much of the allowed concurrency a job uses, on a chat server with a fixed delay.

The articles already have EDUs and plans, so that no local model limits the throughput.
"""

import json
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import typer

from benchmarks.endpoint import Reply, make_completion, run_chat_server
from pga.config.settings import GenerationSettings, RunOptions
from pga.core.document import Document, Edu, Plan
from pga.core.json_types import JsonObject
from pga.execution.job import Job
from pga.execution.run_job import run_job
from pga.readers.corpus import Corpus
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.recipes.generate import build_generate_pipeline

MIN_UTILIZATION = 0.9
_PLAN_COUNT = 16
_EDU_COUNT = 40
_MAX_CHARACTERS = 4000


def _make_planned_document(index: int, article: Document) -> Document:
    edu_length = min(len(article.text), _MAX_CHARACTERS) // _EDU_COUNT
    edus = [Edu(edu * edu_length, (edu + 1) * edu_length, edu) for edu in range(_EDU_COUNT)]
    plans = [Plan((first, first + 2, first + 5), None) for first in range(_PLAN_COUNT)]
    return replace(article, id=str(index), edus=edus, plans=plans)


def main(input: str, articles: int = 384, concurrency: int = 64, delay: float = 1.0) -> None:
    """Utilization is measured from the first request to the last response."""

    def handle_request(request: JsonObject) -> Reply:
        time.sleep(delay)
        return make_completion(f"A summary of some length, under the seed {request['seed']}.")

    source_articles = cycle(Corpus(input, limit=articles).iter_documents())
    documents = map(_make_planned_document, range(articles), source_articles)
    with run_chat_server(handle_request) as server, tempfile.TemporaryDirectory() as directory:
        settings = GenerationSettings(
            abstractor="llm:any",
            llm_url=server.url,
            llm_concurrency=concurrency,
            samples=0,
            min_overlap=0,
        )
        corpus = MaterializedCorpus.from_documents("", documents, Path(directory, "input.arrow"))
        job = Job(corpus, build_generate_pipeline(settings), f"{directory}/run")
        manifest = run_job(job, RunOptions(max_gpus=0))

    start_time = min(call.start_time for call in server.calls)
    end_time = max(call.end_time for call in server.calls)
    utilization = len(server.calls) * delay / (end_time - start_time) / concurrency
    max_concurrency = server.get_max_concurrency()
    result = {
        "rows": manifest["rows"],
        "requests": len(server.calls),
        "most_at_once": max_concurrency,
        "share": utilization,
        "target": MIN_UTILIZATION,
    }
    print(json.dumps(result))
    meets_targets = utilization >= MIN_UTILIZATION and max_concurrency <= concurrency
    raise typer.Exit(0 if meets_targets else 1)


if __name__ == "__main__":
    typer.run(main)
