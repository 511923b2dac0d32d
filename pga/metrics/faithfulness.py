"""The faithfulness of the top-ranked summary and of all candidates, from 0 to 1."""

from abc import abstractmethod
from statistics import fmean

from pga.core.document import Document
from pga.metrics.base import Metric, MetricValues
from pga.runs.candidate_scores import LEXICAL_SCORER
from pga.text.faithfulness import score_faithfulness

FAITHFULNESS_NAMES = ("faithfulness", "candidate_faithfulness")


class FaithfulnessMetric(Metric):
    def __init__(self, scorer: str, origin: str) -> None:
        self._signature = f"scorer:{scorer}|scores:{origin}"

    @property
    def signatures(self) -> dict[str, str]:
        return dict.fromkeys(FAITHFULNESS_NAMES, self._signature)

    @abstractmethod
    def get_candidate_scores(self, document: Document) -> list[float]: ...

    def compute(self, documents: list[Document]) -> list[MetricValues]:
        return [self._measure_document(document) for document in documents]

    def _measure_document(self, document: Document) -> MetricValues:
        scores = self.get_candidate_scores(document)
        if not scores:
            return {}
        # A dialog's summary joins one candidate per perspective, and takes the lower score.
        top_scores: dict[str | None, float] = {}
        for candidate, score in zip(document.candidates, scores, strict=True):
            top_scores.setdefault(candidate.perspective, score)
        return {"faithfulness": min(top_scores.values()), "candidate_faithfulness": fmean(scores)}


class LexicalFaithfulness(FaithfulnessMetric):
    """Ignores stored scores."""

    def __init__(self) -> None:
        super().__init__(LEXICAL_SCORER, "computed")

    def get_candidate_scores(self, document: Document) -> list[float]:
        texts = [candidate.text for candidate in document.candidates]
        return [result.score for result in score_faithfulness(document.text, texts)]


class StoredFaithfulness(FaithfulnessMetric):
    """For runs in which every candidate has a score from `scorer`."""

    # The temporary corpus that carries documents to Ray workers omits the scores.
    runs_on_driver = True

    def __init__(self, scorer: str) -> None:
        super().__init__(scorer, "stored")

    def get_candidate_scores(self, document: Document) -> list[float]:
        scores = (candidate.faithfulness for candidate in document.candidates)
        return [score for score in scores if score is not None]
