"""Selects the metrics of an evaluation."""

from collections.abc import Callable, Sequence

from pga.core.document import PERSPECTIVES
from pga.evaluation.systems import System
from pga.metrics.base import Metric
from pga.metrics.faithfulness import LexicalFaithfulness, StoredFaithfulness
from pga.metrics.perl_rouge import PerlRouge
from pga.metrics.rouge import Rouge
from pga.metrics.summary_measures import Abstractiveness, Repetition
from pga.runs.candidate_scores import LEXICAL_SCORER


def build_metrics(*, perl: bool, bertscore: bool, dialogs: bool = False) -> list[Metric]:
    metrics: list[Metric] = [Rouge()]
    if perl:
        metrics.append(PerlRouge())
    if bertscore:
        # Importing torch takes seconds, which ROUGE alone should not pay.
        from pga.metrics.bertscore import BertScore

        metrics.append(BertScore())
    if dialogs:
        metrics += [Rouge(perspective) for perspective in PERSPECTIVES]
    return metrics


def build_reference_free_metrics(
    systems: Sequence[System], notify: Callable[[str], None]
) -> list[Metric]:
    """Return one list for all `systems`, so that their faithfulness has the same scorer."""
    if not all(system.has_sources for system in systems):
        notify("Faithfulness and novel n-grams need the source texts. Add `sources`.")
        return [Repetition()]
    return [_select_faithfulness_metric(systems, notify), Abstractiveness(), Repetition()]


def _select_faithfulness_metric(systems: Sequence[System], notify: Callable[[str], None]) -> Metric:
    scorers = [system.read_stored_scorer() for system in systems]
    if scorers[0] and len(set(scorers)) == 1:
        return StoredFaithfulness(scorers[0])
    if set(scorers) - {None, LEXICAL_SCORER}:
        descriptions = [
            f"{system.name}: {scorer or 'none'}"
            for system, scorer in zip(systems, scorers, strict=True)
        ]
        notify(
            f"The stored faithfulness scores are not comparable ({'; '.join(descriptions)}), "
            "so every run is scored again by the lexical scorer."
        )
    return LexicalFaithfulness()
