import subprocess
import sys

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.precision import predict_teacher_forced
from benchmarks.speed import report
from benchmarks.speed.systems import PGA, TRANSFORMERS, ModelPaths, SystemConfig, load_system
from benchmarks.speed.workload import NUM_BEAMS, Workload, WorkloadResult, estimate_cost
from pga.engine.engine import Engine
from pga.engine.execution_mode import ExecutionMode
from tests.tiny import make_random_model


def test_pga_and_transformers_do_the_same_work(tmp_path):
    model = make_random_model("bart", 200)
    model.final_logits_bias[0, model.config.eos_token_id] += 4
    model.save_pretrained(tmp_path)
    paths = ModelPaths(transformers=str(tmp_path), ctranslate2="")
    systems = [load_system(SystemConfig(name, "fp32"), paths) for name in (PGA, TRANSFORMERS)]
    sources = [[0, *range(9, 9 + length), 2] for length in (3, 8, 20)]

    def get_output_lengths(min_length, max_length):
        workload = Workload("", sources, 1, min_length, max_length)
        return [system(workload, 2).output_lengths for system in systems]

    pga_lengths, transformers_lengths = get_output_lengths(4, 30)
    assert pga_lengths == transformers_lengths != [29] * 3
    assert get_output_lengths(13, 13) == [[12] * 3] * 2


def test_the_flop_estimate_agrees_with_torchs_counter():
    model = make_random_model("bart", 200)
    model.set_attn_implementation("eager")
    source = list(range(3, 43))
    step_count = 10
    with FlopCounterMode(display=False) as counter:
        model(torch.tensor([source]), decoder_input_ids=torch.full((1, NUM_BEAMS * step_count), 5))
    result = WorkloadResult([step_count], batch_size=1)
    flops, _ = estimate_cost(model.config, Workload("", [source], 1), result, "fp32")
    # As one sequence, the beams also attend to each other, so the counter is higher.
    assert 0.9 * counter.get_total_flops() < flops < counter.get_total_flops()


def test_speedup_uses_fastest_peer_run_and_ignores_shorter_output():
    measurements = [("pga", 6.0, 40), ("CTranslate2", 2.0, 80), ("CTranslate2", 1.0, 80)]
    rows = [
        {
            "system": system,
            "workload": "marked",
            "documents_per_second": rate,
            "tokens_per_summary": token_count,
        }
        for system, rate, token_count in measurements
    ]
    [target] = report.check_engine_targets(rows, gpu=False)
    assert (target["measured"], target["met"]) == (pytest.approx(1.5), False)


def test_the_engine_benchmark_needs_only_torch_and_transformers():
    blocked = ("boto3", "ctranslate2", "datasets", "nltk", "numba", "pyarrow", "ray", "rouge_score")
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked}))\n"
    script += "from benchmarks.speed.__main__ import main; main()"
    assert b"--workers" in subprocess.check_output([sys.executable, "-c", script, "--help"])


@pytest.mark.parametrize("execution_mode", [ExecutionMode.DYNAMIC, ExecutionMode.STATIC])
def test_teacher_forcing_through_the_decode_step_matches_transformers(execution_mode):
    model = make_random_model("bart", 24)
    engine = Engine.from_hf_model(
        model, "fp32", torch.device("cpu"), max_rows=2, execution_mode=execution_mode
    )
    sources = [[0, 4, 5, 2], [0, 9, 2], [0, 6, 7, 8, 2]]
    targets = [[0, 7, 9, 9, 4, 2], [0, 5, 2], [0, 11, 3, 8, 2]]
    all_predictions = predict_teacher_forced(engine, list(engine.model.encode(sources)), targets)
    for source, target, predictions in zip(sources, targets, all_predictions, strict=True):
        logits = model(torch.tensor([source]), labels=torch.tensor([target])).logits
        assert predictions[1:] == logits[0, 1:].argmax(1).tolist()
