"""Masked abstraction's speed on a GPU whose machine has no model weights, and no Ray.

`record` runs the real model on any machine. `replay` runs every stage on random weights of the
same shape, with each search forced to its recorded length. It then replaces the stage's output by
the recorded one, so that the next stage has realistic input.
"""

import json
import os
import pickle
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from threading import Barrier
from typing import Any

import torch
import transformers
import typer

from benchmarks.speed import report
from benchmarks.speed.machine import get_peak_memory, get_synchronized_time, is_gpu
from benchmarks.speed.systems import PGA
from benchmarks.speed.trials import divide_values
from pga import Summarizer
from pga.core.document import Document
from pga.core.json_types import JsonObject
from pga.engine.request import Request
from pga.engine.search.base import Hypothesis, Search
from pga.hub.resolver import resolve_shipped_model
from pga.kernels.device import get_default_device
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.run_stages import run_stages
from pga.pipeline.stage import Stage
from pga.stages.masked_abstractor import MaskedAbstractor
from pga.stages.sampler import Sampler
from pga.stages.segmenter import Segmenter

app = typer.Typer(help=__doc__)

_HEAD_KINDS = ("segmenter", "planner")
_RECORDING_NAME = "documents.pickle"
# The random model favours these tokens, so that several are above the epsilon cutoff.
_FAVOURED_TOKEN_IDS = slice(4, 28)
_FAVOURED_LOGIT_BIAS = 12.0
_OUTPUT_FIELDS: dict[type, str] = {
    Segmenter: "edus",
    Sampler: "samples",
    MaskedAbstractor: "candidates",
}
_BARRIER_TIMEOUT_SECONDS = 600


@app.command()
def record(input: str, directory: Path, articles: int = 32) -> None:
    """Save the model's tokenizer and configuration, and its output for the first articles."""
    from benchmarks.speed.real_articles import read_articles

    documents = read_articles(input, articles)
    # The candidate filter and the re-ranker run no model, so they are replayed as they are.
    stages = [
        stage
        for stage in Summarizer(grounding="off").pipeline.stages
        if stage.get_resources().models
    ]
    [model] = stages[0].get_resources().models
    assert isinstance(model, Seq2SeqModel)
    lengths_by_search = defaultdict[str, list[int]](list)
    run_search = model.engine.run_search

    def record_lengths(search: Search, *arguments: Any) -> list[list[Hypothesis]]:
        results = run_search(search, *arguments)
        for hypotheses in results:
            max_length = max(len(hypothesis.tokens) for hypothesis in hypotheses)
            lengths_by_search[type(search).__name__].append(max_length)
        return results

    model.engine.run_search = record_lengths  # type: ignore[method-assign, assignment]
    run_stages(stages, documents, batch_size=8)
    weight_files = shutil.ignore_patterns("*.safetensors", "*.bin", "*.h5", "*.msgpack", "*.ot")
    shutil.copytree(model.ref.get_local_path(), directory / "model", ignore=weight_files)
    (directory / _RECORDING_NAME).write_bytes(pickle.dumps((documents, dict(lengths_by_search))))


def save_random_models(recording_directory: Path, temp_directory: Path) -> dict[str, str]:
    """Return the default recipe's model settings, with the shipped heads on a random backbone."""
    backbone_directory = shutil.copytree(
        recording_directory / "model", temp_directory / "abstractor"
    )
    torch.manual_seed(0)
    model_config = transformers.AutoConfig.from_pretrained(backbone_directory)
    hf_model = transformers.AutoModelForSeq2SeqLM.from_config(model_config)
    hf_model.final_logits_bias[0, _FAVOURED_TOKEN_IDS] = _FAVOURED_LOGIT_BIAS
    hf_model.save_pretrained(temp_directory / "weights")
    shutil.move(temp_directory / "weights" / "model.safetensors", backbone_directory)

    for kind in _HEAD_KINDS:
        shipped_directory = resolve_shipped_model(kind).get_local_path()
        config_path = shutil.copytree(shipped_directory, temp_directory / kind) / "config.json"
        head_config = json.loads(config_path.read_text()) | {"backbone": str(backbone_directory)}
        config_path.write_text(json.dumps(head_config))
    return {role: str(temp_directory / role) for role in ("abstractor", *_HEAD_KINDS)}


