"""Boundary F1 of a segmenter on raw text, before short EDUs are merged."""

import json

import typer

from pga.config.settings import Precision
from pga.core.document import Document
from pga.models.registry import ModelRegistry
from pga.models.segmenter_head import SegmenterHead, compute_boundary_scores
from pga.pipeline.batch_cache import BatchCache
from pga.readers.corpus import Corpus
from pga.stages.segmenter import Segmenter

TARGET_F1 = 92


def predict_boundaries(stage: Segmenter, text: str) -> set[int]:
    """Return the start offsets of the EDUs. A long text is segmented in consecutive windows."""
    boundaries = set()
    window_start = 0
    while text[window_start:].strip():
        [edus] = stage.predict_edus([Document("", text[window_start:])], BatchCache())
        boundaries |= {window_start + edu.start for edu in edus}
        window_start += edus[-1].end
    return boundaries


def main(input: str, segmenter: str | None = None, precision: Precision = "auto") -> None:
    """INPUT has `text` and gold `edus`. A boundary must match to the character."""
    stage = Segmenter(ModelRegistry(precision).get_head(SegmenterHead, segmenter))
    predicted_count = 0
    gold_count = 0
    correct_count = 0
    for document in Corpus(input, required_fields=("edus",), with_edus=True).iter_documents():
        # The start of a document is always a boundary, so it is not scored.
        predicted = predict_boundaries(stage, document.text) - {0}
        gold = {edu.start for edu in document.edus[1:]}
        predicted_count += len(predicted)
        gold_count += len(gold)
        correct_count += len(predicted & gold)
    scores = compute_boundary_scores(predicted_count, gold_count, correct_count)
    print(json.dumps({"boundaries": gold_count, **scores, "target_f1": TARGET_F1}))
    raise typer.Exit(0 if scores["f1"] >= TARGET_F1 else 1)


if __name__ == "__main__":
    typer.run(main)
