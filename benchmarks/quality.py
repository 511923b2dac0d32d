"""The default recipe against the paper's baselines, and against its own samples.

Every method gets the default settings and the consensus re-ranker. They share each article's
encoder pass and samples, which takes half the time of one `pga generate` per method.
"""

import json
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import typer
from rich.console import Console
from rich.table import Table

from benchmarks.batches import map_batches, read_articles_with_references
from benchmarks.methods import DocumentsByMethod, measure_methods, merge_batches, run_methods
from pga.config.settings import GenerationSettings, Grounding, Method
from pga.core.document import Candidate, Document
from pga.core.json_types import JsonObject
from pga.evaluation.analysis import CandidateAnalysis
from pga.evaluation.results import aggregate_metrics, compare_systems
from pga.metrics.rouge import ROUGE_NAMES, Rouge
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage
from pga.recipes.generate import build_generate_pipeline
from pga.stages.baseline import Baseline
from pga.stages.rerankers.consensus import ConsensusReranker
from pga.stages.sampler import Sampler
from pga.text.overlap import get_stems

MIN_ROUGE_GAINS = {"rouge1": 2.0, "rouge2": 1.5}
MIN_DISTINCT_PLANS = 14
MIN_ADHERENCE_F1 = 85
MAX_MEAN_ROUGE1_LOSS = 0.5

_BATCH_SIZE = 8
_BASELINE_METHODS: list[Method] = ["top-beam", "beam", "diverse-beam", "nucleus"]


class _SamplesAsCandidates(Stage):
    name = "SamplesAsCandidates"

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            document.candidates = [
                Candidate(text, beam=index) for index, text in enumerate(document.samples)
            ]


@cache
def _build_stages(grounding: Grounding) -> tuple[list[Stage], dict[str, list[Stage]]]:
    """Return the stages that all methods share, and each method's remaining stages."""
    pipeline = build_generate_pipeline(GenerationSettings(grounding=grounding))
    segmenter, sampler, *pga_stages = pipeline.stages
    assert isinstance(sampler, Sampler)
    shared_model = sampler.model
    stages_by_method = {"pga": pga_stages}
    for method in _BASELINE_METHODS:
        baseline = build_generate_pipeline(GenerationSettings(method=method)).find_stage(Baseline)
        assert baseline is not None
        stages_by_method[method] = [replace(baseline, model=shared_model), ConsensusReranker()]
    stages_by_method["samples"] = [_SamplesAsCandidates(), ConsensusReranker()]
    return [segmenter, sampler], stages_by_method


def _generate_batch(grounding: Grounding, documents: list[Document]) -> DocumentsByMethod:
    return run_methods(*_build_stages(grounding), documents)


def _count_novel_words(document: Document) -> float:
    """Return the mean number of a candidate's words that its article lacks."""
    source_stems = set(get_stems(document.text))
    return fmean(
        sum(stem not in source_stems for stem in get_stems(candidate.text))
        for candidate in document.candidates
    )


def _compute_results(documents_by_method: DocumentsByMethod) -> dict[str, JsonObject]:
    metrics = [Rouge(), CandidateAnalysis()]
    metrics_by_method = measure_methods(documents_by_method, metrics)
    return {
        method: {
            **aggregate_metrics(values, metrics),
            "new_words": fmean(map(_count_novel_words, documents_by_method[method])),
            "against_top_beam": compare_systems(values, metrics_by_method["top-beam"], ROUGE_NAMES),
            "pga_against_it": compare_systems(metrics_by_method["pga"], values, ROUGE_NAMES),
        }
        for method, values in metrics_by_method.items()
    }


def _check_targets(results: dict[str, JsonObject]) -> dict[str, bool]:
    pga = results["pga"]
    top_beam = results["top-beam"]
    analysis = pga["analysis"]
    mean_candidate = analysis["candidates"]["mean"]
    score_names = ("rouge1", "rouge2")
    return {
        **{
            f"{name} gain": pga[name] - top_beam[name] >= min_gain
            for name, min_gain in MIN_ROUGE_GAINS.items()
        },
        "distinct plans": analysis["plans"]["derived"]["distinct"] >= MIN_DISTINCT_PLANS,
        "adherence": analysis["adherence"]["f1"] >= MIN_ADHERENCE_F1,
        "mean rouge1": mean_candidate["rouge1"] >= top_beam["rouge1"] - MAX_MEAN_ROUGE1_LOSS,
        "mean rouge2": mean_candidate["rouge2"] >= top_beam["rouge2"],
        "no method is better": all(
            pga[name] >= result[name] for result in results.values() for name in score_names
        ),
    }


def _build_table(results: dict[str, JsonObject]) -> Table:
    def format_rouge(scores: JsonObject) -> str:
        return f"{scores['rouge1']:.2f} / {scores['rouge2']:.2f}"

    table = Table("method", "top-ranked", "words", "mean", "words", "best", "plans", "new words")
    for method, result in results.items():
        candidates = result["analysis"]["candidates"]
        table.add_row(
            method,
            format_rouge(candidates["top_ranked"]),
            f"{result['words']:.1f}",
            format_rouge(candidates["mean"]),
            f"{candidates['mean']['words']:.1f}",
            format_rouge(candidates["best"]),
            f"{result['analysis']['plans']['derived']['distinct']:.1f}",
            f"{result['new_words']:.1f}",
        )
    return table


def main(
    input: str,
    directory: Path,
    articles: int | None = None,
    workers: int = 2,
    grounding: Grounding = "auto",
) -> None:
    """Prints a table of ROUGE-1 / ROUGE-2, and then every result as one line of JSON.

    DIRECTORY caches the candidates, so that the command resumes. Empty it after any change.
    """
    documents = read_articles_with_references(input, articles)
    batches = map_batches(
        partial(_generate_batch, grounding), documents, _BATCH_SIZE, directory, workers
    )
    results = _compute_results(merge_batches(batches))
    targets = _check_targets(results)
    Console(width=120).print(_build_table(results))
    print(json.dumps({"targets_met": targets, "methods": results}))
    raise typer.Exit(0 if all(targets.values()) else 1)


if __name__ == "__main__":
    typer.run(main)
