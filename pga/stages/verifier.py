"""The stage that scores faithfulness with an entailment model."""

import math
from dataclasses import replace

from pga.core.document import Candidate, Document
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.models.sequence_classifier import SequenceClassifier
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage, StageResources
from pga.text.faithfulness import combine_sentence_scores
from pga.text.premise import PremiseBuilder

_ENTAILMENT_LABELS = ("entailment", "entailed", "entails")

# The premise and the hypothesis.
_TextPair = tuple[str, str]


class Verifier(Stage):
    """Follows `FaithfulnessScorer`, and replaces its scores with the probability of entailment.

    The spans stay, and select the premise. A verbatim sentence keeps its score of 1.
    """

    name = "Verifier"

    def __init__(self, model: SequenceClassifier) -> None:
        self.model = model
        self._entailment_index = _find_entailment_index(model)

    def get_config(self) -> JsonObject:
        return {"faithfulness": "entailment"}

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.5, models=(self.model,))

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        pairs_by_document = list(map(_build_pairs, documents))
        distinct_pairs = list(
            dict.fromkeys(pair for pairs in pairs_by_document for pair in pairs.values())
        )
        logits = self.model.compute_logits(distinct_pairs)
        probabilities = logits.softmax(-1)[:, self._entailment_index].tolist()
        score_by_pair = dict(zip(distinct_pairs, probabilities, strict=True))

        for document, pairs in zip(documents, pairs_by_document, strict=True):
            scores = {sentence: score_by_pair[pair] for sentence, pair in pairs.items()}
            if not all(map(math.isfinite, scores.values())):
                document.candidates = []
                document.mark_failed(
                    "the verifier's scores are not finite; try `precision=fp32`",
                    ErrorCode.NON_FINITE,
                )
                continue
            document.candidates = [
                _replace_scores(candidate, scores) for candidate in document.candidates
            ]


def _find_entailment_index(model: SequenceClassifier) -> int:
    for index, label in enumerate(model.labels):
        # The softmax of a single logit is always 1.
        if label.lower() in _ENTAILMENT_LABELS and len(model.labels) > 1:
            return index
    raise PgaError(
        f"{model.ref.name} cannot be the `verifier`: id2label in its config.json must have "
        f"'entailment' and another label, but has {model.labels[:5]}. "
        "Use an NLI checkpoint, such as cross-encoder/nli-deberta-v3-small.",
        ErrorCode.INVALID_MODEL,
    )


def _build_pairs(document: Document) -> dict[str, _TextPair]:
    """Return the pair of each distinct sentence that is not verbatim."""
    premise_builder = PremiseBuilder(document.text)
    pairs = {}
    for candidate in document.candidates:
        for support in candidate.support:
            sentence = candidate.text[support.start : support.end]
            if support.faithfulness < 1 and sentence not in pairs:
                pairs[sentence] = (premise_builder.build_premise(support.source_spans), sentence)
    return pairs


def _replace_scores(candidate: Candidate, score_by_sentence: dict[str, float]) -> Candidate:
    sentences = []
    for support in candidate.support:
        text = candidate.text[support.start : support.end]
        score = score_by_sentence.get(text, support.faithfulness)
        sentences.append(support._replace(faithfulness=score))
    return replace(
        candidate, faithfulness=combine_sentence_scores(sentences), support=tuple(sentences)
    )
