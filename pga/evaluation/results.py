"""Aggregates per-document metrics into a system's results, as `pga evaluate --json` prints them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from pga.core.document import DocumentKey
from pga.core.json_types import JsonObject
from pga.evaluation.runner import MetricsByKey
from pga.evaluation.systems import System, format_key
from pga.metrics.base import Metric, MetricValues
from pga.metrics.statistics import RESAMPLE_COUNT, compute_bootstrap_intervals, compute_p_values

_QUARTILE_COUNT = 4
_MAX_LISTED_IDS = 5


def aggregate_metrics(metrics_by_key: MetricsByKey, metrics: Sequence[Metric]) -> JsonObject:
    """Return each value's mean over the documents that have it, and each score's interval."""
    result = {"rows": len(metrics_by_key), **_compute_nested_means(metrics_by_key.values())}
    signatures = {
        name: f"{signature}|resamples:{RESAMPLE_COUNT}"
        for metric in metrics
        for name, signature in metric.signatures.items()
        if name in result
    }
    if not signatures:
        return result

    rows = [row for row in metrics_by_key.values() if row.keys() & signatures]
    intervals = compute_bootstrap_intervals(_to_matrix(rows, signatures))
    result["intervals"] = dict(zip(signatures, intervals, strict=True))
    result["signatures"] = signatures
    scored_rows = [row for row in rows if "rouge1" in row]
    if "analysis" in result and len(scored_rows) >= _QUARTILE_COUNT:
        result["analysis"]["quartiles"] = _compute_length_quartiles(scored_rows)
    return result


def compare_systems(
    system_metrics: MetricsByKey, baseline_metrics: MetricsByKey, score_names: Collection[str]
) -> JsonObject:
    """Run a paired test of each score, for two systems that were measured on the same rows."""
    paired_names = {
        key: row.keys() & baseline_metrics[key].keys() & set(score_names)
        for key, row in system_metrics.items()
    }
    keys = [key for key, names in paired_names.items() if names]
    # A score that no row has in both systems, such as the trigrams of empty summaries, is omitted.
    score_names = [name for name in score_names if any(name in paired_names[key] for key in keys)]
    system_scores = _to_matrix([system_metrics[key] for key in keys], score_names)
    baseline_scores = _to_matrix([baseline_metrics[key] for key in keys], score_names)
    differences = system_scores - baseline_scores
    baseline_means, mean_differences = np.nanmean([baseline_scores, differences], 1)
    intervals = compute_bootstrap_intervals(differences)
    p_values = compute_p_values(differences)
    return {
        name: {
            "score": float(baseline_means[index]),
            "difference": float(mean_differences[index]),
            "interval": intervals[index],
            "p": p_values[index],
        }
        for index, name in enumerate(score_names)
    }


def find_excluded_ids(
    systems: Sequence[System], *, needs_reference: bool = True
) -> dict[str, list[str]]:
    """Return the ids of the rows that are not scored, by reason."""
    all_keys: dict[DocumentKey, None] = {}
    unreferenced_keys: dict[DocumentKey, None] = {}
    for system in systems:
        for key, digest in system.reference_digests.items():
            all_keys[key] = None
            if needs_reference and digest is None:
                unreferenced_keys[key] = None

    keys_by_reason = {"no reference": list(unreferenced_keys)}
    for system in systems:
        present_keys = {*system.reference_digests, *system.failed_keys}
        keys_by_reason[f"failed in {system.name}"] = system.failed_keys
        keys_by_reason[f"not in {system.name}"] = [
            key for key in all_keys if key not in present_keys
        ]
    return {reason: list(map(format_key, keys)) for reason, keys in keys_by_reason.items() if keys}


def describe_excluded_ids(ids_by_reason: dict[str, list[str]]) -> list[str]:
    """Return one line per reason, with its first few ids."""
    lines = []
    for reason, ids in ids_by_reason.items():
        listed_ids = ids if len(ids) <= _MAX_LISTED_IDS else [*ids[:_MAX_LISTED_IDS], "..."]
        lines.append(f"Not scored, {reason}: {len(ids):,} ({', '.join(listed_ids)})")
    return lines


def _to_matrix(rows: Sequence[MetricValues], names: Collection[str]) -> np.ndarray:
    """Return [rows, names], with NaN where a row lacks a value."""
    return np.array([[row.get(name, np.nan) for name in names] for row in rows], dtype=float)


def _compute_nested_means(rows: Collection[MetricValues]) -> JsonObject:
    values_by_name = defaultdict[str, list[Any]](list)
    for row in rows:
        for name, value in row.items():
            values_by_name[name].append(value)

    means: JsonObject = {}
    for name, values in values_by_name.items():
        *parent_keys, leaf_key = name.split(".")
        parent = means
        for key in parent_keys:
            parent = parent.setdefault(key, {})
        if isinstance(values[0], list):  # Documents differ in their numbers of candidates.
            parent[leaf_key] = np.nanmean(list(zip_longest(*values, fillvalue=np.nan)), 1).tolist()
        else:
            parent[leaf_key] = float(np.mean(values))
    return means


def _compute_length_quartiles(scored_rows: Sequence[MetricValues]) -> JsonObject:
    """Return the mean EDU count and top-ranked ROUGE-1 in each quartile of source length."""
    matrix = _to_matrix(scored_rows, ("analysis.edus", "rouge1"))
    sorted_matrix = matrix[matrix[:, 0].argsort(kind="stable")]
    quartiles = np.array_split(sorted_matrix, _QUARTILE_COUNT)
    edu_counts, rouge1_scores = np.array([quartile.mean(0) for quartile in quartiles]).T.tolist()
    return {"edus": edu_counts, "rouge1": rouge1_scores}
