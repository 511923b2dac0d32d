import pytest
from hypothesis import given
from hypothesis import strategies as st

from pga.text.overlap import compute_novel_trigram_rates, compute_rouge_n
from tests.text.rouge_reference import TEXTS, compute_expected_rouge_n

TEXT_LISTS = st.lists(TEXTS | st.text(), min_size=1, max_size=3)


@given(texts=TEXT_LISTS, references=TEXT_LISTS)
def test_rouge_n_matches_rouge_score(texts, references):
    for text, text_scores in zip(texts, compute_rouge_n(texts, references), strict=True):
        for reference, scores in zip(references, text_scores, strict=True):
            assert scores.tolist() == pytest.approx(compute_expected_rouge_n(text, reference))


def test_novel_trigrams_are_counted_within_sentences():
    known_texts = ["The dog bit the man.", "Cats ran away fast."]
    texts = ["The cat ran away. The dog bit.", "The dog bit the cats", "Two words", ""]
    assert compute_novel_trigram_rates(texts, known_texts) == pytest.approx([1 / 3, 1 / 3, 0, 0])
