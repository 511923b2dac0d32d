"""The preferences format: a prompt with a chosen and a rejected summary, for TRL's DPO trainer."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Self

import pyarrow as pa

from pga.config.presets import get_rank_by
from pga.config.release import ReleaseOptions
from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.core.parallel import map_in_processes
from pga.metrics.rouge import compute_candidate_rouge, compute_ranking_scores
from pga.release.card import write_card
from pga.release.exclusions import Excluded, describe_exclusions
from pga.release.faithfulness import FaithfulnessFilter
from pga.release.output import ReleaseOutput, SplitWriter
from pga.release.source import ReleaseSource, get_release_split
from pga.runs.schema import build_passthrough_schema, table_to_documents

_DOCUMENT_PLACEHOLDER = "{document}"
_DEFAULT_PROMPT = f"Summarize this text.\n\n{_DOCUMENT_PLACEHOLDER}\n\nSummary:\n"
_DEFAULT_MARGIN = 0.01  # for ROUGE on a scale of 0 to 1
_DEFAULT_LIKELIHOOD_MARGIN = 0.001  # BRIO's scores lie closer together
# A text is clearly less faithful than another if its score is lower by more than this.
_FAITHFULNESS_MARGIN = 0.1
_SCHEMA = pa.schema(
    {
        "prompt": pa.string(),
        "chosen": pa.string(),
        "rejected": pa.string(),
        "id": pa.string(),
        "score_chosen": pa.float64(),
        "score_rejected": pa.float64(),
        "faithfulness_chosen": pa.float64(),
        "faithfulness_rejected": pa.float64(),
    }
)


@dataclass(frozen=True)
class PairingConfig:
    pair_by: str  # "rouge" against the reference, the re-ranker's "score", or "faithfulness"
    margin: float
    max_pairs: int  # per document
    prompt: str
    rank_by: str

    @classmethod
    def from_options(cls, options: ReleaseOptions, source: ReleaseSource) -> Self:
        if options.prompt is not None and _DOCUMENT_PLACEHOLDER not in options.prompt:
            raise PgaError(
                f"`prompt` must contain {_DOCUMENT_PLACEHOLDER}, where the text goes.",
                ErrorCode.INVALID_SETTING,
            )
        pair_by = options.pair_by or ("rouge" if _has_references(source) else "score")
        uses_likelihood = pair_by == "score" and source.settings.get("reranking") == "likelihood"
        default_margin = _DEFAULT_LIKELIHOOD_MARGIN if uses_likelihood else _DEFAULT_MARGIN
        if pair_by == "faithfulness":
            default_margin = _FAITHFULNESS_MARGIN
        return cls(
            pair_by=pair_by,
            margin=default_margin if options.margin is None else options.margin,
            max_pairs=options.pairs or 1,
            prompt=options.prompt or _DEFAULT_PROMPT,
            rank_by=get_rank_by(source.dataset),
        )

    def to_json(self) -> JsonObject:
        """These keys, in this order, are part of a release's digest."""
        return {
            "by": self.pair_by,
            "margin": self.margin,
            "pairs": self.max_pairs,
            "prompt": self.prompt,
            "rank_by": self.rank_by,
        }


def write_preferences_release(
    source: ReleaseSource, output: ReleaseOutput, config: PairingConfig
) -> JsonObject:
    writer = SplitWriter(output, "data")
    schema = _SCHEMA.with_metadata(build_passthrough_schema((), source.dataset).metadata)
    excluded_counts = Counter[str]()
    faithfulness_filter = FaithfulnessFilter(source)
    tables = faithfulness_filter.iter_tables(source.iter_tables())
    for results in map_in_processes(partial(_pair_table, config=config), tables):
        pairs_by_split = defaultdict[str, list[JsonObject]](list)
        for split, pairs in results:
            if isinstance(pairs, Excluded):
                excluded_counts[pairs.reason] += 1
            else:
                pairs_by_split[split] += pairs
        for split, pairs in pairs_by_split.items():
            writer.write_table(split, pa.Table.from_pylist(pairs, schema))
    if not writer.row_counts:
        reasons = describe_exclusions(excluded_counts, faithfulness_filter.counts)
        raise PgaError(f"No document gives a pair: {reasons}.", ErrorCode.INVALID_INPUT)

    default_config = {
        **writer.close(),
        "settings": source.settings,
        "failed": source.failed_count,
        "left_out": excluded_counts,
        "faithfulness": faithfulness_filter.to_json(),
    }
    record = {
        "dataset": source.dataset,
        "with_text": True,
        "configs": {"default": default_config},
        "pair_by": config.pair_by,
        "margin": config.margin,
        "faithfulness_margin": _FAITHFULNESS_MARGIN,
    }
    write_card(output, "preferences", record, _SCHEMA.names)
    return output.finish(record)


