"""A nucleus of plans against one candidate per plan, on the same samples."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

import typer

from benchmarks.batches import map_batches, read_articles_with_references
from benchmarks.methods import DocumentsByMethod, measure_methods, merge_batches, run_methods
from pga.config.settings import GenerationSettings
from pga.core.document import Document
from pga.evaluation.analysis import CandidateAnalysis
from pga.evaluation.results import aggregate_metrics, compare_systems
from pga.metrics.rouge import ROUGE_NAMES, Rouge
from pga.pipeline.stage import Stage
from pga.recipes.generate import build_generate_pipeline
from pga.stages.abstractor import Abstractor
from pga.stages.planner import Planner
from pga.stages.sampler import Sampler

PROBABILITY_MASS = 0.9

_BATCH_SIZE = 8


@cache
def _build_stages() -> tuple[list[Stage], dict[str, list[Stage]]]:
    """Return the stages that both methods share, and each method's remaining stages."""
    segmenter, sampler, *default_stages = build_generate_pipeline(
        GenerationSettings(grounding="off")
    ).stages
    nucleus_pipeline = build_generate_pipeline(GenerationSettings(plan_nucleus=PROBABILITY_MASS))
    _, _, planner, nucleus, abstractor, *scoring_stages = nucleus_pipeline.stages
    assert isinstance(planner, Planner) and isinstance(abstractor, Abstractor)
    # One copy of the model serves both methods, so each document is encoded once.
    assert isinstance(sampler, Sampler)
    shared_model = sampler.model
    nucleus_stages = [
        replace(planner, head=replace(planner.head, backbone=shared_model)),
        nucleus,
        replace(abstractor, model=shared_model),
        *scoring_stages,
    ]
    return [segmenter, sampler], {"default": default_stages, "nucleus": nucleus_stages}


def _generate_batch(documents: list[Document]) -> DocumentsByMethod:
    return run_methods(*_build_stages(), documents)


def main(input: str, directory: Path, articles: int | None = None, workers: int = 2) -> None:
    """DIRECTORY caches the candidates, so that the command resumes."""
    articles_with_references = read_articles_with_references(input, articles)
    documents_by_method = merge_batches(
        map_batches(_generate_batch, articles_with_references, _BATCH_SIZE, directory, workers)
    )
    metrics = [Rouge(), CandidateAnalysis()]
    metrics_by_method = measure_methods(documents_by_method, metrics)
    results = {}
    for method, documents in documents_by_method.items():
        candidate_sets = [document.candidates for document in documents]
        results[method] = aggregate_metrics(metrics_by_method[method], metrics) | {
            "plans": fmean(len({item.plan for item in items}) for items in candidate_sets),
            "distinct_texts": fmean(len({item.text for item in items}) for items in candidate_sets),
        }
    gain = compare_systems(metrics_by_method["nucleus"], metrics_by_method["default"], ROUGE_NAMES)
    print(
        json.dumps({"mass": PROBABILITY_MASS, "methods": results, "nucleus_against_default": gain})
    )


if __name__ == "__main__":
    typer.run(main)
