from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pga.core.document import Edu
from pga.text.edus import (
    INSIDE,
    MIN_EDU_TOKENS,
    NEW_SENTENCE,
    edus_to_labels,
    get_boundary_mask,
    get_token_boundaries,
    labels_to_edus,
    merge_short_edus,
    truncate_edus,
)


@given(text=st.text().filter(str.strip), max_tokens=st.integers(8, 30), data=st.data())
def test_edus_partition_truncated_text(tokenizer, text, max_tokens, data):
    tokens = tokenizer.encode(text, max_tokens)
    assert len(tokenizer.add_special_tokens(tokens.ids)) <= max_tokens
    assert tokens.is_complete == (tokens.end_offset == len(text))
    token_count = len(tokens.ids)
    if token_count == 0:
        return

    random_labels = data.draw(
        st.lists(st.integers(INSIDE, NEW_SENTENCE), min_size=token_count, max_size=token_count)
    )
    labels = np.where(get_boundary_mask(text, tokens), random_labels, INSIDE)
    edus = labels_to_edus(labels, tokens)
    assert edus_to_labels(edus, tokens)[1:].tolist() == labels[1:].tolist()

    merged_edus = merge_short_edus(edus, tokens)
    assert "".join(text[edu.start : edu.end] for edu in merged_edus) == text[: tokens.end_offset]
    edu_lengths = np.diff(get_token_boundaries(merged_edus, tokens))
    assert edu_lengths.sum() == token_count
    for (edu, next_edu), lengths in zip(pairwise(merged_edus), pairwise(edu_lengths), strict=True):
        assert edu.sentence != next_edu.sentence or min(lengths) >= MIN_EDU_TOKENS


def test_truncate_edus_keeps_whole_edus_or_prefix_of_first():
    edus = [Edu(0, 10, 0), Edu(10, 25, 0), Edu(25, 30, 1)]
    assert truncate_edus(edus, end_offset=29) == edus[:2]
    assert truncate_edus(edus, end_offset=4) == [Edu(0, 4, 0)]
