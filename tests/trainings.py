"""Trains tiny models in this process, without Ray."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from pga.config.training import MemoryConfig, TrainingOverrides
from pga.config.training_presets import build_training_config
from pga.pipeline.run_stages import run_stages
from pga.readers.corpus import Corpus
from pga.runs.run import Run
from pga.runs.training_output import TrainingOutput
from pga.training.dataset import CACHE_KIND, ExampleDataset
from pga.training.example_pipeline import build_example_pipeline
from pga.training.spec import TrainingSpec
from pga.training.tasks.registry import TASK_CLASSES
from pga.training.trainer import Trainer
from tests import tiny

CPU = torch.device("cpu")


def make_rows(count):
    """Return articles, references and candidates, all of varying lengths."""
    rows = []
    for seed in range(count):
        row = tiny.make_gold_row(seed, sentence_count=2 + seed % 4)
        edu_texts = [row["text"][start:end] for start, end in row["edus"]]
        reference = " ".join(edu_texts[1 : 2 + seed % 2])
        rows.append(row | {"reference": reference, "candidates": edu_texts})
    return rows


def make_spec(part, corpus, directory, preset=None, **overrides):
    """Cache the examples of `corpus`, which is a path or a list of rows with EDUs."""
    directory.mkdir(exist_ok=True)
    if not isinstance(corpus, Path):
        corpus = tiny.write_jsonl(directory / "corpus.jsonl", corpus)
    required_fields = ("reference", "candidates") if part == "reranker" else ("reference",)
    config = build_training_config(part, preset, TrainingOverrides(**overrides))
    with Corpus(
        str(corpus), required_fields=required_fields, with_edus=True
    ).materialize() as materialized:
        task = TASK_CLASSES[part](config, "fp32", materialized)
        documents = materialized.read_documents(range(materialized.document_count))
        pipeline = build_example_pipeline(task, materialized, segmenter=None)
        run_stages(pipeline.stages, documents, batch_size=8)
    cache_run = Run(directory / "cache")
    cache_run.write_shard(0, documents, CACHE_KIND, stage_seconds={})
    return TrainingSpec(
        task=task,
        cache_url=cache_run.url,
        example_count=sum(not document.error for document in documents),
        validation_cache_url=None,
        output=TrainingOutput(directory / "model"),
        memory_config=MemoryConfig(),
        seed=0,
    )


def load_dataset(spec):
    with tempfile.TemporaryDirectory() as temp_directory:
        return ExampleDataset.from_run(spec.cache_url, Path(temp_directory, "examples"), CPU)


@contextmanager
def join_process_group(store_path=None, rank=0, world_size=1):
    """DeepSpeed caches its process group, so all the tests of a process share one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCAL_RANK", str(rank))
        patch.setenv("RANK", str(rank))
        patch.setenv("WORLD_SIZE", str(world_size))
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        if not dist.is_initialized():
            store = dist.FileStore(str(store_path), world_size) if store_path else dist.HashStore()
            dist.init_process_group("gloo", store=store, rank=rank, world_size=world_size)
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(thread_count)


def ignore_step(step, status):
    pass


def train_to_completion(spec):
    with join_process_group():
        Trainer(spec, CPU).train(ignore_step)
    spec.output.mark_finished()
    return spec.output
