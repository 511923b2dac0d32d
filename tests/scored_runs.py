"""Runs whose candidates have known faithfulness scores, or the schema of 0.1.0, which has none."""

import csv
import hashlib
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pga.core.document import Candidate, Document, Edu, SentenceSupport
from pga.runs.run import Run
from pga.runs.structs import BASE_CANDIDATE_TYPE

COPIED = "The ferry left the harbour at dawn."
SOURCE = f"{COPIED} Heavy rain closed the old bridge. The council paid for repairs."
INVENTED = "Zorblat sold 9000 purple submarines."
VERIFIER_MODELS = {"verifier": {"name": "/private/verifier", "revision": "abc"}}


def make_document(document_id, scores_by_text, reference=COPIED, **fields):
    """The candidates are best first. A score of None is not stored."""
    candidates = [
        Candidate(
            text,
            score=-rank,
            beam=rank,
            faithfulness=score,
            support=() if score is None else (SentenceSupport(0, len(text), score, ((0, 9),)),),
        )
        for rank, (text, score) in enumerate(scores_by_text.items())
    ]
    edus = [Edu(0, len(SOURCE), 0)]
    return Document(
        document_id, SOURCE, reference=reference, edus=edus, candidates=candidates, **fields
    )


def save_run(directory, documents, kind="generate", passthrough_schema=None, **settings):
    """Write one shard per document."""
    run = Run(directory)
    run.begin({"kind": kind, "method": "pga", **settings})
    for shard_index, document in enumerate(documents):
        run.write_shard(shard_index, [document], kind, {}, passthrough_schema)
    run.finish(len(documents))
    return run.url


def remove_score_fields(directory):
    """Rewrite a run, or a hub release, with the candidate struct of 0.1.0."""
    [record_path] = [*Path(directory).glob("manifest.json"), *Path(directory).glob("release.json")]
    record = json.loads(record_path.read_text())
    config = record["configs"]["default"] if "configs" in record else record
    config.pop("faithfulness", None)
    for name, file in config["files"].items():
        path = Path(directory, name)
        table = pq.read_table(path)
        column = pa.array(table["candidates"].to_pylist(), pa.list_(BASE_CANDIDATE_TYPE))
        index = table.column_names.index("candidates")
        pq.write_table(table.set_column(index, "candidates", column), path)
        file["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
    record_path.write_text(json.dumps(record))
    return str(directory)


def save_unscored_run(directory, texts_by_id):
    documents = [make_document(name, dict.fromkeys(texts)) for name, texts in texts_by_id.items()]
    return remove_score_fields(save_run(directory, documents))


def read_csv_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