def _has_references(source: ReleaseSource) -> bool:
    tables = source.iter_tables(["reference"])
    return any(table["reference"].null_count < len(table) for table in tables)


def _pair_table(
    table: pa.Table, config: PairingConfig
) -> list[tuple[str, list[JsonObject] | Excluded]]:
    """Return each document's split and pairs."""
    return [
        (get_release_split(document.split), _pair_candidates(document, config))
        for document in table_to_documents(table)
    ]


def _pair_candidates(document: Document, config: PairingConfig) -> list[JsonObject] | Excluded:
    """Return disjoint pairs by descending score gap, skipping any that fails on faithfulness.

    If none is skipped, this pairs the best with the worst, then the next two, and so on.
    """
    scores = _score_distinct_texts(document, config)
    if isinstance(scores, Excluded):
        return scores
    # Both sorts are stable, so the re-ranker's order breaks ties.
    worst_first = sorted(scores, key=scores.__getitem__)
    score_gaps = {
        (chosen, rejected): score_gap
        for chosen, rejected in product(reversed(worst_first), worst_first)
        if (score_gap := scores[chosen] - scores[rejected]) > 0 and score_gap >= config.margin
    }
    if not score_gaps:
        return Excluded("with no pair that differs by the margin")

    faithfulness = _get_faithfulness_by_text(document)
    prompt = config.prompt.replace(_DOCUMENT_PLACEHOLDER, document.truncated_text.strip())
    pairs = []
    paired_texts = set[str]()
    for chosen, rejected in sorted(score_gaps, key=score_gaps.__getitem__, reverse=True):
        if chosen in paired_texts or rejected in paired_texts:
            continue
        if faithfulness[rejected] - faithfulness[chosen] > _FAITHFULNESS_MARGIN:
            continue
        paired_texts |= {chosen, rejected}
        pairs.append(
            {
                "prompt": prompt,
                "chosen": chosen,
                "rejected": rejected,
                "id": document.id,
                "score_chosen": scores[chosen],
                "score_rejected": scores[rejected],
                "faithfulness_chosen": faithfulness[chosen],
                "faithfulness_rejected": faithfulness[rejected],
            }
        )
    return pairs[: config.max_pairs] or Excluded("whose pairs all prefer the less faithful text")


def _get_faithfulness_by_text(document: Document) -> dict[str, float]:
    """`FaithfulnessFilter` has scored every candidate."""
    return {
        candidate.text: candidate.faithfulness
        for candidate in reversed(document.candidates)
        if candidate.faithfulness is not None
    }


def _score_distinct_texts(document: Document, config: PairingConfig) -> dict[str, float] | Excluded:
    """Return the score of each distinct candidate text, from the lowest-ranked to the highest."""
    reranker_scores = {
        candidate.text: candidate.score
        for candidate in reversed(document.candidates)
        if candidate.text.strip()
    }
    if len(reranker_scores) < 2:
        return Excluded("with fewer than two distinct candidates")
    if config.pair_by == "faithfulness":
        faithfulness = _get_faithfulness_by_text(document)
        return {text: faithfulness[text] for text in reranker_scores}
    if config.pair_by == "score":
        if None in reranker_scores.values():
            return Excluded("with no score")
        return {text: score or 0.0 for text, score in reranker_scores.items()}
    if not document.reference:
        return Excluded("with no reference")
    texts = list(reranker_scores)
    rouge_scores = compute_candidate_rouge(texts, document.reference)
    ranking_scores = compute_ranking_scores(rouge_scores, config.rank_by).tolist()
    return dict(zip(texts, ranking_scores, strict=True))
