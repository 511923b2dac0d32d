"""rouge-score as the reference implementation, and random texts to compare on."""

from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

_SCORER = RougeScorer(["rouge1", "rouge2"], use_stemmer=True)
_PLAIN_WORDS = ["the", "a", "cat", "Cats", "ran", "running", "runs"]
_EDGE_CASE_WORDS = ["U.S.", "it's", "3.5", "café", "İs", "--", "\n", "東京"]

TEXTS = st.lists(st.sampled_from(_PLAIN_WORDS + _EDGE_CASE_WORDS), max_size=12).map(" ".join)


def compute_expected_rouge_n(text, reference):
    scores = _SCORER.score(reference, text)
    return [scores["rouge1"].fmeasure, scores["rouge2"].fmeasure]
