"""pga's engine and its peers, behind one interface."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from benchmarks.speed.machine import get_synchronized_time, is_gpu
from benchmarks.speed.workload import (
    LENGTH_PENALTY,
    NO_REPEAT_NGRAM_SIZE,
    NUM_BEAMS,
    Workload,
    WorkloadResult,
)
from pga.engine.engine import Engine
from pga.engine.request import BatchLimits, Request
from pga.kernels.device import (
    cpu_supports,
    get_activation_dtype,
    get_default_device,
    resolve_precision,
)

PGA = "pga"
CTRANSLATE2 = "CTranslate2"
TRANSFORMERS = "transformers"

_CTRANSLATE2_COMPUTE_TYPES = {"int8": "int8", "fp16": "float16", "bf16": "bfloat16"}

# Called with a workload and a batch size. pga's engine chooses its own batch size.
System = Callable[[Workload, int], WorkloadResult]


@dataclass(frozen=True)
class SystemConfig:
    system: str
    precision: str
    replicas: int = 1  # copies that divide the threads, and process one batch each
    batch_size: int = 1


@dataclass(frozen=True)
class ModelPaths:
    transformers: str
    ctranslate2: str  # where `convert_for_ctranslate2` writes


def list_configs(system: str) -> list[SystemConfig]:
    """Return the precisions and thread layouts that could be the system's fastest here."""
    default_precision = resolve_precision("auto", get_default_device())
    if system == PGA:
        return [SystemConfig(PGA, default_precision)]
    if is_gpu():
        precisions = sorted({"fp16", default_precision})
        if system == CTRANSLATE2:
            precisions.append("int8")
    elif system == CTRANSLATE2:
        replica_counts = sorted({1, torch.get_num_threads()})
        return [SystemConfig(system, "int8", replicas) for replicas in replica_counts]
    else:
        precisions = ["fp32", "bf16"] if cpu_supports("avx512_bf16") else ["fp32"]
    return [SystemConfig(system, precision) for precision in precisions]


def load_system(config: SystemConfig, paths: ModelPaths) -> System:
    """Load a system and warm it up."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    loaders = {PGA: _load_pga, CTRANSLATE2: _load_ctranslate2, TRANSFORMERS: _load_transformers}
    system = loaders[config.system](config, paths)
    sources = [[0, *range(100, 130), 2]] * config.replicas
    system(Workload("warm-up", sources, 1, min_length=10, max_length=10), 1)
    return system


def convert_for_ctranslate2(paths: ModelPaths) -> None:
    from ctranslate2.converters import TransformersConverter

    quantization = None if is_gpu() else "int8"
    TransformersConverter(paths.transformers).convert(paths.ctranslate2, quantization=quantization)


def _load_hf_model(paths: ModelPaths) -> Any:
    loader = transformers.AutoModelForSeq2SeqLM
    return loader.from_pretrained(paths.transformers, dtype=torch.float32)


def _load_pga(config: SystemConfig, paths: ModelPaths) -> System:
    engine = Engine.from_hf_model(_load_hf_model(paths), config.precision)

    def run_workload(workload: Workload, _: int) -> WorkloadResult:
        encoder_seconds = 0.0

        def iter_requests() -> Iterator[Request]:
            nonlocal encoder_seconds
            resume_time = get_synchronized_time()
            for encoder_output in engine.model.encode(workload.sources):
                encoder_seconds += get_synchronized_time() - resume_time
                yield Request(encoder_output, workload.min_length, workload.max_length)
                resume_time = get_synchronized_time()

        start_time = get_synchronized_time()
        limits = BatchLimits(
            request_count=len(workload.sources),
            max_source_length=max(map(len, workload.sources)),
            max_length=workload.max_length,
        )
        hypotheses = engine.beam_search(
            iter_requests(),
            limits,
            num_beams=NUM_BEAMS,
            length_penalty=LENGTH_PENALTY,
            no_repeat_ngram_size=NO_REPEAT_NGRAM_SIZE,
        )
        decoder_seconds = get_synchronized_time() - start_time - encoder_seconds
        return WorkloadResult(
            output_lengths=[len(beams[0].tokens) - 1 for beams in hypotheses],
            batch_size=engine.get_search_shape(limits, NUM_BEAMS).slot_count,
            stage_seconds={"encoder": encoder_seconds, "decoder": decoder_seconds},
        )

    return run_workload


def _load_ctranslate2(config: SystemConfig, paths: ModelPaths) -> System:
    # By default, CTranslate2 returns its buffers to the operating system at every step.
    os.environ.setdefault("CT2_CPU_ALLOCATOR_CACHE_MB", "2048")
    import ctranslate2

    tokenizer = transformers.AutoTokenizer.from_pretrained(paths.transformers)
    translator = ctranslate2.Translator(
        paths.ctranslate2,
        get_default_device().type,
        compute_type=_CTRANSLATE2_COMPUTE_TYPES[config.precision],
        inter_threads=config.replicas,
        intra_threads=torch.get_num_threads() // config.replicas,
    )

    def run_workload(workload: Workload, batch_size: int) -> WorkloadResult:
        # CTranslate2's lengths exclude the start and end tokens.
        results = translator.translate_batch(
            [tokenizer.convert_ids_to_tokens(ids) for ids in workload.sources],
            target_prefix=[[tokenizer.bos_token]] * len(workload.sources),
            max_batch_size=batch_size,
            beam_size=NUM_BEAMS,
            length_penalty=LENGTH_PENALTY,
            no_repeat_ngram_size=NO_REPEAT_NGRAM_SIZE,
            min_decoding_length=min(workload.min_length - 1, workload.max_length - 2),
            max_decoding_length=workload.max_length - 2,
        )
        return WorkloadResult([len(result.hypotheses[0]) + 1 for result in results], batch_size)

    return run_workload


def _load_transformers(config: SystemConfig, paths: ModelPaths) -> System:
    model = _load_hf_model(paths).to(get_default_device(), get_activation_dtype(config.precision))
    pad_token_id = model.config.pad_token_id

    def run_workload(workload: Workload, batch_size: int) -> WorkloadResult:
        output_lengths = []
        for start in range(0, len(workload.sources), batch_size):
            sequences = list(map(torch.tensor, workload.sources[start : start + batch_size]))
            input_ids = torch.nn.utils.rnn.pad_sequence(
                sequences, batch_first=True, padding_value=pad_token_id
            ).to(model.device)
            output_ids = model.generate(
                input_ids,
                attention_mask=input_ids != pad_token_id,
                num_beams=NUM_BEAMS,
                early_stopping=True,
                min_length=workload.min_length,
                max_length=workload.max_length,
                length_penalty=LENGTH_PENALTY,
                no_repeat_ngram_size=NO_REPEAT_NGRAM_SIZE,
            )
            output_lengths += (output_ids[:, 1:] != pad_token_id).sum(1).tolist()
        return WorkloadResult(output_lengths, batch_size)

    return run_workload