@dataclass
class _RecordedOutput(Stage):
    """Replaces one field of each document by its recorded value."""

    name = "RecordedOutput"

    field_name: str
    recorded_by_text: dict[str, Document]

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            recorded_value = getattr(self.recorded_by_text[document.text], self.field_name)
            setattr(document, self.field_name, list(recorded_value))


def build_replay_pipeline(directory: Path, models: dict[str, str]) -> tuple[Pipeline, list[str]]:
    """Return the pipeline driven by the recording, and the recorded texts."""
    # Random weights give arbitrary text, which `min_overlap` would reject.
    pipeline = Summarizer(**models, grounding="off", min_overlap=0).pipeline
    documents, lengths_by_search = pickle.loads((directory / _RECORDING_NAME).read_bytes())
    [model] = pipeline.stages[0].get_resources().models
    assert isinstance(model, Seq2SeqModel)
    engine = model.engine
    run_search = engine.run_search

    def force_lengths(
        search: Search, requests: Iterable[Request], *arguments: Any
    ) -> list[list[Hypothesis]]:
        lengths = cycle(lengths_by_search[type(search).__name__])
        forced_requests = (
            replace(request, min_length=length, max_length=length)
            for request, length in zip(requests, lengths, strict=False)
        )
        return run_search(search, forced_requests, *arguments)

    engine.run_search = force_lengths  # type: ignore[method-assign, assignment]
    recorded_by_text = {document.text: document for document in documents}
    stages: list[Stage] = []
    for stage in pipeline.stages:
        stages.append(stage)
        if field_name := _OUTPUT_FIELDS.get(type(stage)):
            stages.append(_RecordedOutput(field_name, recorded_by_text))
    return replace(pipeline, stages=stages), list(recorded_by_text)


def _time_process(
    directory: Path, models: dict[str, str], batch_count: int, start_barrier: Barrier
) -> JsonObject:
    """Run one batch to warm up, and then time `batch_count` more."""
    torch.set_num_threads(2)
    pipeline, texts = build_replay_pipeline(directory, models)
    batch_size = pipeline.get_batch_size(get_default_device().type)

    def run_documents(count: int) -> dict[str, float]:
        documents = [Document(str(index), texts[index % len(texts)]) for index in range(count)]
        stage_seconds = run_stages(pipeline.stages, documents, batch_size)
        assert not any(document.error for document in documents)
        del stage_seconds[_RecordedOutput.name]
        return divide_values(stage_seconds, count)

    run_documents(batch_size)
    start_barrier.wait()
    start_time = get_synchronized_time()
    stage_seconds_per_document = run_documents(batch_count * batch_size)
    seconds = get_synchronized_time() - start_time
    return {
        "documents_per_second": batch_count * batch_size / seconds,
        **get_peak_memory(),
        "stage_seconds_per_document": stage_seconds_per_document,
    }


@app.command()
def replay(directory: Path, processes: list[int] = [1], batches: int = 2) -> None:  # noqa: B006
    """Time each number of processes that share the GPU, as a job's actors do."""
    rows = []
    context = get_context("spawn")
    with tempfile.TemporaryDirectory() as temp_directory, context.Manager() as manager:
        models = save_random_models(directory, Path(temp_directory))
        for process_count in processes:
            os.environ["PGA_ACTORS_PER_GPU"] = str(process_count)
            barrier = manager.Barrier(process_count, timeout=_BARRIER_TIMEOUT_SECONDS)
            with ProcessPoolExecutor(process_count, context) as pool:
                futures = [
                    pool.submit(_time_process, directory, models, batches, barrier)
                    for _ in range(process_count)
                ]
                results = [future.result() for future in futures]
            slowest = min(results, key=lambda result: result["documents_per_second"])
            row = {
                "workload": report.DEFAULT_RECIPE,
                "system": PGA,
                "processes": process_count,
                **slowest,
                "documents_per_second": process_count * slowest["documents_per_second"],
            }
            rows.append(row)
            print(json.dumps(row), flush=True)
    targets = report.check_engine_targets(rows, is_gpu())
    print(*(report.format_table(table) for table in (rows, targets) if table), sep="\n")
    raise typer.Exit(0 if all(target["met"] for target in targets) else 1)


if __name__ == "__main__":
    app()
