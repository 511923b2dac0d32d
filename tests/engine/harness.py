"""The constants, markers and search runners that the engine's tests share."""

import pytest
import torch
from hypothesis import strategies as st

from pga.engine.request import BatchLimits
from pga.kernels.device import resolve_precision

CPU = torch.device("cpu")
# Triton either interprets or compiles, for the whole process.
TRITON_DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
VOCAB_SIZE = 24
FAMILIES = ["bart", "pegasus"]

requires_int8 = pytest.mark.skipif(resolve_precision("auto", CPU) != "int8", reason="no AVX2")
parametrize_triton_dtypes = pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [
        (torch.float32, 1e-4),
        (torch.float16, 5e-3),
        pytest.param(torch.bfloat16, 4e-2, marks=pytest.mark.gpu),
    ],
)
source_batches = st.lists(
    st.lists(st.integers(3, VOCAB_SIZE - 1), min_size=1, max_size=20), min_size=1, max_size=5
)


def get_limits(requests):
    return BatchLimits(
        request_count=len(requests),
        max_source_length=max(
            len(request.encoder_output.last_hidden_state) for request in requests
        ),
        max_length=max(request.max_length for request in requests),
    )


def run_beam_search(engine, requests, num_beams=3, length_penalty=1.0, no_repeat_ngram_size=3):
    return engine.beam_search(
        requests,
        get_limits(requests),
        num_beams=num_beams,
        length_penalty=length_penalty,
        no_repeat_ngram_size=no_repeat_ngram_size,
    )


def run_sampling(engine, requests, num_samples, **options):
    return engine.sample(
        requests, get_limits(requests), num_samples=num_samples, no_repeat_ngram_size=2, **options
    )


def get_tokens(hypotheses):
    return [hypothesis.tokens for hypothesis in hypotheses]


def get_scores(hypotheses):
    return [hypothesis.score for hypothesis in hypotheses]
