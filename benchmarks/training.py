"""Times pga's training step against a plain transformers loop, on the abstractor's loss.

Both use the same examples, batch size, precision, dropout and clipping, each in its own process.
"""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import typer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmarks.speed.machine import get_peak_memory, get_synchronized_time, run_in_subprocess
from benchmarks.speed.report import format_table
from pga.config.training import MemoryConfig, TrainingOverrides
from pga.config.training_presets import build_training_config
from pga.core.json_types import JsonObject
from pga.kernels.device import get_default_device, supports_bf16
from pga.models.head import Example
from pga.pipeline.run_stages import run_stages
from pga.readers.corpus import Corpus
from pga.runs.run import Run
from pga.text.edus import insert_markers
from pga.training.dataset import CACHE_KIND, ExampleDataset
from pga.training.deepspeed_engine import TRAINING_ALLOCATOR_ENVIRONMENT, DeepSpeedEngine
from pga.training.example_pipeline import build_example_pipeline
from pga.training.schedule import Schedule
from pga.training.tasks.abstractor import (
    AbstractorTask,
    compute_unlikelihood_loss,
    draw_random_plan,
)
from pga.training.tasks.summarizer import compute_likelihood_loss

TARGET_SPEEDUP = 1.5

# Called with (step, global batch).
TrainStep = Callable[[int, ExampleDataset], object]


class TransformersTrainer:
    """Padded micro-batches, one forward pass per loss term, autocast, and fused AdamW."""

    def __init__(self, task: AbstractorTask, schedule: Schedule, device: torch.device) -> None:
        network = task.build_network()
        self._task = task
        self._schedule = schedule
        self._device = device
        self._tokenizer = network.tokenizer
        self._hf_model: Any = network.packed_model.hf_model.to(device).train()
        self._hf_model.config._attn_implementation = "sdpa"
        self._optimizer = torch.optim.AdamW(
            self._hf_model.parameters(), weight_decay=schedule.weight_decay, fused=True
        )

    def train_step(self, step: int, batch: ExampleDataset) -> None:
        schedule = self._schedule
        self._optimizer.param_groups[0]["lr"] = schedule.get_learning_rate(step)
        loss_denominator = self._task.get_loss_denominator(batch)
        for start in range(0, len(batch), schedule.micro_batch_size):
            examples = list(batch[start : start + schedule.micro_batch_size])
            (self._compute_loss(examples) / loss_denominator).backward()
        torch.nn.utils.clip_grad_norm_(self._hf_model.parameters(), schedule.max_grad_norm)
        self._optimizer.step()
        self._optimizer.zero_grad()

    def _compute_loss(self, examples: Sequence[Example]) -> Tensor:
        config = self._task.config
        assert config.unlikelihood_weight is not None
        oracles = [example["plan"].tolist() for example in examples]
        random_plans = [
            draw_random_plan(len(example["ranges"]) - 1, example["plan"].tolist())
            for example in examples
        ]
        plan_loss = compute_likelihood_loss(
            *self._compute_logits(examples, oracles), config.label_smoothing
        )
        unlikelihood_loss = compute_unlikelihood_loss(*self._compute_logits(examples, random_plans))
        plain_loss = compute_likelihood_loss(
            *self._compute_logits(examples, [[] for _ in examples]), config.label_smoothing
        )
        return (
            config.plan_weight * plan_loss
            + config.unlikelihood_weight * unlikelihood_loss
            + config.plain_weight * plain_loss
        )

    def _compute_logits(
        self, examples: Sequence[Example], plans: Sequence[list[int]]
    ) -> tuple[Tensor, Tensor]:
        """Return the logits and the labels of the target tokens that are not padding."""
        marker_ids = self._tokenizer.marker_ids or []
        sources = []
        for example, plan in zip(examples, plans, strict=True):
            token_ids = example["ids"].tolist()
            marked_ids = insert_markers(token_ids, example["ranges"].tolist(), plan, marker_ids)
            sources.append(torch.tensor(self._tokenizer.add_special_tokens(marked_ids)))

        pad_token_id = self._hf_model.config.pad_token_id
        input_ids = pad_sequence(sources, batch_first=True, padding_value=pad_token_id)
        input_ids = input_ids.to(self._device)
        targets = pad_sequence(
            [example["target"].long() for example in examples],
            batch_first=True,
            padding_value=pad_token_id,
        )
        with torch.autocast(self._device.type, torch.bfloat16, enabled=supports_bf16(self._device)):
            output = self._hf_model(
                input_ids,
                attention_mask=input_ids != pad_token_id,
                decoder_input_ids=targets[:, :-1],
                use_cache=False,
            )
        labels = targets[:, 1:]
        is_label = labels != pad_token_id
        return output.logits[is_label].float(), labels[is_label]


