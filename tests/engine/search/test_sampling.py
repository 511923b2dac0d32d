from collections import Counter
from itertools import pairwise

import pytest
import torch
import transformers

from pga.engine.engine import Engine
from pga.engine.request import Request
from tests.engine.harness import CPU, VOCAB_SIZE, get_scores, get_tokens, run_sampling
from tests.tiny import make_random_model

EPSILON_CUTOFF = 0.05
TOP_P = 0.7


def apply_epsilon_cutoff(probs):
    return probs * (probs >= EPSILON_CUTOFF)


def apply_transformers_top_p(probs):
    scores = transformers.TopKLogitsWarper(50)(None, probs.log()[None])
    return transformers.TopPLogitsWarper(TOP_P)(None, scores)[0].exp()


@pytest.mark.parametrize(
    ("vocab_size", "options", "truncate_probs"),
    [
        (VOCAB_SIZE, {"epsilon_cutoff": EPSILON_CUTOFF}, apply_epsilon_cutoff),
        (200, {"top_p": TOP_P}, apply_transformers_top_p),
    ],
    ids=["epsilon", "nucleus"],
)
def test_samples_follow_the_truncated_distribution(vocab_size, options, truncate_probs):
    num_samples = 4000
    source = [5, 6, 7]
    hf_model = make_random_model("pegasus", vocab_size)
    engine = Engine.from_hf_model(hf_model, "fp32", CPU)
    [encoder_output] = engine.model.encode([source])

    [samples] = run_sampling(engine, [Request(encoder_output, 0, 3)], num_samples, **options)

    logits = hf_model(torch.tensor([source]), decoder_input_ids=torch.tensor([[0]])).logits
    probs = truncate_probs(logits[0, 0].softmax(0).detach())
    token_counts = Counter(sample.tokens[1] for sample in samples)
    assert set(token_counts) == set(probs.nonzero()[:, 0].tolist())
    assert len(token_counts) > 2
    for token, count in token_counts.items():
        assert count / num_samples == pytest.approx(float(probs[token] / probs.sum()), abs=0.03)


@pytest.mark.parametrize("num_samples", [3, 12])
def test_samples_obey_constraints_and_do_not_depend_on_the_batch(num_samples):
    hf_model = make_random_model("bart", VOCAB_SIZE, forced_eos_token_id=None)
    hf_model.final_logits_bias[0, hf_model.config.eos_token_id] += 2
    engine = Engine.from_hf_model(hf_model, "fp32", CPU, max_rows=2 * num_samples)
    sources = [[5, 6, 7], [8, 9], [10, 11, 12, 13], [5, 6, 7]]
    requests = [
        Request(encoder_output, 5, 14, seed=index)
        for index, encoder_output in enumerate(engine.model.encode(sources))
    ]

    outputs = run_sampling(engine, requests, num_samples)

    # These two requests differ only in their seeds.
    assert outputs[0] != outputs[3]
    for request, samples in zip(requests, outputs, strict=True):
        sequences = get_tokens(samples)
        [unbatched_samples] = run_sampling(engine, [request], num_samples)
        assert sequences == get_tokens(unbatched_samples)
        expected_scores = engine.score(request.encoder_output, sequences)
        assert get_scores(samples) == pytest.approx(expected_scores, abs=1e-3)
        for sequence in sequences:
            assert 5 < len(sequence) <= 14
            assert len(set(pairwise(sequence))) == len(sequence) - 1
