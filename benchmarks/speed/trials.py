"""Tunes a peer's batch size, and times a system. Each call runs in its own process."""

from dataclasses import replace
from statistics import fmean

import transformers

from benchmarks.speed.machine import get_peak_memory, get_synchronized_time, is_gpu
from benchmarks.speed.systems import ModelPaths, SystemConfig, load_system
from benchmarks.speed.workload import Workload, estimate_cost
from pga.core.json_types import JsonObject


def tune_batch_size(
    config: SystemConfig, workload: Workload, max_batch_size: int, paths: ModelPaths
) -> dict[SystemConfig, float]:
    """Double the batch size while that is faster, and return each size's seconds per summary."""
    system = load_system(config, paths)
    median_source = sorted(workload.sources, key=len)[len(workload.sources) // 2]
    seconds_by_config: dict[SystemConfig, float] = {}
    batch_size = 1
    while batch_size <= max_batch_size:
        source_count = batch_size * config.replicas
        start_time = get_synchronized_time()
        try:
            system(replace(workload, sources=[median_source] * source_count), batch_size)
        except RuntimeError as error:
            # CTranslate2 has no exception type for this.
            if "out of memory" not in str(error) or not seconds_by_config:
                raise
            break
        seconds = (get_synchronized_time() - start_time) / source_count
        seconds_by_config[replace(config, batch_size=batch_size)] = seconds
        if seconds > min(seconds_by_config.values()):
            break
        batch_size *= 2
    return seconds_by_config


def time_system(
    config: SystemConfig, workload: Workload, batch_stride: int, paths: ModelPaths
) -> JsonObject:
    """Time about one batch in `batch_stride`. Sources are sorted by length to minimize padding."""
    sources = sorted(workload.sources, key=len)
    if batch_stride > 1:
        sources = _sample_batches(sources, config.batch_size, batch_stride)
    workload = replace(workload, sources=sources)
    system = load_system(config, paths)
    if is_gpu():  # GPU libraries plan or compile for each new shape.
        system(replace(workload, sources=sources[: config.batch_size]), config.batch_size)

    start_time = get_synchronized_time()
    result = system(workload, config.batch_size)
    seconds = get_synchronized_time() - start_time

    document_count = len(sources) / workload.sources_per_document
    model_config = transformers.AutoConfig.from_pretrained(paths.transformers)
    flops, bytes_read = estimate_cost(model_config, workload, result, config.precision)
    return {
        "workload": workload.name,
        "system": config.system,
        "precision": config.precision,
        "replicas": config.replicas,
        "batch_size": result.batch_size,
        "documents_per_second": document_count / seconds,
        "summaries": len(result.output_lengths),
        "source_tokens": fmean(map(len, sources)),
        "tokens_per_summary": fmean(result.output_lengths),
        **get_peak_memory(),
        "stage_seconds_per_document": divide_values(result.stage_seconds, document_count),
        "flops_per_second": flops / seconds,
        "bytes_per_second": bytes_read / seconds,
    }


def divide_values(values: dict[str, float], divisor: float) -> dict[str, float]:
    return {key: value / divisor for key, value in values.items()}


def _sample_batches(sources: list[list[int]], batch_size: int, stride: int) -> list[list[int]]:
    """Return whole batches, spread evenly from the shortest sources to the longest."""
    batch_count = max(1, len(sources) // batch_size // stride)
    sampled_sources = []
    for index in range(batch_count):
        start = int((index + 0.5) * len(sources) / batch_count - batch_size / 2)
        sampled_sources += sources[start : start + batch_size]
    return sampled_sources
