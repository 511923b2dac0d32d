import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pga.engine.attention.mask import CrossAttentionMask
from pga.engine.engine import Engine
from pga.engine.request import BatchLimits, Request
from tests.engine.harness import (
    CPU,
    FAMILIES,
    VOCAB_SIZE,
    get_scores,
    run_beam_search,
    run_sampling,
    source_batches,
)
from tests.tiny import make_random_model

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def make_unbiased_mask(positions):
    return CrossAttentionMask(positions, torch.zeros(len(positions)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("num_heads", [2, 4], ids=["sparse kernel", "padded kernel"])
@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=25)
@given(
    sources=source_batches,
    seed=st.integers(0, 1000),
    num_beams=st.integers(1, 5),
    slot_count=st.integers(1, 3),
    lengths=st.lists(st.tuples(st.integers(0, 8), st.integers(3, 12)), min_size=5, max_size=5),
    length_penalty=st.sampled_from([0.0, 0.6, 1.0, 2.0]),
    no_repeat_ngram_size=st.integers(0, 3),
    forced_bos_token_id=st.sampled_from([None, 0]),
    forces_eos=st.booleans(),
    eos_bias=st.sampled_from([0.0, 2.0]),
)
def test_beam_search_matches_transformers_generate(
    family,
    num_heads,
    device,
    sources,
    seed,
    num_beams,
    slot_count,
    lengths,
    length_penalty,
    no_repeat_ngram_size,
    forced_bos_token_id,
    forces_eos,
    eos_bias,
):
    hf_model = make_random_model(
        family, VOCAB_SIZE, hidden_size=128, num_heads=num_heads, seed=seed
    )
    eos_token_id = hf_model.config.eos_token_id
    hf_model.final_logits_bias[0, eos_token_id] += eos_bias
    hf_model.generation_config.update(
        forced_bos_token_id=forced_bos_token_id,
        forced_eos_token_id=eos_token_id if forces_eos else None,
    )
    engine = Engine.from_hf_model(
        hf_model, "fp32", torch.device(device), max_rows=slot_count * num_beams
    )
    requests = [
        Request(encoder_output, min_length, min_length + extra_length)
        for encoder_output, (min_length, extra_length) in zip(
            engine.model.encode(sources), lengths, strict=False
        )
    ]

    outputs = run_beam_search(engine, requests, num_beams, length_penalty, no_repeat_ngram_size)

    options = {"length_penalty": length_penalty, "early_stopping": True} if num_beams > 1 else {}
    for source, request, hypotheses in zip(sources, requests, outputs, strict=True):
        expected = hf_model.generate(
            torch.tensor([source]),
            num_beams=num_beams,
            min_length=request.min_length,
            max_length=request.max_length,
            no_repeat_ngram_size=no_repeat_ngram_size,
            return_dict_in_generate=True,
            output_scores=True,
            **options,
        )
        assert hypotheses[0].tokens == expected.sequences[0].tolist()
        if num_beams > 1:
            expected_score = float(expected.sequences_scores[0])
            assert hypotheses[0].score == pytest.approx(expected_score, abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_cross_attention_mask_matches_transformers_attention_mask(family):
    hf_model = make_random_model(family, VOCAB_SIZE)
    source = list(range(3, 20))
    engine = Engine.from_hf_model(hf_model, "fp32", CPU)
    [encoder_output] = engine.model.encode([source])
    visible_positions = [torch.tensor([0, 1, 2, 16]), torch.tensor([0, 9, 10, 11, 12, 16])]
    requests = [
        Request(encoder_output, 8, 12, make_unbiased_mask(positions))
        for positions in visible_positions
    ]

    outputs = run_beam_search(engine, requests)

    assert outputs[0][0].tokens != outputs[1][0].tokens
    for positions, hypotheses in zip(visible_positions, outputs, strict=True):
        attention_mask = torch.zeros(1, len(source), dtype=torch.long).index_fill(1, positions, 1)
        expected = hf_model.generate(
            encoder_outputs=hf_model.get_encoder()(torch.tensor([source])),
            attention_mask=attention_mask,
            num_beams=3,
            min_length=8,
            max_length=12,
            no_repeat_ngram_size=3,
            early_stopping=True,
        )
        assert hypotheses[0].tokens == expected[0].tolist()


@pytest.mark.parametrize(
    ("num_heads", "num_beams"), [(1, 2), (4, 2), (1, 9)], ids=["sparse", "padded", "per group"]
)
def test_mask_bias_of_log_n_equals_repeating_a_position_n_times(num_heads, num_beams):
    hf_model = make_random_model("bart", VOCAB_SIZE, num_heads=num_heads)
    engine = Engine.from_hf_model(hf_model, "fp32", CPU, max_rows=num_beams)
    [encoder_output] = engine.model.encode([list(range(3, 9))])
    positions = torch.arange(6)
    repeat_counts = torch.tensor([1, 9, 1, 1, 4, 1])
    repeated_positions = positions.repeat_interleave(repeat_counts)
    masks = [
        None,
        CrossAttentionMask(positions, repeat_counts.log()),
        None,
        make_unbiased_mask(repeated_positions),
    ]

    outputs = engine.beam_search(
        [Request(encoder_output, 6, 6, mask) for mask in masks],
        BatchLimits(request_count=4, max_source_length=len(repeated_positions), max_length=6),
        num_beams=num_beams,
        length_penalty=0,
        no_repeat_ngram_size=0,
    )

    unmasked_before, biased, unmasked_after, repeated = (beams[0].score for beams in outputs)
    assert biased == pytest.approx(repeated, abs=1e-4)
    assert biased != pytest.approx(unmasked_before, abs=1e-3)
    assert unmasked_after == pytest.approx(unmasked_before, abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_score_matches_transformers(family):
    hf_model = make_random_model(family, VOCAB_SIZE)
    source = [5, 9, 7, 11]
    sequences = [[0, 4, 5, 6, 2], [0, 8, 2], [2, 9, 9, 9, 9, 9, 3]]
    engine = Engine.from_hf_model(hf_model, "fp32", CPU, max_rows=2)

    scores = engine.score(next(engine.model.encode([source])), sequences)

    for sequence, score in zip(sequences, scores, strict=True):
        output = hf_model(torch.tensor([source]), decoder_input_ids=torch.tensor([sequence[:-1]]))
        expected = output.logits[0].log_softmax(1)[range(len(sequence) - 1), sequence[1:]].sum()
        assert score == pytest.approx(expected.item(), abs=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["auto", "bf16", "fp16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_lower_precisions_score_close_to_fp32(family, precision, device):
    hf_model = make_random_model(family, 100)
    source = list(range(3, 40))
    max_length = 20
    engine = Engine.from_hf_model(hf_model, precision, torch.device(device))
    fp32_engine = Engine.from_hf_model(hf_model, "fp32", CPU)
    request = Request(next(engine.model.encode([source])), 12, max_length)

    [hypotheses] = run_beam_search(engine, [request], length_penalty=0)

    # A token at `max_length` is forced, and adds nothing to the score.
    sequences = [hypothesis.tokens[: max_length - 1] for hypothesis in hypotheses]
    expected = fp32_engine.score(next(fp32_engine.model.encode([source])), sequences)
    assert get_scores(hypotheses) == pytest.approx(expected, rel=0.08)


@pytest.mark.gpu
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("precision", "tolerance"), [("bf16", 0.3), ("fp16", 0.05)])
def test_gpu_16_bit_scores_match_cpu_fp32(family, precision, tolerance):
    hf_model = make_random_model(family, VOCAB_SIZE, num_heads=2)
    sources = [[5, 6, 7], list(range(3, 20))]
    sequences = [[2, 5, 6, 7, 2], [2, 9, 2]]

    def compute_scores(engine):
        return [
            score
            for encoder_output in engine.model.encode(sources)
            for score in engine.score(encoder_output, sequences)
        ]

    scores = compute_scores(Engine.from_hf_model(hf_model, precision, torch.device("cuda")))
    expected = compute_scores(Engine.from_hf_model(hf_model, "fp32", CPU))
    assert scores == pytest.approx(expected, abs=tolerance)


def test_engine_runs_with_only_torch_and_transformers():
    script = """
import sys
for name in ("numba", "triton", "pyarrow", "ray", "boto3", "datasets", "rouge_score", "nltk"):
    sys.modules[name] = None
import transformers
from pga.engine.engine import Engine
from pga.engine.request import BatchLimits, Request
config = transformers.BartConfig(
    vocab_size=20,
    d_model=64,
    encoder_layers=1,
    decoder_layers=1,
    encoder_attention_heads=1,
    decoder_attention_heads=1,
)
engine = Engine.from_hf_model(transformers.BartForConditionalGeneration(config).eval())
requests = [Request(encoder_output, 6, 6) for encoder_output in engine.model.encode([[4, 5]])]
[hypotheses] = engine.beam_search(
    requests, BatchLimits(1, 2, 6), num_beams=2, length_penalty=1, no_repeat_ngram_size=3
)
print(len(hypotheses[0].tokens))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "6", result.stderr


@pytest.mark.parametrize("num_heads", [1, 4], ids=["sparse kernel", "padded kernel"])
@pytest.mark.parametrize("run_search", [run_beam_search, run_sampling])
def test_overflow_fails_only_the_affected_request(run_search, num_heads):
    hf_model = make_random_model("bart", VOCAB_SIZE, num_heads=num_heads)
    engine = Engine.from_hf_model(hf_model, "fp32", CPU, max_rows=6)
    sources = [list(range(3, 20)), [5, 6, 7, 8, 9], [9, 8], [4]]
    nan_request, *valid_requests = (
        Request(encoder_output, 5, 9) for encoder_output in engine.model.encode(sources)
    )
    nan_output = nan_request.encoder_output
    nan_output.last_hidden_state = nan_output.last_hidden_state * torch.nan
    expected = [hypotheses[0].tokens for hypotheses in run_search(engine, valid_requests, 3)]

    nan_hypotheses, *valid_outputs = run_search(engine, [nan_request, *valid_requests], 3)

    assert nan_hypotheses == []
    assert [hypotheses[0].tokens for hypotheses in valid_outputs] == expected
