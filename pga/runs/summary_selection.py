"""Selects each row's best-ranked summary that has at least `min_faithfulness`."""

from typing import NamedTuple

import pyarrow as pa

from pga.runs.candidate_scores import select_candidate_fields
from pga.runs.structs import Struct
from pga.text.faithfulness import score_faithfulness


class Selection(NamedTuple):
    """A dialog has one text per perspective. An article's only perspective is None."""

    texts: dict[str | None, str]  # empty if `is_excluded`
    faithfulness: float | None  # if `is_excluded`, the highest threshold that the row would pass
    excluded_count: int  # candidates below the threshold
    is_replaced: bool  # whether a lower-ranked candidate replaces a top-ranked one
    is_excluded: bool  # whether every candidate of a perspective is below the threshold


def select_summaries(table: pa.Table, min_faithfulness: float | None) -> list[Selection]:
    """Candidates without a stored score get the lexical one."""
    candidate_sets = select_candidate_fields(table, ["text", "faithfulness", "perspective"])
    return [
        _select_summary(source, candidates, min_faithfulness or 0.0)
        for source, candidates in zip(table["document"].to_pylist(), candidate_sets, strict=True)
    ]


def _select_summary(source: str, candidates: list[Struct], min_faithfulness: float) -> Selection:
    top_ranked = _get_first_by_perspective(candidates)
    if not min_faithfulness:  # No other candidate can be selected, so none needs a score.
        candidates = list(top_ranked.values())
    if unscored := [candidate for candidate in candidates if candidate.get("faithfulness") is None]:
        results = score_faithfulness(source, [candidate["text"] for candidate in unscored])
        for candidate, result in zip(unscored, results, strict=True):
            candidate["faithfulness"] = result.score

    passing = [
        candidate for candidate in candidates if candidate["faithfulness"] >= min_faithfulness
    ]
    selected = _get_first_by_perspective(passing)
    is_excluded = len(selected) < len(top_ranked)
    if is_excluded:
        most_faithful_first = sorted(candidates, key=lambda candidate: -candidate["faithfulness"])
        selected = _get_first_by_perspective(most_faithful_first)
    texts = {perspective: candidate["text"] for perspective, candidate in selected.items()}
    return Selection(
        texts={} if is_excluded else texts,
        faithfulness=min((item["faithfulness"] for item in selected.values()), default=None),
        excluded_count=len(candidates) - len(passing),
        is_replaced=not is_excluded and selected != top_ranked,
        is_excluded=is_excluded,
    )


def _get_first_by_perspective(candidates: list[Struct]) -> dict[str | None, Struct]:
    first_candidates: dict[str | None, Struct] = {}
    for candidate in candidates:
        first_candidates.setdefault(candidate.get("perspective"), candidate)
    return first_candidates
