"""Documents and candidates that a release omits."""

from collections import Counter
from typing import NamedTuple


class Excluded(NamedTuple):
    # Completes "Documents left out, ...". It is also a key of `left_out` in release.json.
    reason: str


class ExclusionCounts(NamedTuple):
    """What `min_faithfulness` excluded."""

    candidate_count: int = 0
    document_count: int = 0  # documents with no remaining candidate

    def add(self, other: "ExclusionCounts") -> "ExclusionCounts":
        return ExclusionCounts(
            self.candidate_count + other.candidate_count, self.document_count + other.document_count
        )


def describe_exclusions(counts: Counter[str], filter_counts: ExclusionCounts) -> str:
    description = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
    if filter_counts.candidate_count:
        description += (
            f", after `min_faithfulness` excluded {filter_counts.candidate_count:,} candidates "
            f"and {filter_counts.document_count:,} documents"
        )
    return description
