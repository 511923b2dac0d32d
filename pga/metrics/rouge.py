"""ROUGE F1 as rouge-score computes it, with stemming and one sentence per line."""

from collections.abc import Sequence
from importlib.metadata import version
from types import SimpleNamespace

import numpy as np
from rouge_score.rouge_scorer import RougeScorer

from pga.metrics.base import ReferenceMetric
from pga.text.overlap import compute_rouge_n, get_stems
from pga.text.sentences import split_sentences
from pga.text.subsequences import compute_rouge_l

ROUGE_NAMES = ("rouge1", "rouge2", "rougeL", "rougeLsum")

_SCORER = RougeScorer(ROUGE_NAMES, tokenizer=SimpleNamespace(tokenize=get_stems))


def _to_sentence_lines(text: str) -> str:
    return "\n".join(split_sentences(text))


def compute_rouge(summary: str, reference: str) -> tuple[float, ...]:
    """Return the scores of `ROUGE_NAMES`, from 0 to 100."""
    scores = _SCORER.score(_to_sentence_lines(reference), _to_sentence_lines(summary))
    return tuple(100.0 * scores[name].fmeasure for name in ROUGE_NAMES)


def compute_candidate_rouge(texts: Sequence[str], reference: str) -> np.ndarray:
    """Return [texts, 4]: `compute_rouge` of each text, by compiled code that suits whole sets."""
    lines = [_to_sentence_lines(text) for text in texts]
    rouge_n = compute_rouge_n(lines, [_to_sentence_lines(reference)])[:, 0]
    return 100 * np.hstack([rouge_n, compute_rouge_l(texts, reference)])


def select_best_scores(candidate_scores: np.ndarray) -> np.ndarray:
    """Return the row with the highest sum of ROUGE-1 and ROUGE-2."""
    return candidate_scores[candidate_scores[:, :2].sum(1).argmax()]


def compute_ranking_scores(candidate_scores: np.ndarray, rank_by: str) -> np.ndarray:
    """Reduce each row of `compute_candidate_rouge` to one score from 0 to 1, as BRIO does.

    "harmonic" is the harmonic mean of ROUGE-1 and ROUGE-2. "mean" also averages in ROUGE-Lsum.
    """
    rouge1, rouge2, _, rouge_lsum = candidate_scores.T
    if rank_by == "harmonic":
        return 2 * rouge1 * rouge2 / (rouge1 + rouge2).clip(min=1e-9) / 100
    return (rouge1 + rouge2 + rouge_lsum) / 300


class Rouge(ReferenceMetric):
    def __init__(self, perspective: str | None = None) -> None:
        self.perspective = perspective

    @property
    def signatures(self) -> dict[str, str]:
        signature = f"rouge-score:{version('rouge-score')}|f1|stem:porter|case:lower"
        prefix = f"{self.perspective}_" if self.perspective else ""
        signatures = {f"{prefix}{name}": signature for name in ROUGE_NAMES}
        signatures[f"{prefix}rougeLsum"] += "|sentences:pga"
        return signatures

    def compare(self, summaries: list[str], references: list[str]) -> list[tuple[float, ...]]:
        return list(map(compute_rouge, summaries, references))
