"""Fits the weights of the lexical faithfulness score, with cross-validation by document."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import smart_open
import typer

from benchmarks.auc import compute_auc
from pga.core.json_types import JsonObject
from pga.text.faithfulness import SentenceFeatures, collect_evidence

_FOLD_COUNT = 5
_L2_PENALTY = 0.1
_NEWTON_STEPS = 30
_CALIBRATION_EDGES = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 1.0)
_UNRELATED_SENTENCES_PER_DOCUMENT = 8
_MAX_SENTENCES_PER_EDIT = 2  # in each document
_SUPPORTED_LABELS = ("S", "V")
_FALSE_LABEL = "F"
_NEGATION = re.compile(r" (?:not|never)\b")
_AUXILIARY = re.compile(r"\b(?:is|was|were|will|has|had)\b(?! not| never)")
_NUMBER = re.compile(r"\d+")


class Example(NamedTuple):
    document_index: int
    features: SentenceFeatures
    is_supported: bool
    is_synthetic: bool


def _iter_synthetic_errors(row: JsonObject, other_row: JsonObject) -> Iterator[str]:
    """Yield false sentences of the kinds that a copying abstractor rarely writes."""
    supported = [
        sentence["text"]
        for sentence in row["sentence_labels"]
        if sentence["label"] in _SUPPORTED_LABELS
    ]
    # In lower case, these must be detected without the help of their names.
    for sentence in other_row["sentence_labels"][:_UNRELATED_SENTENCES_PER_DOCUMENT]:
        yield sentence["text"].lower()
    edits = ((_NEGATION, ""), (_AUXILIARY, r"\g<0> not"), (_NUMBER, r"\g<0>7"))
    for pattern, replacement in edits:
        editable = list(filter(pattern.search, supported))
        for text in editable[:_MAX_SENTENCES_PER_EDIT]:
            yield pattern.sub(replacement, text, count=1)


def build_examples(rows: list[JsonObject]) -> list[Example]:
    """Verbatim sentences are omitted, because they score 1 by definition."""
    examples = []
    for index, row in enumerate(rows):
        labels = {
            sentence["text"]: sentence["label"] in _SUPPORTED_LABELS
            for sentence in row["sentence_labels"]
            if sentence["label"] in (*_SUPPORTED_LABELS, _FALSE_LABEL)
        }
        # The other document is in the same fold, so no text is on both sides of a split.
        other_index = index + _FOLD_COUNT if index < _FOLD_COUNT else index - _FOLD_COUNT
        texts = [*labels, *_iter_synthetic_errors(row, rows[other_index])]
        for text, evidence in collect_evidence(row["document"], texts).items():
            if not evidence.is_verbatim:
                is_supported = labels.get(text, False)
                examples.append(Example(index, evidence.features, is_supported, text not in labels))
    return examples


def _predict(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-inputs @ weights))


def fit_weights(inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Fit a logistic regression with an L2 penalty, by Newton's method."""
    weights = np.zeros(inputs.shape[1])
    for _ in range(_NEWTON_STEPS):
        probabilities = _predict(inputs, weights)
        gradient = inputs.T @ (probabilities - labels) + _L2_PENALTY * weights
        hessian = (inputs.T * probabilities * (1 - probabilities)) @ inputs
        weights -= np.linalg.solve(hessian + _L2_PENALTY * np.eye(len(weights)), gradient)
    return weights


def _describe_calibration(scores: np.ndarray, labels: np.ndarray) -> list[JsonObject]:
    bin_indices = np.digitize(scores, _CALIBRATION_EDGES[1:-1])
    return [
        {
            "sentences": int((bin_indices == index).sum()),
            "mean_score": round(scores[bin_indices == index].mean(), 3),
            "supported": round(labels[bin_indices == index].mean(), 3),
        }
        for index in np.unique(bin_indices)
    ]


def main(input: str) -> None:
    """INPUT is JSON Lines of at least 10 rows, with `document` and `sentence_labels`.

    A sentence has a `text` and a `label`, which is S (supported), V (verbatim) or F (false).
    Any other label, such as G (garbled), says nothing about support and is skipped.
    """
    with smart_open.open(input, encoding="utf-8") as file:
        examples = build_examples([json.loads(line) for line in file])
    inputs = np.array([(1, *example.features) for example in examples], dtype=float)
    labels = np.array([example.is_supported for example in examples])
    is_labelled = np.array([not example.is_synthetic for example in examples])
    folds = np.array([example.document_index % _FOLD_COUNT for example in examples])

    scores = np.zeros(len(examples))
    for fold in range(_FOLD_COUNT):
        is_held_out = folds == fold
        fold_weights = fit_weights(inputs[~is_held_out], labels[~is_held_out])
        scores[is_held_out] = _predict(inputs[is_held_out], fold_weights)

    bias, *weights = fit_weights(inputs, labels).round(2).tolist()
    results = {
        "labelled_sentences": int(is_labelled.sum()),
        "synthetic_sentences": int((~is_labelled).sum()),
        "held_out_auc": round(compute_auc(scores[is_labelled], labels[is_labelled]), 3),
        "held_out_calibration": _describe_calibration(scores[is_labelled], labels[is_labelled]),
        "bias": bias,
        "weights": dict(zip(SentenceFeatures._fields, weights, strict=True)),
    }
    print(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