def _build_train_step(
    system: str, task: AbstractorTask, schedule: Schedule, device: torch.device
) -> TrainStep:
    if system == "transformers":
        return TransformersTrainer(task, schedule, device).train_step
    os.environ.update(LOCAL_RANK="0", RANK="0", WORLD_SIZE="1", GLOO_SOCKET_IFNAME="lo")
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    memory_config = MemoryConfig(use_bf16=supports_bf16(device))
    return DeepSpeedEngine(task, schedule, memory_config, seed=0, device=device).train_step


def _load_examples(
    location: str, step_count: int, overrides: TrainingOverrides, device: torch.device
) -> tuple[AbstractorTask, ExampleDataset]:
    config = build_training_config("abstractor", "cnndm", overrides)
    example_count = step_count * config.batch_size
    corpus = Corpus(
        location, limit=example_count, required_fields=("reference", "edus"), with_edus=True
    )
    with (
        corpus.materialize() as materialized_corpus,
        tempfile.TemporaryDirectory() as temp_directory,
    ):
        task = AbstractorTask(config, "auto", materialized_corpus)
        documents = materialized_corpus.read_documents(range(materialized_corpus.document_count))
        pipeline = build_example_pipeline(task, materialized_corpus, segmenter=None)
        run_stages(pipeline.stages, documents, batch_size=example_count)
        Run(temp_directory).write_shard(0, documents, CACHE_KIND, stage_seconds={})
        dataset = ExampleDataset.from_run(temp_directory, Path(temp_directory, "examples"), device)
    return task, dataset


def _measure_system(
    system: str, location: str, step_count: int, overrides: TrainingOverrides
) -> JsonObject:
    """Warm up with one step on the shortest example, then time the articles in input order."""
    device = get_default_device()
    task, dataset = _load_examples(location, step_count, overrides, device)
    schedule = Schedule.from_config(task.config, len(dataset))
    train_step = _build_train_step(system, task, schedule, device)
    shortest_index = int(dataset.get_byte_lengths().argmin())
    train_step(1, dataset[[shortest_index] * schedule.batch_size])

    start_time = get_synchronized_time()
    for step, indices in enumerate(np.arange(len(dataset)).reshape(step_count, -1), start=2):
        train_step(step, dataset[indices.tolist()])
    elapsed_seconds = get_synchronized_time() - start_time
    return {
        "system": system,
        "precision": "bf16" if supports_bf16(device) else "fp32",
        "slice_size": schedule.micro_batch_size,
        "source_tokens": float(np.mean([len(example["ids"]) for example in dataset])),
        "examples_per_second": len(dataset) / elapsed_seconds,
        **get_peak_memory(),
    }


def main(
    input: str,
    model: str = "facebook/bart-base",
    steps: int = 2,
    batch_size: int = 16,
    peer_slice_size: list[int] = [1, 2],  # noqa: B006
) -> None:
    """INPUT is a run of `pga prepare`. The plain loop is compared at its best micro-batch size."""
    os.environ.update(TRAINING_ALLOCATOR_ENVIRONMENT)
    overrides = TrainingOverrides(model=model, batch_size=batch_size)
    pga_result = run_in_subprocess(_measure_system, "pga", input, steps, overrides)
    baseline_results = [
        run_in_subprocess(
            _measure_system, "transformers", input, steps, replace(overrides, micro_batch_size=size)
        )
        for size in peer_slice_size
    ]
    best_baseline_rate = max(result["examples_per_second"] for result in baseline_results)
    speedup = pga_result["examples_per_second"] / best_baseline_rate
    results = [pga_result, *baseline_results]
    print(format_table(results))
    print(json.dumps({"systems": results, "ratio": speedup, "target": TARGET_SPEEDUP}))
    raise typer.Exit(1 if speedup < TARGET_SPEEDUP else 0)


if __name__ == "__main__":
    typer.run(main)
