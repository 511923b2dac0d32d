"""Scores an experiment's runs, and aggregates the scores over seeds."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pga.config.experiment import EXPERIMENT_METHODS, PREFIX_SUFFIX
from pga.core.document import PERSPECTIVES, Candidate, Document, DocumentKey
from pga.core.json_types import JsonObject
from pga.experiments.point import RUNS_DIRECTORY, ExperimentPoint
from pga.metrics.rouge import ROUGE_NAMES, Rouge
from pga.metrics.statistics import compute_bootstrap_intervals
from pga.runs.run import Run
from pga.runs.schema import table_to_documents
from pga.runs.shards import MANIFEST_NAME

# Stands in place of a perspective for the summary of the whole dialog.
FULL_SUMMARY = "full"

# ROUGE-1, ROUGE-2 and ROUGE-L, which the paper reports.
_REPORTED_ROUGE_NAMES = ROUGE_NAMES[:3]
_METHOD_ORDER = [name + suffix for name in EXPERIMENT_METHODS for suffix in (PREFIX_SUFFIX, "")]


@dataclass(frozen=True)
class ScoreStatistics:
    mean: float
    std: float | None  # over seeds; None for a single seed
    interval: list[float]  # the 95% confidence interval over dialogs

    def to_json(self) -> JsonObject:
        return {"mean": self.mean, "spread": self.std, "interval": self.interval}


@dataclass(frozen=True)
class SummaryScores:
    """The scores of one perspective's summaries, or of the full ones."""

    rouge: dict[str, ScoreStatistics]
    prefixed_fraction: float  # of the top-ranked summaries

    def to_json(self) -> JsonObject:
        rouge = {name: statistics.to_json() for name, statistics in self.rouge.items()}
        return {**rouge, "prefixed": self.prefixed_fraction}


@dataclass(frozen=True)
class MethodResult:
    """One method at one number of labels."""

    method_name: str
    label_count: int
    seed_count: int
    scores: dict[str, SummaryScores]  # by `FULL_SUMMARY` or perspective, where there are any

    @property
    def is_prefixed(self) -> bool:
        return self.method_name.endswith(PREFIX_SUFFIX)

    def to_json(self) -> JsonObject:
        """Return one entry of `results.json`."""
        return {
            "method": self.method_name,
            "labels": self.label_count,
            "seeds": self.seed_count,
            **{summary_name: scores.to_json() for summary_name, scores in self.scores.items()},
        }


def compute_results(output: Run) -> list[MethodResult]:
    """Return a result for each method and number of labels that has a finished run."""
    # Each value has the test dialogs of one run per seed.
    runs_by_key = defaultdict[tuple[str, int], list[list[Document]]](list)
    for name in output.store.list_names(RUNS_DIRECTORY):
        run_directory, _, file_name = name.rpartition("/")
        if file_name != MANIFEST_NAME:
            continue
        run = Run(f"{output.url}/{run_directory}")
        point = ExperimentPoint.from_json(run.read_candidate_settings()["experiment"])
        dialogs = [dialog for table in run.iter_tables() for dialog in table_to_documents(table)]
        runs_by_key[point.method_name, point.label_count].append(dialogs)

    results = [
        MethodResult(method_name, label_count, len(dialogs_by_seed), _score_runs(dialogs_by_seed))
        for (method_name, label_count), dialogs_by_seed in runs_by_key.items()
    ]
    return sorted(
        results, key=lambda result: (_METHOD_ORDER.index(result.method_name), result.label_count)
    )


def _score_runs(dialogs_by_seed: list[list[Document]]) -> dict[str, SummaryScores]:
    perspectives: list[str | None] = [None]
    candidates = (candidate for dialog in dialogs_by_seed[0] for candidate in dialog.candidates)
    if any(candidate.perspective for candidate in candidates):
        perspectives.extend(PERSPECTIVES)

    scores = {}
    for perspective in perspectives:
        rouge = _compute_rouge_statistics(dialogs_by_seed, perspective)
        if rouge:
            prefixed_fraction = _compute_prefixed_fraction(dialogs_by_seed, perspective)
            scores[perspective or FULL_SUMMARY] = SummaryScores(rouge, prefixed_fraction)
    return scores


def _compute_rouge_statistics(
    dialogs_by_seed: list[list[Document]], perspective: str | None
) -> dict[str, ScoreStatistics]:
    """Use the dialogs that have a reference and failed for no seed. Without any, return {}."""
    rows_by_seed = [_compute_rouge_rows(dialogs, perspective) for dialogs in dialogs_by_seed]
    keys = [key for key in rows_by_seed[0] if all(key in rows for rows in rows_by_seed)]
    if not keys:
        return {}

    # [seeds, dialogs, ROUGE names]
    scores = np.array([[rows[key] for key in keys] for rows in rows_by_seed])
    seed_means = scores.mean(axis=1)
    intervals = compute_bootstrap_intervals(scores.mean(axis=0))
    return {
        name: ScoreStatistics(
            mean=float(seed_means[:, index].mean()),
            std=float(seed_means[:, index].std(ddof=1)) if len(seed_means) > 1 else None,
            interval=intervals[index],
        )
        for index, name in enumerate(_REPORTED_ROUGE_NAMES)
    }


def _compute_rouge_rows(
    dialogs: list[Document], perspective: str | None
) -> dict[DocumentKey, list]:
    """Return the scores of each dialog that has a reference, in the order of `ROUGE_NAMES`."""
    dialog_scores = Rouge(perspective).compute(dialogs)
    return {
        dialog.key: list(scores.values())
        for dialog, scores in zip(dialogs, dialog_scores, strict=True)
        if scores
    }


def _compute_prefixed_fraction(
    dialogs_by_seed: list[list[Document]], perspective: str | None
) -> float:
    """With `perspective` None, count the top-ranked summaries of every perspective."""
    prefixed_flags = [
        candidate.prefixed
        for dialogs in dialogs_by_seed
        for dialog in dialogs
        for candidate in _get_top_candidates(dialog)
        if perspective in (None, candidate.perspective)
    ]
    return sum(prefixed_flags) / max(len(prefixed_flags), 1)


def _get_top_candidates(dialog: Document) -> list[Candidate]:
    """Return the first candidate of each perspective."""
    top_candidates: dict[str | None, Candidate] = {}
    for candidate in dialog.candidates:
        top_candidates.setdefault(candidate.perspective, candidate)
    return list(top_candidates.values())
