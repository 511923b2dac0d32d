"""The analyses of a candidate set from Adams et al. (2023).

A candidate's explicit plan is the one that it was generated from. Its derived plan is the oracle
plan with the candidate as the reference. The keys below are those of `pga evaluate --json`.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from pga.core.document import Candidate, Document
from pga.metrics.base import Metric, MetricValues
from pga.metrics.rouge import ROUGE_NAMES, compute_candidate_rouge, select_best_scores
from pga.text.oracle import compute_adherence, compute_oracle, derive_plans
from pga.text.overlap import compute_rouge_n
from pga.text.sentences import split_sentences

Plans = Sequence[tuple[int, ...]]

_ROUGE_N_NAMES = ("rouge1", "rouge2")


class CandidateAnalysis(Metric):
    """Omits the values that need a reference or a plan from a document that has none."""

    def compute(self, documents: list[Document]) -> list[MetricValues]:
        return [
            {f"analysis.{key}": value for key, value in analyze_candidates(document).items()}
            for document in documents
        ]


def analyze_candidates(document: Document) -> MetricValues:
    if document.turns:  # A dialog has one candidate set per perspective.
        return {}
    candidates = sorted(document.candidates, key=lambda candidate: candidate.beam)
    texts = [candidate.text for candidate in candidates]
    derived_plans = derive_plans(document.edu_texts(), texts)
    explicit_plans = [candidate.plan for candidate in candidates if candidate.plan]

    values: MetricValues = {
        "edus": len(document.edus),
        "by_beam.words": [len(text.split()) for text in texts],
        "by_beam.uniqueness": [len(set(derived_plans[: index + 1])) for index in range(len(texts))],
        "plans.derived.distinct": len(set(derived_plans)),
    }
    values |= _measure_fusion("candidates", document, texts, derived_plans)
    if explicit_plans:
        values["plans.explicit.distinct"] = len(set(explicit_plans))
        values |= _measure_adherence(candidates, derived_plans)
    if reference := document.reference:
        values |= _score_candidates(document, candidates, reference)
        values |= _score_plans(document, explicit_plans, derived_plans, reference)
        values |= _score_oracles(document, reference)
    return values


def _label_values(
    prefix: str, names: Sequence[str], values: Sequence[float] | np.ndarray
) -> MetricValues:
    return {f"{prefix}.{name}": float(value) for name, value in zip(names, values, strict=True)}


def _score_candidates(
    document: Document, candidates: list[Candidate], reference: str
) -> MetricValues:
    """`candidates` are in generation order."""
    texts = [candidate.text for candidate in candidates]
    word_counts = [len(text.split()) for text in texts]
    scores = np.column_stack([compute_candidate_rouge(texts, reference), word_counts])
    selections = {
        "first": scores[0],
        "mean": scores.mean(0),
        "top_ranked": scores[candidates.index(document.candidates[0])],
        "best": select_best_scores(scores),
    }
    values: MetricValues = {"by_beam.rouge1": scores[:, 0].tolist()}
    for name, selected_scores in selections.items():
        values |= _label_values(f"candidates.{name}", (*ROUGE_NAMES, "words"), selected_scores)
    return values


def _compute_extractive_rouge(units: Sequence[str], plans: Plans, reference: str) -> np.ndarray:
    """Return [plans, 2]: ROUGE-1 and ROUGE-2 of the text that each plan selects from `units`."""
    extracts = [" ".join(units[index] for index in plan) for plan in plans]
    return 100 * compute_rouge_n(extracts, [reference])[:, 0]


def _score_plans(
    document: Document, explicit_plans: Plans, derived_plans: Plans, reference: str
) -> MetricValues:
    all_plans = [*derived_plans, *explicit_plans]
    scores = _compute_extractive_rouge(document.edu_texts(), all_plans, reference)
    derived_scores, explicit_scores = np.split(scores, [len(derived_plans)])
    values = _label_values("plans.derived", _ROUGE_N_NAMES, derived_scores.mean(0))
    if explicit_plans:
        values |= _label_values("plans.explicit", _ROUGE_N_NAMES, explicit_scores.mean(0))
    return values | {"by_beam.salience": derived_scores[:, 0].tolist()}


def _measure_adherence(candidates: list[Candidate], derived_plans: Plans) -> MetricValues:
    scores = []
    for candidate, derived_plan in zip(candidates, derived_plans, strict=True):
        if candidate.plan:
            adherence = compute_adherence(candidate.plan, derived_plan)
            scores.append((adherence.recall, adherence.precision, adherence.f1))
    return _label_values("adherence", ("recall", "precision", "f1"), 100 * np.mean(scores, 0))


def _measure_fusion(
    name: str, document: Document, summaries: Sequence[str], derived_plans: Plans
) -> MetricValues:
    """Count the source sentences that each summary draws on, and its own sentences."""
    source_counts = np.array(
        [len({document.edus[index].sentence for index in plan}) for plan in derived_plans]
    )
    summary_counts = np.array([max(1, len(split_sentences(summary))) for summary in summaries])
    means = [source_counts.mean(), summary_counts.mean(), (source_counts / summary_counts).mean()]
    keys = ("source_sentences", "summary_sentences", "ratio")
    return _label_values(f"fusion.{name}", keys, means)


def _score_oracles(document: Document, reference: str) -> MetricValues:
    """Compare the oracle plan over EDUs with the one over whole sentences."""
    edu_texts = document.edu_texts()
    sentence_texts = [
        "".join(document.text[edu.start : edu.end] for edu in sentence_edus)
        for _, sentence_edus in groupby(document.edus, key=lambda edu: edu.sentence)
    ]
    values = _measure_fusion(
        "reference", document, [reference], derive_plans(edu_texts, [reference])
    )
    for unit_name, units in (("edus", edu_texts), ("sentences", sentence_texts)):
        plan = compute_oracle(units, reference).plan
        [rouge_scores] = _compute_extractive_rouge(units, [plan], reference)
        values |= _label_values(
            f"oracle.{unit_name}",
            ("in_document", "in_oracle", *_ROUGE_N_NAMES),
            [len(units), len(plan), *rouge_scores],
        )
    return values
