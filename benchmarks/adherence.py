"""Whether a marked abstractor follows its plan: oracle plans against none, on held-out articles."""

import json

import numpy as np
import typer

from pga.config.settings import GenerationSettings
from pga.core.document import Document, Plan
from pga.metrics.rouge import ROUGE_NAMES, compute_rouge
from pga.metrics.statistics import compute_bootstrap_intervals
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.run_stages import run_stages
from pga.readers.corpus import Corpus
from pga.recipes.generate import build_generate_pipeline
from pga.stages.abstractor import MarkedAbstractor
from pga.stages.oracle import Oracle
from pga.stages.truncation import TokenBudget, truncate_document
from pga.text.oracle import compute_adherence, derive_plans

MIN_ADHERENCE_GAP = 15

_SCORE_NAMES = ("adherence", *ROUGE_NAMES)
_BATCH_SIZE = 16


def _score_candidates(document: Document) -> list[list[float]]:
    """Return each candidate's `_SCORE_NAMES`. Adherence is measured against the oracle plan."""
    texts = [candidate.text for candidate in document.candidates]
    return [
        [
            100 * compute_adherence(document.oracle, derived_plan).f1,
            *compute_rouge(text, document.reference or ""),
        ]
        for text, derived_plan in zip(texts, derive_plans(document.edu_texts(), texts), strict=True)
    ]


def main(input: str, abstractor: str, articles: int | None = None) -> None:
    """INPUT is a run of `pga prepare`, and ABSTRACTOR is a checkpoint with plan markers."""
    pipeline = build_generate_pipeline(GenerationSettings(abstractor=abstractor, grounding="off"))
    stage = pipeline.find_stage(MarkedAbstractor)
    if stage is None:
        raise SystemExit(
            f"{abstractor} has no plan markers. Give the output of pga train abstractor."
        )
    corpus = Corpus(input, limit=articles, required_fields=("reference", "edus"), with_edus=True)
    documents = list(corpus.iter_valid_documents())
    for document in documents:
        truncate_document(document, [TokenBudget.from_model(stage.model)], BatchCache())
    run_stages([Oracle()], documents, _BATCH_SIZE)
    for document in documents:
        document.plans = [Plan(document.oracle, score=0), Plan((), score=0)]
    run_stages([stage], documents, _BATCH_SIZE)

    # Each is [documents, scores].
    planned_scores, unplanned_scores = np.array(list(map(_score_candidates, documents))).swapaxes(
        0, 1
    )
    gaps = planned_scores - unplanned_scores
    intervals = compute_bootstrap_intervals(gaps)
    results = {
        name: {
            "oracle_plan": planned_scores[:, index].mean(),
            "no_plan": unplanned_scores[:, index].mean(),
            "gap": gaps[:, index].mean(),
            "interval": intervals[index],
        }
        for index, name in enumerate(_SCORE_NAMES)
    }
    print(json.dumps({"articles": len(documents), **results, "target_gap": MIN_ADHERENCE_GAP}))
    raise typer.Exit(0 if results["adherence"]["gap"] >= MIN_ADHERENCE_GAP else 1)


if __name__ == "__main__":
    typer.run(main)
