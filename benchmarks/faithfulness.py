"""The AUC of a faithfulness score on labelled summaries, such as those of AggreFact."""

import json
from pathlib import Path

import numpy as np
import smart_open
import typer

from benchmarks.auc import compute_auc
from pga.config.settings import GenerationSettings
from pga.core.document import Candidate, Document
from pga.core.hashing import hash_values
from pga.core.json_types import JsonObject
from pga.models.registry import ModelRegistry
from pga.pipeline.run_stages import run_stages
from pga.pipeline.stage import Stage
from pga.recipes.shared_stages import build_faithfulness_stages

_BATCH_SIZE = 16
_RESAMPLE_COUNT = 2000


def _score_rows(rows: list[JsonObject], stages: list[Stage]) -> list[float | None]:
    documents = [
        Document(str(index), row["document"], candidates=[Candidate(row["summary"])])
        for index, row in enumerate(rows)
    ]
    run_stages(stages, documents, len(documents))
    for document in documents:
        if document.error:
            raise SystemExit(f"A summary could not be scored: {document.error}.")
    return [document.candidates[0].faithfulness for document in documents]


def _compute_auc_interval(rows: list[JsonObject], scores: np.ndarray) -> list[float]:
    """Return the 95% bootstrap interval. Summaries of one document are resampled together."""
    labels = np.array([row["label"] for row in rows])
    indices_by_document: dict[str, list[int]] = {}
    for index, row in enumerate(rows):
        indices_by_document.setdefault(row["document"], []).append(index)
    groups = list(indices_by_document.values())

    rng = np.random.default_rng(0)
    aucs = []
    for _ in range(_RESAMPLE_COUNT):
        drawn_groups = rng.integers(len(groups), size=len(groups))
        indices = [index for group_index in drawn_groups for index in groups[group_index]]
        if len(set(labels[indices])) > 1:
            aucs.append(compute_auc(scores[indices], labels[indices]))
    return np.percentile(aucs, [2.5, 97.5]).round(3).tolist()


def main(input: str, verifier: str | None = None, checkpoint: Path | None = None) -> None:
    """INPUT is JSON Lines with `document`, `summary` and `label`, which is 1 if it is faithful.

    Scores are saved to the file CHECKPOINT after each batch, and the same command resumes from it.
    """
    with smart_open.open(input, encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    labels = [row["label"] for row in rows]
    if set(labels) != {0, 1}:
        raise SystemExit(f"The labels of {input} must be 0 or 1, and both must occur.")
    models = ModelRegistry("fp32")
    stages = build_faithfulness_stages(GenerationSettings(verifier=verifier), models)

    # Identifies the input and the model, so that their scores are never mixed with another's.
    digest = hash_values(json.dumps(rows), [ref.revision for ref in models.refs.values()])
    scores = []
    if checkpoint and checkpoint.exists():
        stored = json.loads(checkpoint.read_text())
        if stored["digest"] != digest:
            raise SystemExit(f"{checkpoint} has the scores of another input or verifier.")
        scores = stored["scores"]
    while len(scores) < len(rows):
        scores += _score_rows(rows[len(scores) : len(scores) + _BATCH_SIZE], stages)
        if checkpoint:
            temp_path = checkpoint.with_name(f"{checkpoint.name}.partial")
            temp_path.write_text(json.dumps({"digest": digest, "scores": scores}))
            temp_path.replace(checkpoint)
            typer.echo(f"{len(scores)}/{len(rows)} summaries", err=True)

    results = {
        "score": verifier or "lexical",
        "summaries": len(rows),
        "faithful": sum(labels),
        "auc": round(compute_auc(scores, labels), 3),
        "interval": _compute_auc_interval(rows, np.array(scores)),
    }
    print(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
