import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pga.metrics.rouge import compute_candidate_rouge, compute_rouge

words = st.sampled_from(["the", "The", "cat", "cats", "ran", "ran.", "U.S.", "--", "\n", "<n>"])
texts = st.lists(words, max_size=25).map(" ".join)


@settings(max_examples=200)
@given(st.lists(texts, min_size=1, max_size=3), texts)
def test_compiled_candidate_rouge_equals_rouge_score(candidates, reference):
    for text, row in zip(candidates, compute_candidate_rouge(candidates, reference), strict=True):
        assert tuple(row) == pytest.approx(compute_rouge(text, reference))
