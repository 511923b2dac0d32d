from collections import Counter
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pga.engine.engine import Engine
from pga.engine.request import Request
from tests.engine.harness import CPU, FAMILIES, VOCAB_SIZE, get_limits, get_tokens, source_batches
from tests.tiny import make_random_model

MAX_LENGTH = 8


def run_reference_search(hf_model, source, num_beam_groups, diversity_penalty, min_length):
    """In each step, the unfinished groups select their best penalized token in order."""
    eos_token_id = hf_model.config.eos_token_id
    start_token_id = hf_model.generation_config.decoder_start_token_id
    sequences = [[start_token_id] for _ in range(num_beam_groups)]
    for length in range(1, MAX_LENGTH):
        selection_counts = Counter()
        for sequence in sequences:
            if length > 1 and sequence[-1] == eos_token_id:
                continue
            output = hf_model(torch.tensor([source]), decoder_input_ids=torch.tensor([sequence]))
            scores = {
                token: log_prob - diversity_penalty * selection_counts[token]
                for token, log_prob in enumerate(output.logits[0, -1].log_softmax(0).tolist())
            }
            banned_tokens = {
                second for first, second in pairwise(sequence) if first == sequence[-1]
            }
            if length < min_length:
                banned_tokens.add(eos_token_id)
            is_last_step = length == MAX_LENGTH - 1
            allowed_tokens = [eos_token_id] if is_last_step else scores.keys() - banned_tokens
            sequence.append(max(allowed_tokens, key=scores.get))
            selection_counts[sequence[-1]] += 1
    return sequences


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=12)
@given(
    sources=source_batches,
    seed=st.integers(0, 1000),
    num_beam_groups=st.integers(1, 9),
    diversity_penalty=st.sampled_from([0.3, 1.0, 50.0]),
    min_length=st.integers(0, 5),
)
def test_diverse_beam_search_matches_reference_implementation(
    family, sources, seed, num_beam_groups, diversity_penalty, min_length
):
    sources = sources[:3]
    hf_model = make_random_model(family, VOCAB_SIZE, seed=seed).requires_grad_(False)
    hf_model.final_logits_bias[0, hf_model.config.eos_token_id] += 1.5
    engine = Engine.from_hf_model(hf_model, "fp32", CPU, max_rows=2 * num_beam_groups)
    requests = [
        Request(encoder_output, min_length, MAX_LENGTH)
        for encoder_output in engine.model.encode(sources)
    ]

    outputs = engine.diverse_beam_search(
        requests,
        get_limits(requests),
        num_beam_groups=num_beam_groups,
        diversity_penalty=diversity_penalty,
        no_repeat_ngram_size=2,
    )

    for source, hypotheses in zip(sources, outputs, strict=True):
        expected = run_reference_search(
            hf_model, source, num_beam_groups, diversity_penalty, min_length
        )
        assert get_tokens(hypotheses) == expected
